"""Several wild values among a stream's first rows, where each hides the others."""

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast.reference._features import DenseColumn


@pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")
@pytest.mark.parametrize("wild", [[99_999, 99_999], [-9999, 99_999, 50_000], [1e30] * 5])
def test_they_are_kept_out_of_the_scale_together(wild):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    y = X.sum(axis=1) + rng.normal(size=4000)
    X[2 + 2 * np.arange(len(wild)), 0] = wild
    learner = of.Standardised(of.OGD())
    with pytest.warns(of.WildValueWarning) as caught:
        of.evaluate(learner, X, y)
    assert X[caught.pop(of.WildValueWarning).message.row, 0] == max(wild)
    assert learner.coef_ == pytest.approx([1, 1], abs=0.15)

    column = DenseColumn()
    for x in X[:300, 0]:
        column = column.refreshed(x)
    assert (column.mean, column.spread) == pytest.approx((0, 1), abs=0.15)
