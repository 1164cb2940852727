"""Decisions made from the estimate: alerts, stopping and selection."""
