"""Timing of the commands and the API."""
