"""Losses and metrics."""

from oeuvre_fast.losses._losses import (
    BINARY,
    MULTICLASS,
    NO_TARGET,
    REGRESSION,
    FunctionLoss,
    Huber,
    Logistic,
    Loss,
    NamedLoss,
    Squared,
    as_loss,
    as_metric,
)

__all__ = [
    "BINARY",
    "MULTICLASS",
    "NO_TARGET",
    "REGRESSION",
    "FunctionLoss",
    "Huber",
    "Logistic",
    "Loss",
    "NamedLoss",
    "Squared",
    "as_loss",
    "as_metric",
]
