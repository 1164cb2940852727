"""A wild value spoils neither the mean that fills a column's gaps, nor the origin of a shifted column."""

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast import io


def filled(tmp_path, values, slots):
    lines = (",".join("" if cell != cell else repr(cell) for cell in row) + ",a,1.5" for row in values.tolist())
    (tmp_path / "a.csv").write_text("\n".join(lines) + "\n")
    reader = io.read(tmp_path / "a.csv", target=-1, category_slots=slots)
    X = np.vstack([batch.X.toarray() if reader.sparse else batch.X for batch in reader])
    return X[:, [column.features[0] for column in reader.columns[: values.shape[1]]]]


@pytest.mark.parametrize("slots", [1, 2000], ids=["dense", "sparse"])
def test_later_gaps_and_values_are_near_the_clean_ones(tmp_path, slots):
    rng = np.random.default_rng(0)
    values = rng.normal(5, size=(1500, 7))
    values[rng.random(values.shape) < 0.2] = np.nan
    values[0, :2], values[3, 2], values[500, 3], values[[40, 41, 90], 4] = [99_999, -1e30], -9999, 1e30, 99_999
    values[:2, 5] = np.nan, 99_999
    assert np.abs(filled(tmp_path, values, slots)[501:]).max() < 10


def test_a_code_that_keeps_coming_is_kept_out_of_the_mean(tmp_path):
    values = np.random.default_rng(0).normal(5, size=(1500, 1))
    values[50::100], values[-1] = -999, np.nan
    assert filled(tmp_path, values, 1)[-1, 0] == pytest.approx(5, abs=0.15)  # with the code it is -5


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
