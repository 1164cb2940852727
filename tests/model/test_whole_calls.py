"""One object stays one, a call is whole or is undone, and its cost follows the job."""

import copy
import io
import pickle
import signal
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import oeuvre_fast as of
from oeuvre_fast.metrics._board import Board


def through_a_checkpoint(obj):
    of.save(obj, file := io.BytesIO())
    return of.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("again", [through_a_checkpoint, lambda obj: pickle.loads(pickle.dumps(obj)), copy.deepcopy])
def test_what_is_saved_beside_a_model_is_still_its_own(again, step):
    rng = np.random.default_rng(0)
    X, model = rng.normal(size=(1000, 1)), of.OnlineModel(estimator=(monitor := of.Monitor(limit=1)), metrics=["mse"])
    watcher = model.scorecard.watch("mse", limit=1)
    model.learn_many(X, 2 * X[:, 0])
    model, monitor, card, watcher = again([model, monitor, model.scorecard, watcher][::step])[::step]
    model.learn_many(X, rng.normal(0, 30, 1000))
    assert monitor.alerts and watcher.alerts
    assert model.steps == monitor.steps == card.steps == watcher.steps == 2000


def test_a_pickle_has_every_part_at_one_step():
    model = of.OnlineModel(task="regression", metrics=["mse"])
    model.learn_one({"x": 1.0}, 1.0)
    make, arguments, state = model.__reduce_ex__(5)
    model.learn_one({"x": 2.0}, 2.0)  # as another thread may, before the parts are written
    (loaded := make(*arguments)).__setstate__(pickle.loads(pickle.dumps(state)))
    assert loaded.steps == loaded.scorecard.steps == loaded.learner_.steps == 1


def test_a_shallow_copy_does_not_feed_the_original():
    (model := of.OnlineModel(task="regression")).learn_one({"x": 1.0}, 1.0)
    copy.copy(model).learn_one({"x": 2.0}, 2.0)
    assert model.steps == 1


@pytest.mark.parametrize("good_rows", [0, 1])
def test_a_refused_table_leaves_no_label_behind(good_rows):
    model = of.OnlineModel(task="binary", numeric="a")
    with pytest.raises(ValueError, match="not a number"):
        model.learn_many([{"a": 1.0}] * good_rows + [{"a": "oops"}, {"a": 2.0}], ["no"] * (good_rows + 1) + ["yse"])
    model.learn_one({"a": 1.0}, "no")
    with pytest.raises(ValueError, match="not a number"):
        model.learn_many([{"a": "oops"}, {"a": 2.0}], ["no", "yse"])
    model.learn_one({"a": 1.0}, "yes")
    assert (model.classes_, model.steps) == (["no", "yes"], good_rows + 2)


@pytest.mark.filterwarnings("ignore:took")
@pytest.mark.parametrize("chances", [[7.0, 0.5], [0.5, 7.0]])
def test_a_refused_call_leaves_no_label_in_a_scorecard(chances):
    card = of.Scorecard(["accuracy"])
    with pytest.raises(ValueError, match="from 0 to 1"):
        card.update_many(["no", "yse"], chances)
    with pytest.raises(ValueError, match="NaN"):
        of.evaluate(of.OGD(loss="logistic"), [[np.nan], [1.0]], ["no", "yas"], scorecard=card)
    card.update_many(["no", "yes"], [0.1, 0.9])
    assert card.steps == 2 + chances.index(7.0)


@pytest.mark.parametrize("key", [np.arange(2), ["a"], pd.NA])
def test_no_key_leaves_the_scorecard_out_of_step(key):
    model = of.OnlineModel(task="regression", metrics=["mae"])
    for by in "a", key, "a":
        model.learn_one({"x": 1.0}, 1.0, by=by)
    assert sorted(row.rows for row in model.scorecard.table()) == [1, 2, model.steps]


def test_the_index_of_by_is_checked():
    frame = pd.DataFrame({"x": [1.0, 2.0, 3.0], "y": [0.5, 1.5, 0.25]})
    by = pd.Series(list("aab"), index=[2, 1, 0])
    with pytest.warns(UserWarning, match="indexes of the inputs differ"):
        of.OnlineModel(metrics=["mae"]).learn_many(frame, "y", by=by)
    with pytest.warns(UserWarning, match="indexes of the inputs differ"):
        of.evaluate(of.OGD(), frame[["x"]], frame.y.to_numpy(), scorecard=of.Scorecard(["mae"]), by=by)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("rows", [1, 50])
def test_a_signal_between_the_learner_and_the_scorecard_leaves_them_in_step(number, rows, monkeypatch):
    X, model = np.random.default_rng(0).normal(size=(50, 1)), of.OnlineModel(task="regression", metrics=["mae"])
    model.learn_many(X, X[:, 0])
    name = "add" if rows == 1 else "take"
    take = getattr(Board, name)
    monkeypatch.setattr(Board, name, lambda *args: (signal.raise_signal(number), take(*args)))
    earlier = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.learn_one(X[0], 1.0) if rows == 1 else model.learn_many(X, X[:, 0])
    finally:
        signal.signal(number, earlier)
    state = model.__getstate__()["state"]
    assert model.steps == model.scorecard.steps == state["rows"] == state["targets"][0, 0] == 50 + rows


def peak_megabytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def test_many_classes_need_no_table_of_rows_by_classes():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10_000, 1)), rng.integers(1000, size=10_000)  # such a table takes 76 MB
    model, card = of.OnlineModel(classes=1000, metrics=["log_loss"]), of.Scorecard(["accuracy"], classes=1000)
    model.learn_many(X[:10], y[:10])
    card.update_many(y[:10], y[:10])
    for job in lambda: model.learn_many(X, y), lambda: model.predict(X), lambda: card.update_many(y, y):
        assert peak_megabytes(job) < 50
    assert card["accuracy"].estimate == 1


@pytest.mark.parametrize("keys", [10_000, 100_001])
def test_dicts_with_too_few_keys_in_common_are_refused(keys):
    with pytest.raises(ValueError, match="limit"):
        of.OnlineModel().learn_many([{f"w{k}": 1} for k in range(keys)], np.arange(keys) % 2)


@pytest.mark.filterwarnings("ignore:.*is not in the first rows")
def test_keys_that_a_model_does_not_use_cost_nothing():
    rows, y = [{"x": float(k % 7), f"w{k}": 1.0} for k in range(5000)], np.arange(5000) % 7 * 0.5
    (model := of.OnlineModel()).learn_many(plain := [{"x": row["x"]} for row in rows], y)
    assert peak_megabytes(lambda: model.predict(rows)) < 20  # a column for each key takes 190 MB
    np.testing.assert_array_equal(model.predict(rows), model.predict(plain))


@pytest.mark.parametrize("scale", [1e3, 1e30])
def test_large_scores_do_not_tie_in_auc(scale):
    import torch

    from oeuvre_fast.adapters.torch import Tracker

    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = (x + rng.normal(size=2000) > 0).astype(float)
    (right := of.Scorecard(["auc"])).update_many(y, 1 / (1 + np.exp(-x)))
    network, card = torch.nn.Linear(1, 1, bias=False).double(), of.Scorecard(["auc", "log_loss"])
    torch.nn.init.constant_(network.weight, scale)
    tracker = Tracker(network, lambda out, target: (out * 0).mean(), scorecard=card, output="logits")
    for rows in np.arange(2000).reshape(20, 100):
        tracker.update(torch.tensor(x[rows, None]), torch.tensor(y[rows, None]))
    assert card["auc"].estimate == pytest.approx(right["auc"].estimate, abs=0.01)
    assert card["log_loss"].estimate == pytest.approx(np.mean((x > 0) != y) * np.log(1e15), rel=0.1)
    of.evaluate(of.OGD(loss="hinge", learning_rate=1.0), 1e3 * x[:, None], y, scorecard=(fed := of.Scorecard(["auc"])))
    assert fed["auc"].estimate > 0.55


def test_ctrl_c_as_each_kernel_returns_loses_no_event_and_overruns_no_log():
    X, model = np.random.default_rng(0).normal(size=(10_000, 1)), of.OnlineModel(task="regression")
    model.learn_one(X[0], 0.0)
    stepper, learn = model._stepping._stepper, model._stepping._stepper.learn

    def interrupted(*step):
        if outcome := learn(*step):
            return outcome
        raise KeyboardInterrupt

    stepper.learn = interrupted
    for x in X[1:]:
        with pytest.raises(KeyboardInterrupt):
            model.learn_one(x, float(x[0]))
    state = model.__getstate__()["state"]
    assert model.steps == state["rows"] == state["last"]["step"][0] == 10_000
