"""Train a network by mini-batch descent."""
