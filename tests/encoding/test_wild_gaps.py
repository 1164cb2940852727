"""A wild value spoils neither the mean that fills a column's gaps, nor the origin of a shifted column."""

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast import io
from oeuvre_fast.encoding._gaps import GapFiller


@pytest.mark.parametrize("shift", [False, True])
@pytest.mark.parametrize("cut", [1, 7, 2000])
def test_tables_and_events_agree_wherever_batches_are_cut(shift, cut):
    rng = np.random.default_rng(0)
    values = rng.normal(5, size=(1500, 7))
    values[rng.random(values.shape) < 0.2] = np.nan
    values[0, :2], values[3, 2], values[500, 3], values[[40, 41, 90], 4] = [99_999, -1e30], -9999, 1e30, 99_999
    values[:2, 5] = np.nan, 99_999

    events, expected = GapFiller(7, shift), []
    for row in values.tolist():
        expected.append([events.stand_in(k, value) for k, value in enumerate(row)])
        events.learn_row(row)
    tables, batches = GapFiller(7, shift), np.split(values, range(cut, len(values), cut))
    filled = np.vstack([tables.fill(part, np.isnan(part) if np.isnan(part).any() else None) for part in batches])

    np.testing.assert_array_equal(filled, expected)
    assert np.abs(filled[501:]).max() < 10


@pytest.mark.parametrize(("at", "slots"), [(0, 4), (1, 4), (10, 4), (500, 4), (0, 2000)])
def test_the_column_is_still_learnt(tmp_path, at, slots):
    rng = np.random.default_rng(1)
    x = rng.normal(size=5000)
    y = 3 * x + 0.1 * rng.normal(size=5000)
    cells = ["99999" if i == at else "" if i % 50 == 2 else cell for i, cell in enumerate(x)]
    rows = (f"{cell},{'ab'[i % 2]},{target}\n" for i, (cell, target) in enumerate(zip(cells, y, strict=True)))
    (tmp_path / "a.csv").write_text("x,c,y\n" + "".join(rows))
    learner, window = of.Standardised(of.OGD()), of.SlidingWindow()
    with pytest.warns(of.WildValueWarning):
        for batch in io.read(tmp_path / "a.csv", target="y", category_slots=slots):
            of.evaluate(learner, batch.X, batch.y, estimator=window)
    assert window.estimate < 0.5  # without the column it is 9
