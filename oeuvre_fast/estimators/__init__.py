"""Estimators: each turns the two loss columns into an estimate of the current loss."""
