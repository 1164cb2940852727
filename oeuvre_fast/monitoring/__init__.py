"""Alerts when the loss is too high, or has risen."""
