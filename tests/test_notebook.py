"""What a notebook shows of a model, a trace and a selection, and their plots."""

import io
import math
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import oeuvre_fast as of

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
Y = X.sum(axis=1) + RNG.normal(size=600)
MARKUP = "<b>$\\x$ & 'y'"


def rows_of(thing):
    """The text of each row. Parsing fails on text that was not escaped."""
    page = ElementTree.fromstring(f"<div>{thing._repr_html_()}</div>")
    return [[cell.text or "" for cell in row] for row in page.iter("tr")]


def facts_of(model):
    return {name: rest[-1] for name, *rest in rows_of(model)}


def worded(estimator):
    return "{:.4g} (95% interval {:.4g} to {:.4g})".format(estimator.estimate, *estimator.interval())


def drawn(thing):
    ax = Figure().subplots()
    assert thing.plot(ax) is ax
    ax.figure.savefig(io.BytesIO())  # fails if a name is read as maths
    return ax


def test_a_trace_shows_a_few_records_from_its_first_to_its_last():
    trace = of.evaluate(of.OGD(), X, Y)
    rows = rows_of(trace)
    assert [row[0] for row in rows] == ["step", "1", "150", "300", "450", "600"]
    assert rows[1][1].endswith("not known yet)") and rows[-1][1] == worded(trace.estimator)


def test_a_trace_with_no_interval_or_no_records():
    assert rows_of(of.Prequential().update_many([1.0, 2.0]))[1:] == [["1", "1"], ["2", "1.5"]]
    assert rows_of(of.BlendedOeuvre().update_many([], [])) == [["step", "estimate"]]


def test_a_frame_has_the_predictions():
    trace = of.evaluate(of.OGD(), X, Y, every=7, predictions=True)
    np.testing.assert_array_equal(trace.to_frame()["prediction"], trace.prediction)
    trace = of.evaluate(of.OGD(loss="softmax"), X, X.argmax(axis=1), predictions=True)
    np.testing.assert_array_equal(trace.to_frame()[[f"prediction_{k}" for k in range(3)]], trace.prediction)


def test_a_selection_shows_and_plots_its_table():
    rates = {"slow": 0.001, MARKUP: 0.03, "wild": 50}
    selection = of.select({name: of.OGD(learning_rate=rate, power=0) for name, rate in rates.items()}, X, Y)
    leader, slow, _ = selection.table()
    rows = rows_of(selection)
    assert [row[:2] for row in rows[1:]] == [[MARKUP, "leader"], ["slow", "running"], ["wild", "diverged"]]
    assert rows[1][3] == f"{leader.loss:.4g}" and rows[2][5] == f"{slow.gap:.4g}"
    ax = drawn(selection)
    assert [label.get_text() for label in ax.get_yticklabels()][1:] == ["slow", "wild (diverged)"]
    assert [[slow.gap_lower, 1], [slow.gap_upper, 1]] in [line.get_xydata().tolist() for line in ax.lines]


@pytest.mark.parametrize("steps", [0, 50])
def test_a_selection_of_many_stays_short(steps):
    candidates = {"long" * 99 + str(k): of.OGD(learning_rate=k / 10_000) for k in range(1, 1001)}
    selection = of.select(candidates, X[:steps], Y[:steps])
    assert rows_of(selection)[-1] == ["and 988 more"] and len(selection._repr_html_()) < 6000
    assert len({label.get_text() for label in drawn(selection).get_yticklabels()}) == 20


def test_a_model_shows_and_plots_every_event_so_far():
    model = of.OnlineModel(task="regression", ignore=["note"])
    for x, y in zip(X, Y, strict=True):
        model.learn_one({MARKUP: x[0], "b": x[1], "sky": "sun" if x[2] > 0 else "rain", "note": "a"}, y)
    facts = facts_of(model)
    assert (facts["task"], facts["steps"], facts["current loss"]) == ("regression", "600", worded(model))
    assert facts["best constant's loss"] == f"{Y.var():.4g}"
    assert (facts["number"], facts["category"], facts["ignored"]) == (f"{MARKUP}, b", "sky", "note")
    assert "served loss" not in facts and "labels" not in facts

    model.learn_one({MARKUP: 0.0, "b": 0.0, "sky": "sun"}, 0.0)
    ax = drawn(model)
    loss, constant = ax.lines
    assert tuple(loss.get_xydata()[-1]) == (601, model.estimate) and len(ax.collections) == 1
    assert constant.get_ydata()[0] == pytest.approx(np.append(Y, 0).var())


def test_looking_at_a_model_does_not_change_its_numbers():
    seen, unseen = of.OnlineModel(task="regression"), of.OnlineModel(task="regression")
    for step, (x, y) in enumerate(zip(X, Y, strict=True)):
        seen.learn_one(x, y)
        unseen.learn_one(x, y)
        if step % 97 == 0:
            seen._repr_html_()
    assert (seen.estimate, seen.interval()) == (unseen.estimate, unseen.interval())


def test_a_model_shows_its_late_labels():
    model = of.OnlineModel(task="binary", max_waiting=3)
    for id in range(5):
        model.predict_one(X[id], id=id)
    assert facts_of(model)["labels"] == "3 waiting, 2 expired"
    model.label(4, True)
    assert facts_of(model)["served loss"].startswith(f"{math.log(2):.4g}")


def test_a_model_that_has_learnt_nothing():
    assert facts_of(of.OnlineModel()) == {"task": "not known yet", "steps": "0"}
    with pytest.raises(ValueError, match="learnt nothing"):
        drawn(of.OnlineModel())


def test_a_wide_model_with_no_interval_and_no_known_constant():
    model = of.OnlineModel(of.OGD(metric="absolute"), estimator={"mean": of.Prequential(), "other": of.Oeuvre()})
    model.learn_many(pd.DataFrame(RNG.normal(size=(50, 1000))).add_prefix("long" * 20), Y[:50])
    facts = facts_of(model)
    assert facts["current loss"] == f"{model.estimate:.4g}" and "best constant's loss" not in facts
    assert ["number", "1,000"] in [row[:2] for row in rows_of(model)] and len(model._repr_html_()) < 2000
    assert [line.get_ydata()[-1] for line in drawn(model).lines] == [model.estimate]
