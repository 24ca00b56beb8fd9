"""Training examples and losses of each network."""
