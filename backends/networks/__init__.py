"""The Keras networks and their weights files."""
