"""Ending a pass once more training is not worth it."""
