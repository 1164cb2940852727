"""Losses and metrics."""

from oeuvre_fast.losses._objective import (
    BINARY,
    MULTICLASS,
    NO_TARGET,
    REGRESSION,
    FunctionLoss,
    Huber,
    Loss,
    LossLike,
    Objective,
    as_loss,
    as_metric,
    range_of,
)

__all__ = [
    "BINARY",
    "MULTICLASS",
    "NO_TARGET",
    "REGRESSION",
    "FunctionLoss",
    "Huber",
    "Loss",
    "LossLike",
    "Objective",
    "as_loss",
    "as_metric",
    "range_of",
]
