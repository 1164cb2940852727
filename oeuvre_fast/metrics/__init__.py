"""The metrics that people use, for the current model and with an interval; and the comparison of two models."""
