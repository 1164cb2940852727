import pickle
from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse import csr_array

import oeuvre_fast as of
from benchmarks.reports.runs import autoregressive
from oeuvre_fast.reference._selection import leaders

RATES = np.geomspace(3e-4, 0.04, 11)


def stream(rows=4000, seed=0, width=11):
    """X, y, and the true loss of a linear learner."""
    rng = np.random.default_rng(seed)
    X, target = rng.normal(size=(rows, width)), rng.normal(size=width) / np.sqrt(width)
    return X, X @ target + rng.normal(size=rows), lambda m: 1 + np.sum((m.coef_ - target) ** 2) + m.intercept_**2


def grid(rates=RATES, **settings):
    return [of.OGD(learning_rate=rate, **{"power": 0} | settings) for rate in rates]


def mixed():
    return [*grid([0.5, *RATES[::2], 0.2]), of.OGD(), of.OGD(l2=0.5), of.RDA(), *grid([0.3])]


def summary(selection):
    return repr(selection.table()), selection.leader.tolist(), selection.best.coef_.tolist()


@pytest.mark.parametrize("weighted", [False, True])
def test_the_leader_equals_the_reference(weighted):
    X, y, _ = stream()
    weight = np.random.default_rng(1).exponential(size=len(y)) / 2 if weighted else None
    alone = grid()
    traces = [of.evaluate(one, X, y, estimator=of.EMA(), sample_weight=weight) for one in alone]
    losses, previous = np.array([(trace.current, trace.previous) for trace in traces]).swapaxes(0, 1)
    selection = of.select(grid(), X, y, sample_weight=weight)
    np.testing.assert_array_equal(selection.leader, leaders(losses.T, weight, previous=previous.T))
    assert len(set(selection.leader)) > 3
    np.testing.assert_array_equal(selection.leader_after(np.arange(1, len(y) + 1)), selection.leader)
    assert selection.best is selection.learners[selection.leader[-1]]
    np.testing.assert_array_equal(selection.trace.current[1:], losses[selection.leader[:-1], np.arange(1, len(y))])


@pytest.mark.parametrize("case", ["squared", "falling steps", "float32", "text labels", "weights", "sparse"])
def test_each_candidate_ends_exactly_as_if_trained_alone(case):
    X, y, _ = stream(700)
    make, weight = mixed if case == "squared" else grid, None
    if case == "text labels":
        y, make = np.where(y > 0, "a", "b"), lambda: grid(loss="logistic", metric="error_rate")
    elif case == "falling steps":
        make = lambda: grid(power=0.5, fit_intercept=False) + grid(RATES[:4], power=0.7)  # noqa: E731
    elif case == "weights":
        weight = np.arange(700) % 3
    X = X.astype(np.float32) if case == "float32" else csr_array(X * (X > 0)) if case == "sparse" else X
    for ours, alone in zip(of.select(make(), X, y, sample_weight=weight).learners, make(), strict=True):
        try:
            of.evaluate(alone, X, y, estimator=of.EMA(), sample_weight=weight)
        except of.DivergenceError as error:
            assert ours.steps == error.row
        np.testing.assert_equal(ours._get_state(), alone._get_state())


@pytest.mark.parametrize("drop", [False, True])
def test_cutting_reading_and_saving_change_nothing(drop, tmp_path):
    X, y, _ = stream(5000)
    whole = of.select(mixed(), X, y, drop=drop, min_steps=400)
    pieces = of.Selection(mixed(), drop=drop, min_steps=400)
    for k, (start, stop) in enumerate(pairwise([0, 0, 1, 2, 7, 100, 101, 399, 400, 401, 1111, 1600, 4999, 5000])):
        str(pieces.update_many(X[start:stop], y[start:stop]))
        np.testing.assert_array_equal(pieces.trace.estimate, whole.trace.estimate[start:stop])
        of.save(pieces, tmp_path / "selection")
        pieces = of.load(tmp_path / "selection") if k % 2 else pickle.loads(pickle.dumps(pieces))
    assert summary(pieces) == summary(whole)
    assert {row.status for row in whole.table()} == {"leader", "running", "diverged", *["dropped"] * drop}


def test_the_leader_beats_every_window_and_the_intervals_hold():
    regret, held, windows = np.zeros(6), [], (30, 100, 300, 1000, 3000)
    for seed in range(12):
        X, y, truth = stream(seed=seed)
        selection, true = of.Selection(grid()), []
        for stop in range(100, 4001, 100):
            selection.update_many(X[stop - 100 : stop], y[stop - 100 : stop])
            true.append(now := np.array([truth(one) for one in selection.learners]))
            for row in selection.table()[1:]:
                gap = now[row.position] - now[selection.best_index]
                held.append((row.lower <= now[row.position] <= row.upper, row.gap_lower <= gap <= row.gap_upper))
        losses = np.array([of.evaluate(one, X, y, estimator=of.EMA()).current for one in grid()])
        for i, now in enumerate(true):
            t = 100 * (i + 1)
            picks = [selection.leader[t - 1], *(losses[:, max(0, t - w) : t].mean(1).argmin() for w in windows)]
            regret += now[picks] - now.min()
    assert regret[0] < regret[1:].min()
    assert all(0.9 < share < 0.995 for share in np.mean(held, axis=0))


def test_a_diverged_candidate_is_reported_at_its_own_step(caplog):
    X, y, _ = stream()
    with pytest.raises(of.DivergenceError) as alone:
        of.evaluate(grid([0.5])[0], X, y)
    selection = of.select({"wild": grid([0.5])[0], "calm": of.OGD()}, X, y)
    leader, wild = selection.table()
    assert (wild.name, wild.status, wild.steps) == ("wild", "diverged", alone.value.row)
    assert selection.best_name == "calm" and leader.lower < 1.03 < leader.upper < 1.2
    assert f"wild diverged at step {alone.value.row + 1}" in caplog.text


@pytest.mark.parametrize(("value", "error"), [(np.nan, ValueError), (1e80, of.DivergenceError)])
@pytest.mark.parametrize("column", ["X", "y"])
def test_a_bad_row_stops_everyone_and_nothing_is_lost(column, value, error):
    X, y, _ = stream(1500)
    damaged = {"X": X.copy(), "y": y.copy()}
    damaged[column][900] = value
    with pytest.raises(error, match="row 900") as caught:
        of.select(mixed(), **damaged)
    assert caught.value.row == len(caught.value.trace) == 900
    assert summary(caught.value.selection.update_many(X[900:], y[900:])) == summary(of.select(mixed(), X, y))


def test_a_label_that_one_candidate_refuses_stops_everyone():
    X, y, _ = stream(50)
    labels = np.where(y > 0, "b", "a")
    labels[:20], labels[20] = "a", "c"
    candidates = [of.OGD(loss="logistic"), of.OGD(loss="logistic", classes=["a", "b"])]
    with pytest.raises(ValueError, match="row 20: the label 'c'") as caught:
        of.select(candidates, X, labels)
    assert [one.steps for one in candidates] == [20, 20]
    assert caught.value.selection.update_many(X[21:], labels[21:]).steps == 49


def test_dropping_takes_the_surely_worse_and_spares_the_slow():
    for seed in range(5):
        X, y, _ = stream(20_000, seed)
        selection = of.select(dict(zip("abcd", grid([2e-4, 3e-3, 0.03, 0.04]), strict=True)), X, y, drop=True)
        status = {row.name: row.status for row in selection.table()}
        assert (status["a"], status["c"], status["d"]) == ("leader", "dropped", "dropped")
        assert selection.learners["d"].steps <= 8000


def test_a_candidate_is_dropped_only_when_the_table_shows_it_behind():
    dropped = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(4000, 2))  # with few features, a large step's loss swings as widely as its gap
        table = of.select(grid([0.003, 0.05, 0.1, 0.15]), X, X[:, 0] + rng.normal(size=4000), drop=True).table()
        X, y, _ = stream(4000, seed)
        table += of.select(grid([3e-3, 0.02, 0.03, 0.04]), X, y, drop=True).table()
        dropped += [row for row in table if row.status == "dropped"]
    assert dropped and all(row.gap_lower > 0 for row in dropped)


def test_equal_candidates_are_not_dropped_however_often_we_look():
    rng, drops, losses = np.random.default_rng(0), 0, []
    for _ in range(20):
        frozen = grid([0] * 4, fit_intercept=False)  # each with one weight of 1, so all have a loss of 2
        for one, x in zip(frozen, np.eye(4), strict=True):
            (trained,) = grid([0.5], fit_intercept=False)
            of.evaluate(trained, [x, 0 * x], [1.0, 0.0])
            one._set_state(trained._get_state())
        X, y = rng.normal(size=(13_000, 4)), rng.normal(size=13_000)
        table = of.select(frozen, X, y, drop=True, min_steps=200).table()
        drops += any(row.status == "dropped" for row in table)
        losses.append(table[0].loss)
    assert drops <= 1 and np.mean(losses) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (list, ValueError, "no candidates"),
        (of.OGD, TypeError, "list or a dict"),
        (lambda: [of.OGD(), "ftrl"], TypeError, "must be a learner"),
        (lambda: [of.OGD()] * 2, ValueError, "twice"),
        (lambda: [of.OGD(), of.OGD(loss="huber")], ValueError, "metric="),
    ],
)
def test_bad_candidates_are_refused(make, error, words):
    with pytest.raises(error, match=words):
        of.select(make(), [[1.0]], [1.0])


def test_error_rates_equal_the_reference():
    X, y, _ = stream(1500)
    settings = {"rates": 30 * RATES, "loss": "logistic", "metric": "error_rate"}
    traces = [of.evaluate(one, X, y > 0, estimator=of.EMA()) for one in grid(**settings)]
    current, previous = np.array([(trace.current, trace.previous) for trace in traces]).transpose(1, 2, 0)
    np.testing.assert_array_equal(of.select(grid(**settings), X, y > 0).leader, leaders(current, None, 1, previous))


def test_equal_candidates_are_not_told_apart_on_rows_that_come_in_runs():
    rng, held, dropped, effects = np.random.default_rng(9), [], [], []
    for _ in range(40):
        X = np.transpose([autoregressive(rng, 12_000, 0.9) for _ in range(2)])
        pair = [of.OGD(learning_rate=1e-12, fit_intercept=False), of.OGD(learning_rate=1e-12, fit_intercept=False)]
        for learner, row in zip(pair, np.eye(2), strict=True):
            of.evaluate(learner, [row * 1e6], [1e6 / 2], estimator=of.EMA())  # so each predicts by one feature
        selection = of.select(pair, X, np.zeros(len(X)), drop=True, every=len(X))
        other = selection.table()[1]
        held.append(other.gap_lower < 0 < other.gap_upper)
        dropped.append(other.status == "dropped")
        effects.append(selection.design_effect)
    assert np.mean(held) >= 0.9 and sum(dropped) <= 2 and 5 < np.median(effects) < 15


def test_batches_may_be_cut_anywhere_and_must_be_of_one_size():
    def networks():
        return [of.MLP(hidden=4, batch_size=3, learning_rate=rate, power=0) for rate in (1e-3, 0.03, 0.4, 50)]

    X, y, _ = stream(2500)
    weight, settings = 1 + np.arange(2500) % 2, {"drop": True, "min_steps": 200}
    whole, pieces = of.select(networks(), X, y, sample_weight=weight, **settings), of.Selection(networks(), **settings)
    for start, stop in pairwise([0, 1, 2, 149, 151, 599, 1201, 2500]):
        pieces.update_many(X[start:stop], y[start:stop], sample_weight=weight[start:stop])
    assert (str(pieces), pieces.leader.tolist(), pieces.steps) == (str(whole), whole.leader.tolist(), 833)
    with pytest.raises(ValueError, match="same number of rows"):
        of.Selection([*networks(), of.OGD()])


def test_a_candidate_whose_own_code_raises_is_taken_out_and_the_error_comes_through():
    def fussy(score, y):
        if y > 100:
            raise OverflowError("too large")
        return (score - y) ** 2

    X, y, _ = stream(300)
    y[200] = 101
    selection = of.Selection([of.OGD(loss=fussy), of.OGD()], metric="squared")
    with pytest.raises(OverflowError, match="too large"):
        selection.update_many(X, y)
    assert [row.status for row in selection.update_many(X, y).table()] == ["leader", "failed"]
    assert selection.steps == selection.best.steps == 600


def test_a_candidate_trained_elsewhere_is_noticed():
    X, y, _ = stream(100)
    selection = of.select([of.OGD()], X, y)
    of.evaluate(selection.best, X, y)
    with pytest.raises(ValueError, match="outside this selection"):
        selection.update_many(X, y)
