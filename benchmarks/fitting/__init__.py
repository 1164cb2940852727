"""Fitting the blend's constants."""
