"""Checking X, y and weights, and turning them into the rows that kernels read."""
