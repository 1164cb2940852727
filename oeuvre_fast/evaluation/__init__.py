"""`evaluate`, and the driver that feeds rows to the fused loop."""

from oeuvre_fast.evaluation._evaluate import evaluate

__all__ = ["evaluate"]
