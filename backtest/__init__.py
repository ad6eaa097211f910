"""Asks a model many questions, each at its cutoff, and scores the answers. A chat loads none of this.

Each folder imports only from those before it: answers, options, questions and models, episode, study,
scoring, report, commands. To train, start at episode/episode.py. All build on `pinning/` and `archive/`.
"""
