"""Whatever holds the data, it gives the same numbers, or an error that names the cause."""

import subprocess
import sys
import warnings
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from scipy import sparse

import oeuvre_fast as of

X = np.random.default_rng(0).integers(3, size=(20, 3)).astype(float)
Y = np.arange(20.0) % 3
TABLE = pa.table({"a": Y})
GAP = [None if row == 7 else row % 2 for row in range(20)]


def test_any_container_gives_the_same_numbers_and_any_damaged_matrix_is_refused():
    command = [sys.executable, "-m", "tests.inputs.containers", "150"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout.splitlines()[-1:], done.stderr)


FRAMES = {
    "Arrow": pa.table,
    "Polars": pl.DataFrame,
    "pandas": pd.DataFrame,
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    ("row", "cell", "cause"),
    [
        (7, [1.0, 2.0], "column 'e' has 2 values where 3 were expected"),
        (7, [1.0] * 4, "column 'e' has 4 values where 3 were expected"),
        (7, None, "column 'e' is (None|<NA>), a null"),
        (7, [1.0, None, 2.0], r"feature 'e\[1\]' is None, a null"),
        (7, [1.0, 2.0, np.inf], r"feature 'e\[2\]' is infinite"),
        (0, [], "column 'e' is null or empty"),
        (0, None, "'e' is .*null"),
    ],
)
def test_a_bad_vector_is_named_and_the_rows_before_it_are_learnt(frame, row, cell, cause):
    cells, learner = X.tolist(), of.OGD()
    cells[row] = cell
    with pytest.raises(ValueError, match=f"row {row}: .*{cause}") as caught:
        of.evaluate(learner, FRAMES[frame]({"a": Y, "e": cells}), Y)
    assert caught.value.trace.current.tolist() == of.evaluate(of.OGD(), np.c_[Y, X], Y).current[:row].tolist()


@pytest.mark.parametrize("frame", [pa.table, pl.DataFrame])
@pytest.mark.parametrize(
    ("cell", "cause"), [(None, "column 's' is None"), ({"u": 1, "v": None}, "feature 's.v' is None")]
)
def test_a_null_in_a_struct_is_named(frame, cell, cause):
    with pytest.raises(ValueError, match=f"row 7: {cause}"):
        of.evaluate(of.OGD(), frame({"s": [cell if row == 7 else {"u": 1, "v": 2} for row in range(20)]}), Y)


def test_vectors_are_read_across_chunks():
    rows = np.random.default_rng(0).normal(size=(3000, 400))
    frame = pl.DataFrame({"a": rows[:, 0], "e": rows[:, 1:]})
    assert (
        of.evaluate(of.OGD(), frame, rows[:, 0]).current.tolist()
        == of.evaluate(of.OGD(), rows, rows[:, 0]).current.tolist()
    )


WITH_A_GAP = {
    "category": pd.Series(GAP, dtype="Int64").astype(object).astype("category"),
    "integer category": pd.Series(pd.Categorical(GAP, categories=[0, 1])),
    "Int64": pd.Series(GAP, dtype="Int64"),
    "boolean": pd.Series(GAP, dtype="boolean"),
    "pandas on Arrow": pd.Series(GAP, dtype="int64[pyarrow]"),
    "pandas on a dictionary": pa.table({"v": pa.array(GAP).dictionary_encode()})
    .to_pandas(types_mapper=pd.ArrowDtype)
    .v,
    "Polars": pl.Series(GAP),
    "Polars booleans": pl.Series(GAP).cast(pl.Boolean),
    "Arrow": pa.chunked_array([GAP]),
    "Arrow dictionary": pa.chunked_array([pa.array(GAP).dictionary_encode()]),
    "Arrow dictionary that holds the null": pa.chunked_array([pa.array(GAP).dictionary_encode("encode")]),
    "masked": np.ma.masked_invalid(np.array(GAP, float)),
}


def framed(**columns):
    last = list(columns.values())[-1]
    if isinstance(last, np.ndarray):
        return np.ma.column_stack(list(columns.values()))
    return {pd.Series: pd.DataFrame, pl.Series: pl.DataFrame, pa.ChunkedArray: pa.table}[type(last)](columns)


@pytest.mark.parametrize("kind", WITH_A_GAP)
def test_a_gap_never_becomes_a_number(kind):
    gap = WITH_A_GAP[kind]
    for learner, data in [
        (of.OGD(), {"X": framed(v=gap)}),
        (of.OGD(), {"X": framed(a=np.arange(20) % 2, v=gap)}),
        (of.OGD(), {"y": gap}),
        (of.OGD(), {"y": framed(v=gap)}),
        (of.OGD(), {"sample_weight": gap}),
        (of.OGD(loss="logistic"), {"y": gap}),
        (of.OGD(loss="softmax"), {"y": gap}),
    ]:
        with pytest.raises(ValueError, match=r"row 7: .* is (None|<NA>|NaN|nan)"):
            of.evaluate(learner, **{"X": X, "y": Y} | data)
        assert learner.steps == 7


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["0", "1"])], ids=str)
def test_a_polars_category_is_a_label_and_not_a_number(kind):
    column = pl.Series(GAP).cast(pl.String).cast(kind)
    with pytest.raises(ValueError, match="row 0: feature 'v' is '0', which is not a number"):
        of.evaluate(of.OGD(), pl.DataFrame({"v": column}), Y)
    with pytest.raises(ValueError, match="row 7: the label is None"):
        of.evaluate(of.OGD(loss="logistic"), X, column)


@pytest.mark.parametrize("wrap", [pa.array, pl.Series, pd.Categorical, lambda v: pd.Series(v, dtype="Int64")])
def test_long_keys_before_a_gap_are_not_rounded(wrap):
    keyed, keys = of.KeyedMonitor(), [2**62 + 1, 2**62 + 2]
    keyed.update_many(wrap([*keys, None]), [1.0] * 3)
    assert keyed.keys == [*keys, "(missing)"]


@pytest.mark.parametrize(
    ("make", "remedy"),
    [
        (lambda: (row for row in X), r"generator.*list\(...\)"),
        (lambda: {"a": Y}, r"dict.*pyarrow.table"),
        (lambda: set(range(20)), "set.*no order"),
        (lambda: "table.csv", "str.*io.read"),
        (lambda: Path("table.csv"), "Path.*io.read"),
        (lambda: np.float64(3), "float64.*pass an array"),
        (lambda: pl.from_arrow(TABLE).lazy(), r"LazyFrame.*\.collect\(\)"),
        (lambda: ds.dataset(TABLE), r"Dataset.*\.to_table\(\)"),
        (TABLE.to_reader, r"RecordBatchReader.*\.read_all\(\)"),
        (lambda: dd.from_pandas(TABLE.to_pandas()), r"DataFrame.*\.compute\(\)"),
        (lambda: dd.from_pandas(TABLE.to_pandas()).values, r"Array.*\.compute\(\)"),
    ],
)
def test_what_is_not_an_array_is_named_with_a_remedy(make, remedy):
    with pytest.raises(ValueError, match=f"X is .*{remedy}"):
        of.evaluate(of.OGD(), make(), Y)
    with pytest.raises(ValueError, match=f"y is .*{remedy}"):
        of.evaluate(of.OGD(), X, make())


@pytest.mark.parametrize(
    ("features", "y", "cause"),
    [
        (None, Y, "X is None"),
        ([{"a": 1.0}] * 20, Y, "row 0: it is a dict.*from_pylist"),
        (X, sparse.csr_array(Y[:, None]), "y is a sparse matrix"),
        (X, pl.Series(X), r"y claims the shape \(20,\).*\(20, 3\)"),
        (X, [1.0, [1.0, 2.0]] * 10, r"row 1: y is \[1.0, 2.0\]"),
        (X.astype("M8[ns]"), Y, "row 0: feature 0 is .*datetime64.*not a number"),
    ],
)
def test_other_misfits_are_named(features, y, cause):
    with pytest.raises(ValueError, match=cause):
        of.evaluate(of.OGD(), features, y)


class Claiming:
    """An array that claims another shape than it has."""

    def __init__(self, array, shape):
        self.array, self.shape = array, shape

    def __getitem__(self, rows):
        return self.array[rows]


@pytest.mark.parametrize("change", [lambda a: a[:15], lambda a: np.r_[a, a], lambda a: np.c_[a, a]])
def test_a_false_shape_is_refused(change):
    features, column, trained = Claiming(change(X), X.shape), Claiming(change(Y), Y.shape), of.OGD()
    of.evaluate(trained, Claiming(X, X.shape), Claiming(Y, Y.shape))
    for job in [
        lambda: of.evaluate(of.OGD(), features, Y),
        lambda: of.evaluate(of.OGD(), X, column),
        lambda: of.evaluate(of.OGD(), X, Y, sample_weight=column),
        lambda: trained.predict(features),
        lambda: of.select([of.OGD(), of.OGD(learning_rate=0.01)], features, Y),
        lambda: of.Oeuvre().update_many(Y, column),
        lambda: of.KeyedMonitor().update_many(column, Y),
    ]:
        with pytest.raises(ValueError, match="claims the shape"):
            job()


def test_pandas_indexes_that_differ_get_a_warning_at_the_users_line():
    frame, y = pd.DataFrame(X), pd.Series(Y)
    for job in [
        lambda other: of.evaluate(of.OGD(), frame, other),
        lambda other: of.evaluate(of.OGD(), X, y, sample_weight=other),
        lambda other: of.select([of.OGD(), of.OGD(learning_rate=0.01)], frame, other),
        lambda other: of.KeyedMonitor().update_many([1] * 20, y, other),
    ]:
        with pytest.warns(UserWarning, match="indexes .* differ") as caught:
            job(y[::-1])
        assert [warning.filename for warning in caught] == [__file__]
        with warnings.catch_warnings(action="error"):
            job(y.set_axis(list(range(20))))


@pytest.mark.parametrize("labels", [[0, 1, 2], ["a", 1, 2.5], [("a", 1), ("a", 2), ("b", 1)]], ids=str)
def test_columns_in_another_order_are_noticed_whatever_their_names(labels, tmp_path):
    frame, learner = pd.DataFrame(X, columns=labels), of.OGD()
    of.evaluate(learner, frame, Y)
    of.save(learner, tmp_path / "learner")
    learner = of.load(tmp_path / "learner")
    assert learner.predict(frame).tolist() == learner.predict(X).tolist()
    with pytest.raises(ValueError, match=r"X has the column .* where the learner began with"):
        learner.predict(frame.iloc[:, ::-1])
