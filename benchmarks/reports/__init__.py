"""Seeded simulations behind the accuracy figures in the docs. Run one as `python -m benchmarks.reports.NAME`."""

import warnings

import oeuvre_fast as of

warnings.simplefilter("ignore", of.HugeLossWarning)  # many streams here have heavy tails on purpose
