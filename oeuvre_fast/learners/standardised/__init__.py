"""`Standardised`, its equations, and their fast path."""

from oeuvre_fast.learners.standardised._learner import Standardised

__all__ = ["Standardised"]
