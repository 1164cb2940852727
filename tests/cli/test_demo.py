"""`oeuvre demo`."""

from pathlib import Path

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast.cli import _demo as demo


def test_the_screen_fits_a_terminal(oeuvre):
    outcome = oeuvre("demo --plot demo.png")
    lines = outcome.out.splitlines()
    assert outcome.code == 0 and len(lines) <= 24 and max(map(len, lines)) <= 80
    assert all(word in outcome.out for word in ("True loss", "Blended", "OEUVRE", "Prequential", "±"))
    assert Path("demo.png").read_bytes()[1:4] == b"PNG"


def test_what_the_screen_claims_holds_for_other_seeds(oeuvre):
    accuracy = oeuvre("demo --json --seed 5").json["accuracy"]
    assert min(accuracy, key=lambda name: accuracy[name]["rmse"]) == "blended"
    assert all(one["second_half_rmse"] < one["rmse"] for one in accuracy.values())
    assert accuracy["blended"]["coverage"] > 0.9 and accuracy["oeuvre"]["coverage"] > 0.9


def test_the_truth_is_the_loss_on_fresh_rows():
    rng = np.random.default_rng(0)
    best, X = rng.normal(size=3), rng.normal(size=(400_000, 3))
    y = X @ best + demo._NOISE * rng.normal(size=len(X))
    learner = of.OGD()
    of.evaluate(learner, X[: demo._EVERY - 1], y[: demo._EVERY - 1], estimator={})
    fresh = np.mean((X @ learner.coef_ + learner.intercept_ - y) ** 2)
    assert demo._true_losses(X, y, best)[0] == pytest.approx(fresh, rel=0.01)
