"""Limits that every layer keeps to."""

LARGEST = 1e100  # of a loss, a target, a weight or a row's norm; their squares must not overflow
