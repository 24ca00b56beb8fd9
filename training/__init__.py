"""Scene synthesis, training and export. All but the synthesis need the `tensorflow` extra."""
