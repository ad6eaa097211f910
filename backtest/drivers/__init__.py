"""The two ways in which an episode's messages reach a model. They carry messages, and decide nothing."""
