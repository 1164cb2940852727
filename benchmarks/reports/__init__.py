"""Seeded simulations behind the accuracy figures in the docs. Run one as `python -m benchmarks.reports.NAME`."""
