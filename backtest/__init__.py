"""Asks a model many questions, each at its cutoff, and scores the answers. A chat loads none of this.

Start at running/episode.py, which is one question from its first message to its reward. `files/` reads
questions, `answers/` reads replies, `drivers/` reaches models, and `running/` plans and runs a study.
`scoring/` and `report/` say how it did. This folder builds on `pinning/` and `archive/`.
"""
