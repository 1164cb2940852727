"""`compare`: its verdict is safe and soon, its gap is the current one, and it keeps good rows."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import oeuvre_fast as of
from benchmarks.reports.runs import ever_wins
from oeuvre_fast import reference

# Pairs of loss columns with the same mean.
EQUAL = {
    "normal": lambda rng, n: rng.normal(size=(2, n)),
    "log loss": lambda rng, n: np.logaddexp(0, rng.normal(-2, 1.5, n) + rng.normal(size=(2, n))),
    "rare disagreements": lambda rng, n: rng.random((2, n)) < 0.002,
    "heavy tails": lambda rng, n: rng.standard_t(3, (2, n)) ** 2,
    "unequal skew": lambda rng, n: (rng.normal(size=n) ** 2, rng.uniform(0.9, 1.1, n)),
}


def of_gaps(gaps, **settings):
    return of.compare(gaps, np.zeros(len(gaps)), **settings)


def figures(result):
    return result.steps, result.gap, result.interval(), result.winner


@pytest.mark.parametrize("shape", EQUAL)
def test_equal_models_seldom_have_a_winner_and_the_interval_holds(shape):
    rng, false, held = np.random.default_rng(0), [], []
    for _ in range(300):
        a, b = np.array(EQUAL[shape](rng, 10_000), float)
        result = of.compare(a, b)
        lower, upper = result.interval()
        false.append(ever_wins(a, b, 20))
        held.append((lower < 0 < upper, lower < np.mean(a - b) < upper, upper - lower < 16 * np.std(a - b) / 100))
    assert np.mean(false) <= 0.05
    assert (np.mean(held, 0) >= [0.95, 0.98, 0.75]).all()


@pytest.mark.parametrize(("planned", "effect", "times"), [(50, 0.4042, 20), (1000, -0.0887, 7), (20_000, 0.0198, 2.5)])
def test_the_power_of_a_planned_t_test_takes_at_most_this_many_times_its_rows(planned, effect, times):
    rng = np.random.default_rng(1)
    winners = [of_gaps(rng.normal(effect, 1, int(planned * times))).winner for _ in range(250)]
    assert winners.count(int(effect > 0)) >= 0.8 * len(winners)
    assert int(effect < 0) not in winners


def test_a_few_disagreements_all_one_way_are_enough():
    errors = np.arange(1, 20_001) % 1000 == 0
    assert of_gaps(errors[:10_000]).winner is None
    assert of_gaps(errors).winner == 1


@pytest.mark.parametrize("seed", range(4))
def test_the_verdict_is_the_reference_s(seed):
    rng, result, found = np.random.default_rng(seed), of.Comparison(alpha=0.1), []
    gaps = (rng.exponential(size=6000) - 1 + np.repeat([-0.25, 0.4], 3000)) * (rng.random(6000) < 0.8)
    for gap in gaps:
        result.update(gap, 0)
        found.append(result.winner)
    assert found == reference.verdicts(gaps, 0.1)
    assert [new for old, new in pairwise(found) if new != old] == [0, None, 1]


@pytest.mark.parametrize("rate", [0.01, 0.002])
def test_no_winner_is_named_before_the_rare_rows_have_come(rate):
    """The first model predicts too low. So it wins a little on every negative row, and is the worse."""
    rng, wrong = np.random.default_rng(10), []
    for _ in range(100):
        chances, result = rate * rng.uniform(0.5, 1.5, 10_000), of.Comparison()
        is_positive = rng.random(10_000) < chances
        pieces = np.split(-np.log([np.where(is_positive, p, 1 - p) for p in (0.6 * chances, chances)]), 20, axis=1)
        wrong.append(any(result.update_many(*piece).winner == 0 for piece in pieces))
    assert np.mean(wrong) <= 0.05


def test_a_winner_is_withdrawn_once_the_models_are_equal():
    rng, winners = np.random.default_rng(11), []
    for _ in range(30):
        result = of_gaps(rng.normal(0.3, 1, 3000))
        winners.append((result.winner, result.update_many(rng.normal(size=30_000), np.zeros(30_000)).winner))
    assert winners.count((1, None)) >= 27


@pytest.mark.parametrize(("before", "winner"), [(-0.3, 0), (0.0, None)])
def test_a_late_change_is_followed(before, winner):
    rng = np.random.default_rng(2)
    result = of_gaps(rng.normal(before, 1, 500_000))
    assert result.winner == winner
    result.update_many(rng.normal(0.3, 1, 3000), np.zeros(3000))
    lower, upper = result.interval()
    assert result.winner == 1 and 0 < lower < 0.3 < upper


def test_the_winner_never_contradicts_the_gap():
    rng, seen = np.random.default_rng(3), []
    result = of_gaps(rng.normal(-0.15, 1, 4000))
    for gaps in rng.normal(0.05, 1, (600, 100)):
        result.update_many(gaps, np.zeros(100))
        assert result.winner in (None, int(result.gap > 0))
        seen.append(result.winner)
    assert list(dict.fromkeys(seen)) == [0, None, 1]


@pytest.mark.parametrize("wild", [1e3, 1e6, 1e9])
def test_a_wild_start_neither_blocks_the_verdict_nor_misleads_the_interval(wild):
    gaps = np.random.default_rng(4).normal(-0.2, 1, 20_000)
    gaps[3] = wild
    result = of_gaps(gaps)
    lower, upper = result.interval()
    assert result.winner == 0 and lower < -0.2 < upper


def test_one_early_disagreement_keeps_the_interval_open():
    lower, upper = of_gaps(np.arange(1000) == 50).interval()
    assert lower < 0 and upper > 0.001


def test_identical_columns_and_a_constant_gap():
    losses = np.random.default_rng(5).exponential(size=5000)
    assert figures(of.compare(losses, losses)) == (5000, 0, (-np.inf, np.inf), None)
    assert of.compare(losses[:2999], losses[:2999] + 0.1).winner is None
    result = of.compare(losses[:3000], losses[:3000] + 0.1)
    assert result.winner == 0 and result.gap == pytest.approx(-0.1)


@pytest.mark.parametrize("unit", [1e-60, -1, 1e90])
def test_the_unit_and_the_order_do_not_matter(unit):
    gaps = np.random.default_rng(6).normal(0.2, 1, 2000)
    plain, scaled = of_gaps(gaps), of_gaps(gaps * unit)
    assert sorted(np.divide(scaled.interval(), unit)) == pytest.approx(plain.interval())
    assert (plain.winner, scaled.winner) == (1, int(unit > 0))


def test_weights_decide_which_rows_count():
    rng = np.random.default_rng(7)
    kind = rng.integers(3, size=6000)
    gaps = rng.normal(np.array([1, -1, -1000])[kind])
    result = of_gaps(gaps, sample_weight=np.array([3, 1, 0])[kind])
    assert result.winner == 1 and result.gap == pytest.approx(0.5, abs=0.1)
    assert np.isnan(of_gaps(gaps, sample_weight=np.zeros(6000)).gap)


def test_cuts_and_pickles_change_nothing():
    rng, result = np.random.default_rng(8), of.Comparison(alpha=0.01)
    a, b, w = rng.exponential([[1], [1.1], [1]], (3, 20_000))
    for start, stop in pairwise([0, 0, 1, 2, 99, 117, 9001, 20_000]):
        result = pickle.loads(pickle.dumps(result))
        result.update_many(list(a[start:stop]), pd.Series(b[start:stop]), sample_weight=w[start:stop])
    whole = of.compare(a, b, sample_weight=w, alpha=0.01)
    assert figures(result) == figures(whole) and whole.winner == 0
    assert result._gaps._engine.state == whole._gaps._engine.state


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("losses_a", np.nan, "is NaN"),
        ("losses_b", np.inf, "is infinite"),
        ("losses_b", "x", "not a number"),
        ("sample_weight", -1, "negative"),
    ],
)
def test_a_bad_value_is_named_and_earlier_rows_are_kept(name, value, cause):
    values = np.random.default_rng(9).random((3, 9000))
    columns = dict(zip(["losses_a", "losses_b", "sample_weight"], values.tolist(), strict=True))
    columns[name][8500], columns["losses_a"][8600] = value, None
    result = of.Comparison()
    with pytest.raises(ValueError, match=f"row 8500: {name} .*{cause}") as caught:
        result.update_many(**columns)
    assert caught.value.row == 8500
    with pytest.raises(ValueError, match=r"row 8500: .*NaN"):
        result.update(1, np.nan)
    a, b, w = values[:, :8500]
    assert figures(result) == figures(of.compare(a, b, sample_weight=w))


def test_bad_arguments():
    with pytest.raises(ValueError, match="losses_b has 1 rows where 2"):
        of.compare([1, 2], [1])
    with pytest.raises(ValueError, match="alpha"):
        of.Comparison(alpha=0.95)


def test_it_reads_well_empty_and_fed():
    empty = of.Comparison(alpha=0.01)
    np.testing.assert_equal(figures(empty), (0, np.nan, (-np.inf, np.inf), None))
    assert repr(empty) == "Comparison(alpha=0.01)"
    assert repr(of_gaps(np.tile([0, 2], 1000))).startswith("<Comparison after 2,000 steps: b wins; a less b is 1")
