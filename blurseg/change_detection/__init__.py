"""Change detection between a sharp reference and a shaken photo."""
