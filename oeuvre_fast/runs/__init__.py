"""Runs: one pass over files or a pipe, which can be saved and resumed. It trains a model, or reads a log."""
