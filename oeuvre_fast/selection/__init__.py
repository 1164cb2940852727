"""Choosing among candidates that learn side by side."""
