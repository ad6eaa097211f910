"""The two ways in which an episode's messages reach a model. They carry messages, and blame nobody.

`endpoint.py` asks a URL, and `configured.py` asks the model in Hermes's config. Start at `interface.py`.
"""
