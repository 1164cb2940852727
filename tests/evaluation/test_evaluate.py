"""`evaluate` on every kind of input, good and bad."""

import os
import pickle
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import oeuvre_fast as of

RNG = np.random.default_rng(0)
X = (RNG.normal(size=(3000, 5)) * (RNG.random((3000, 5)) < 0.7)).astype(np.float32).astype(np.float64)
Y = X @ [1, -1, 0.5, 0, 2] + RNG.normal(size=3000)
NAMES = list("abcde")


def estimates(X, y, learner=None, **more):
    return of.evaluate(learner or of.OGD(), X, y, **more).estimate


def classifier(**settings):
    return of.OGD(loss="logistic", **settings)


@pytest.mark.parametrize(
    "convert",
    [
        np.float32,
        np.asfortranarray,
        np.ndarray.tolist,
        lambda X: X.astype(">f8"),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]),
        lambda X: pd.DataFrame(X).convert_dtypes(),
        lambda X: pl.DataFrame(X, NAMES),
        sparse.csr_matrix,
        sparse.coo_array,
        lambda X: sparse.csr_array(X, dtype=np.float32),
    ],
)
def test_every_container_gives_the_same_result(convert):
    np.testing.assert_allclose(estimates(convert(X), Y), estimates(X, Y), rtol=1e-11)


@pytest.mark.parametrize("convert", [list, pd.Series, pl.Series, lambda y: y[:, None], pd.DataFrame, pl.DataFrame])
def test_every_target_container_gives_the_same_result(convert):
    np.testing.assert_array_equal(estimates(X, convert(Y)), estimates(X, Y))


def test_reads_a_memory_map(tmp_path):
    np.save(tmp_path / "X.npy", X)
    np.testing.assert_array_equal(estimates(np.load(tmp_path / "X.npy", mmap_mode="r"), Y), estimates(X, Y))


def test_a_stream_may_change_format():
    learner, estimator = of.OGD(), of.BlendedOeuvre()
    for k, convert in enumerate([np.float32, sparse.csr_array, np.asarray]):
        of.evaluate(learner, convert(X[1000 * k :][:1000]), Y[1000 * k :][:1000], estimator=estimator)
    assert estimator.estimate == estimates(X, Y)[-1]


def test_unsorted_and_repeated_sparse_indices_are_summed_and_left_alone():
    messy = sparse.csr_array(([1.0, 2.0, 3.0, 4.0] * 50, [4, 0, 4, 1] * 50, range(0, 201, 4)), shape=(50, 5))
    np.testing.assert_allclose(estimates(messy, Y[:50]), estimates(np.tile([2.0, 4, 0, 0, 4], (50, 1)), Y[:50]))
    assert messy.indices[:4].tolist() == [4, 0, 4, 1]


@pytest.mark.parametrize(("array", "value"), [("indices", 5), ("indices", -1), ("indptr", 10**9), ("indptr", -4)])
def test_a_damaged_sparse_matrix_is_refused(array, value):
    matrix = sparse.csr_array(np.ones((20, 5)))
    getattr(matrix, array)[8 if array == "indptr" else 36] = value
    with pytest.raises(ValueError, match=r"row 7: .*(outside|damaged)") as caught:
        estimates(matrix, Y[:20])
    assert len(caught.value.trace) == 7


def test_one_pass_feeds_several_estimators():
    traces = of.evaluate(of.OGD(), X, Y, estimator={"a": of.Oeuvre(), "b": of.EMA()}, every=700)
    assert traces["a"].step.tolist() == [700, 1400, 2100, 2800, 3000]
    np.testing.assert_array_equal(traces["b"].estimate, estimates(X, Y, estimator=of.EMA(), every=700))
    with pytest.raises(ValueError, match="two names"):
        estimates(X, Y, estimator=dict.fromkeys("ab", of.EMA()))


@pytest.mark.parametrize("labels", [(0, 1), (False, True), (0.0, 1.0), ("no", "yes"), (b"a", b"b")])
@pytest.mark.parametrize("flip", [1, -1])
def test_any_two_labels_give_the_same_model(labels, flip):
    signs, learner, plain, estimator = flip * np.sign(Y), classifier(), classifier(), of.BlendedOeuvre()
    y = np.array(labels)[(signs > 0).astype(int)]
    for rows in slice(0, 1), slice(1, None):  # the first call sees only one of the labels
        of.evaluate(learner, X[rows], y[rows], estimator=estimator)
    assert estimator.estimate == estimates(X, signs, plain)[-1]
    np.testing.assert_array_equal(learner.coef_, plain.coef_)
    assert learner.classes_.tolist() == list(labels)
    assert (learner.predict(X) == y).mean() > 0.8
    np.testing.assert_array_equal(learner.classes_[learner.predict_proba(X).argmax(1)], learner.predict(X))


def test_classes_names_other_labels():
    expected = estimates(X, Y > 0, classifier())
    np.testing.assert_array_equal(estimates(X, np.where(Y > 0, 1, 2), classifier(classes=[2, 1])), expected)


@pytest.mark.parametrize(
    "y",
    [
        [0, 1, 0, 2],
        [0, 1, 0, -1],
        [1, 1, 1, 0.5],
        [0, 1, 0, np.nan],
        ["a", "b", "a", "c"],
        ["a", "a", "a", np.nan],
        ["a", "a", "a", 1],
        pd.array(["a", "b", "a", None], "string"),
        pl.Series([True, False, True, None]),
    ],
)
def test_a_label_that_does_not_fit_is_refused(y):
    with pytest.raises(ValueError, match="row 3: the label") as caught:
        estimates(X[:4], y, classifier())
    assert len(caught.value.trace) == 3


def test_a_label_past_a_bad_row_is_not_learnt():
    learner = classifier()
    with pytest.raises(ValueError, match="row 1: feature 0 is NaN"):
        estimates([[1.0], [np.nan], [1.0]], ["a", "a", "typo"], learner)
    estimates([[1.0]], ["b"], learner)
    assert learner.classes_.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("X", "y", "more", "message", "kept"),
    [
        ([1.0, 2.0], [1, 2], {}, "row 0: X must be a table", 0),
        ([[1.0], [2.0]], [1], {}, "row 0: y has 1 rows where 2", 0),
        ([[1.0], [2.0]], [[1, 2], [3, 4]], {}, "row 0: y must have one value", 0),
        ([[1.0], [2.0, 3.0]], [1, 2], {}, "row 1: it has 2 features", 0),
        ([[1.0], ["2"]], [1, 2], {}, "row 1: feature 0 is '2', which is not a number", 1),
        ([[1.0], [None]], [1, 2], {}, "row 1: feature 0 is None", 1),
        ([[1j]], [1], {}, "row 0: feature 0 is 1j", 0),
        (np.ma.masked_equal([[1.0], [2.0]], 2), [1, 2], {}, "row 1: feature 0", 1),
        (pd.DataFrame({"a": [1, 2], "b": [1, None]}, dtype="Int64"), [1, 2], {}, "row 1: feature 'b'", 1),
        (pd.DataFrame({"a": [1.0], "b": pd.to_datetime(["2020-01-01"])}), [1], {}, "row 0: feature 'b'", 0),
        (pl.DataFrame({"a": [1.0], "b": np.array(["2020-01-01"], "M8[D]")}), [1], {}, "row 0: feature 'b'", 0),
        (pl.DataFrame({"a": [1, 2], "b": ["x", "y"]}), [1, 2], {}, "row 0: feature 'b' is 'x'", 0),
        ([[1.0], [2.0]], [1, np.inf], {}, "row 1: y is infinite", 1),
        ([[1.0], [2.0]], ["a", "b"], {}, "row 0: y is 'a', which is not a number", 0),
        ([[1.0], [np.nan], [2.0]], [1, 2, np.nan], {}, "row 1: feature 0 is NaN", 1),
        ([[1.0], [2.0]], [1, 2], {"sample_weight": [1, -1]}, "row 1: sample_weight is -1, which is negative", 1),
        ([[1.0], [0.0]], [1, 9], {"estimator": of.Oeuvre(loss_range=(0, 1))}, "row 1: .* outside loss_range", 1),
    ],
)
def test_bad_data_names_its_cause_and_row(X, y, more, message, kept):
    learner = of.OGD()
    with pytest.raises(ValueError, match=message) as caught:
        estimates(X, y, learner, **more)
    error = pickle.loads(pickle.dumps(caught.value))
    assert len(error.trace) == error.trace.estimator.steps == learner.steps == kept
    assert str(error).startswith(f"row {error.row}:")


def test_a_changed_width_or_column_order_is_refused():
    learner = of.OGD()
    estimates(pd.DataFrame(X, columns=NAMES), Y, learner)
    with pytest.raises(ValueError, match="4 features, but the learner began with 5"):
        estimates(X[:, :4], Y, learner)
    with pytest.raises(ValueError, match="column 'e' where the learner began with 'a'"):
        learner.predict(pd.DataFrame(X, columns=NAMES[::-1]))
    assert learner.steps == len(X)


def test_divergence_leaves_the_last_good_state():
    learner, clean = (of.OGD(learning_rate=5, power=0) for _ in range(2))
    with pytest.raises(of.DivergenceError, match=r"row \d+: OGD has diverged") as caught:
        estimates(X, Y, learner)
    row = caught.value.row
    np.testing.assert_array_equal(caught.value.trace.estimate, estimates(X[:row], Y[:row], clean))
    np.testing.assert_array_equal(learner.coef_, clean.coef_)
    assert np.isfinite(caught.value.trace.estimate).all() and np.isfinite(learner.coef_).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: of.OGD(loss="square"),
        lambda: of.OGD(loss="error_rate"),
        lambda: of.OGD(metric="error_rate"),
        lambda: of.OGD(learning_rate=np.nan),
        lambda: of.OGD().predict(X),
        lambda: of.Oeuvre(stability="1/t^2"),
        lambda: of.Oeuvre(stability_constant=1),
        lambda: of.Oeuvre(loss_range=(1, 0)),
        lambda: of.Oeuvre().interval(95),
        lambda: of.Oeuvre(stability=lambda t: -1).update_many([1, 2], [1, 2]),
        lambda: of.SlidingWindow(0),
        lambda: estimates(X, Y, every=0),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(ValueError):
        make()


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
def test_memory_does_not_grow_with_the_rows(convert):
    rows = convert(np.ones((10_000_000, 2)))
    labels = np.random.default_rng(0).integers(2, size=len(rows), dtype=np.int8)
    estimates(X, Y > 0, classifier())
    tracemalloc.start()
    estimates(rows, labels, classifier(), every=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_a_sparse_call_does_not_copy_the_model():
    wide, learner = sparse.csr_array((np.ones(100), np.arange(100), np.arange(101)), shape=(100, 10**7)), of.OGD()
    estimates(wide, Y[:100], learner)
    tracemalloc.start()
    estimates(wide, Y[:100], learner)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_threads_do_not_disturb_each_other():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: estimates(X, Y), range(16)))
    np.testing.assert_array_equal(results, [estimates(X, Y)] * 16)


@pytest.mark.skipif(os.name != "posix", reason="sends itself SIGINT")
def test_ctrl_c_leaves_learner_and_estimator_in_step():
    rows, targets = np.tile(X, (200, 1)), np.tile(Y, 200)
    learner, estimator = of.OGD(), of.Prequential()
    estimates(X, Y, learner, estimator=estimator)
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals reach only the main thread")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        for _ in range(10_000):
            of.evaluate(learner, rows, targets, estimator=estimator, every=10**6)
    signal.signal(signal.SIGINT, handler)
    assert learner.steps == estimator.steps


def test_a_trace_becomes_a_frame_and_a_plot(tmp_path):
    from matplotlib.figure import Figure

    traces = of.evaluate(of.OGD(), X, Y, estimator={"$\\x$": of.Oeuvre(), "_mean": of.Prequential()}, every=10)
    frame = traces["$\\x$"].to_frame()
    assert list(frame) == ["step", "current", "previous", "estimate", "lower", "upper"]
    assert tuple(frame.iloc[-1, -2:]) == traces["$\\x$"].estimator.interval()
    assert "lower" not in traces["_mean"].to_frame()
    with pytest.raises(NotImplementedError, match="Prequential has no interval"):
        traces["_mean"].interval()

    ax = Figure().subplots()
    for name, trace in traces.items():
        trace.plot(ax, label=name)
    ax.figure.savefig(tmp_path / "plot.png")  # fails if the first name is read as maths
    assert len(ax.get_legend().get_texts()) == 2
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), frame["estimate"])
