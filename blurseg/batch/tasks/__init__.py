"""The work that each command does on one input."""
