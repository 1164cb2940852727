import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest

import oeuvre_fast as of
from oeuvre_fast.estimators._keyed import PAGE


def stream(rows=40_000, count=20):
    """Keys 3 and 7 get worse half way."""
    rng = np.random.default_rng(0)
    keys = rng.integers(count, size=rows)
    current = rng.normal(size=rows) ** 2 * np.where(np.isin(keys, [3, 7]) & (np.arange(rows) > rows / 2), 4, 1)
    return keys, current, current * (1 + 0.01 * rng.normal(size=rows))


@pytest.mark.parametrize("settings", [{}, {"limit": 1.5, "warmup": 10}], ids=str)
def test_each_key_equals_a_monitor_of_its_own(settings):
    keys, a, p = stream()
    heard = []
    keyed = of.KeyedMonitor(callback=heard.append, **settings)
    assert keyed.update_many(keys, a, p) == keyed.alerts == heard
    assert sorted(alert.key for alert in heard) == [3, 7]
    assert keyed.keys == list(dict.fromkeys(keys.tolist()))
    lower, upper = keyed.interval(0.9)
    for i, key in enumerate(keyed.keys):
        alone = of.Monitor(**settings)
        alone.update_many(a[keys == key], p[keys == key])
        assert [x._replace(key=None) for x in heard if x.key == key] == alone.alerts
        assert (keyed.steps[i], keyed.estimate[i], keyed.alerting[i]) == (alone.steps, alone.estimate, alone.alerting)
        assert (lower[i], upper[i]) == alone.interval(0.9)


def test_cutting_and_pickling_change_nothing():
    keys, a, p = stream()
    whole, cut = of.KeyedMonitor(), of.KeyedMonitor()
    whole.update_many(keys, a, p)
    for start, stop in pairwise([0, 0, 1, 2, 9, 20_100, 20_101, 30_000, len(a)]):
        if stop == start + 1:
            cut.update(keys[start], a[start], p[start])
        else:
            cut.update_many(keys[start:stop], a[start:stop], p[start:stop])
        cut = pickle.loads(pickle.dumps(cut))
    assert (cut.alerts, cut.keys, cut.estimate.tolist()) == (whole.alerts, whole.keys, whole.estimate.tolist())


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pd.Categorical, pl.Series])
@pytest.mark.parametrize("names", [["a", "b"], [5, 2**62 + 1], [1.0, 2.0]], ids=str)
def test_keys_come_in_any_container(wrap, names):
    keyed = of.KeyedMonitor(limit=0.5)
    (alert,) = keyed.update_many(wrap(names * 200), [0.2, 0.9] * 200)
    assert keyed.keys == names and alert.key == names[1] and type(alert.key) in (str, int)
    assert repr(alert.key) in str(alert)


def test_a_number_and_its_text_are_two_keys():
    keyed = of.KeyedMonitor()
    keyed.update_many([1, "1", np.int8(1), np.str_("1")], [1, 2, 1, 2])
    assert (keyed.keys, keyed.steps.tolist()) == ([1, "1"], [2, 2])


@pytest.mark.parametrize("wrap", [list, lambda keys: pd.Series(keys, dtype=object)])
def test_keys_are_those_of_a_scorecard(wrap):
    keys = wrap(["a", None, np.nan, 0.5, ("x",), 2.0, 2, pd.NA])
    keyed, card = of.KeyedMonitor(), of.Scorecard(["mae"])
    keyed.update_many(keys, np.ones(8))
    card.update_many(np.ones(8), np.ones(8), by=keys)
    assert keyed.keys == card.segments == ["a", "(missing)", "0.5", "('x',)", 2]
    assert keyed.steps.tolist() == [1, 3, 1, 1, 2]


def test_growing_and_saving_take_no_second_copy(tmp_path):
    keyed, count = of.KeyedMonitor(), 8 * PAGE
    keyed.update_many(np.arange(PAGE), np.ones(PAGE))  # the first page alone grows by copying
    tracemalloc.start()
    try:
        for keys in np.arange(count).reshape(32, -1):
            keyed.update_many(keys, np.ones(len(keys)))
        of.save(keyed, tmp_path / "keyed")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak / count < 4000


@pytest.mark.parametrize("count", [0, PAGE - 1, PAGE, PAGE + 1, 2 * PAGE + 5])
@pytest.mark.parametrize("in_one_array", [False, True], ids=["in pages", "as version 2 saved it"])
def test_any_number_of_keys_is_restored_and_goes_on(count, in_one_array):
    keys, a, _ = stream(20_000, 3 * PAGE)
    whole = of.KeyedMonitor()
    whole.update_many(np.arange(count), a[:count])
    saved = whole.__getstate__()
    if in_one_array:
        saved["state"] |= {"version": 2, "states": np.concatenate([whole._engine.state[:0], *saved["state"]["states"]])}
        saved["state"]["latest"] = saved["state"]["latest"][:, :2]
    restored = of.KeyedMonitor.__new__(of.KeyedMonitor)
    restored.__setstate__(saved)
    for keyed in whole, restored:
        keyed.update_many(keys, a)
    assert (restored.keys, restored.estimate.tolist()) == (whole.keys, whole.estimate.tolist())
    np.testing.assert_array_equal(restored.steps, np.bincount(np.r_[:count, keys])[restored.keys])


def test_thousands_of_keys():
    keys, a, _ = stream(400_000, 2000)
    keyed = of.KeyedMonitor(limit=1.2, alpha=0.05 / 2000)
    keyed.update_many(keys, np.where(keys == 1234, 20 * a, a))
    assert [alert.key for alert in keyed.alerts if alert.key not in (3, 7)] == [1234]
    np.testing.assert_array_equal(keyed.steps, np.bincount(keys)[keyed.keys])


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("current", np.nan, "current is NaN"),
        ("previous", "high", "previous is 'high'"),
    ],
)
def test_a_bad_row_is_refused_and_those_before_it_are_kept(column, value, cause):
    rows = {"keys": ["a", "b", "a", "c", "d"], "current": [1.0] * 5, "previous": [1.0] * 5}
    rows[column][3] = value
    keyed = of.KeyedMonitor()
    with pytest.raises(ValueError, match=f"row 3: {cause}"):
        keyed.update_many(**rows)
    assert (keyed.keys, keyed.steps.tolist()) == (["a", "b"], [2, 1])


def test_columns_of_unequal_length_are_refused():
    keyed = of.KeyedMonitor()
    with pytest.raises(ValueError, match="current has 1 rows where 2 were expected"):
        keyed.update_many([1, 2], [0.5])
    assert keyed.keys == [] and len(keyed.estimate) == len(keyed.interval()[0]) == 0
