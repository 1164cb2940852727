"""The `oeuvre` command. Commands import what is slow to load (Arrow, SciPy, Matplotlib, Rich) only when they run."""

from oeuvre_fast.cli._app import main

__all__ = ["main"]
