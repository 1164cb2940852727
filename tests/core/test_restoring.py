"""A state that one release saved is restored, by the names of its fields, into the layout of a later release."""

import pickle
from typing import Annotated

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast._core.component import Component
from oeuvre_fast._core.records import Record, restore_arrays
from oeuvre_fast._older.states import with_fields_renamed
from oeuvre_fast.checkpoint import _encoding
from oeuvre_fast.estimators import _means
from oeuvre_fast.learners import _ogd


def record(**fields):
    """A `Record` with these fields, each a type, or a type and a default."""
    pairs = {name: field if isinstance(field, tuple) else (field,) for name, field in fields.items()}
    defaults = {name: pair[1] for name, pair in pairs.items() if pair[1:]}
    return type("Layout", (Record,), {"__annotations__": {name: pair[0] for name, pair in pairs.items()}, **defaults})


INNER = record(low=float, high=float)
FIELDS = {"steps": int, "total": float, "recent": Annotated[np.ndarray, float, 3], "range": INNER}


class Tally(Component):
    layout = record(**FIELDS)

    def __init__(self):
        self.state = self.layout.new()

    def _get_state(self):
        return {"state": self.state}

    def _set_state(self, state):
        restore_arrays(self._get_state(), state)


def values(state, total="total", low="low"):
    one = state[0]
    return one["steps"], one[total], one["recent"].tolist(), one["range"][low], one["range"]["high"]


SAVED = 7, 2.5, [1, 2, 3], -1, 4


@pytest.fixture(params=["checkpoint", "pickle"])
def keep(request, tmp_path, monkeypatch):
    """Store an object, and return a function that opens it."""
    monkeypatch.setitem(_encoding._registered, "tally", Tally)

    def keep(thing):
        if request.param == "pickle":
            data = pickle.dumps(thing)
            return lambda: pickle.loads(data)
        of.save(thing, tmp_path / "kept")
        return lambda: of.load(tmp_path / "kept")

    return keep


@pytest.fixture
def reopen(keep):
    tally = Tally()
    tally.state[0] = (*SAVED[:3], SAVED[3:])
    return keep(tally)


@pytest.fixture
def release(monkeypatch):
    """Change the class as a later release would."""

    def release(fields, *migrations):
        monkeypatch.setattr(Tally, "layout", record(**fields))
        monkeypatch.setattr(Tally, "_migrations", migrations)

    return release


def renaming(names):
    return lambda state: {"state": with_fields_renamed(state["state"], names)}


def without(name):
    return {key: kind for key, kind in FIELDS.items() if key != name}


def test_a_new_field_starts_at_its_default_or_zero(reopen, release):
    release({"scale": (float, 1.5), "seen": bool} | FIELDS | {"range": record(count=(int, 9), low=float, high=float)})
    state = reopen().state
    assert values(state) == SAVED
    assert (state["scale"][0], state["seen"][0], state["range"]["count"][0]) == (1.5, False, 9)


def test_fields_may_change_places(reopen, release):
    release(dict(reversed((FIELDS | {"range": record(high=float, low=float)}).items())))
    state = reopen().state
    assert state.dtype.names == ("range", "recent", "total", "steps")
    assert values(state) == SAVED


def test_renamed_fields_go_through_each_migration_in_turn(reopen, release):
    fields = without("total") | {"mass": float, "range": record(least=float, high=float)}
    release(fields, renaming({"total": "sum", "range.low": "least"}), renaming({"sum": "mass"}))
    assert values(reopen().state, "mass", "least") == SAVED


def test_a_migration_runs_only_on_states_from_before_it(reopen, release, keep):
    def doubling(state):
        state["state"]["total"] *= 2
        return state

    release(FIELDS, doubling)
    reopen = keep(reopen())
    assert reopen().state["total"][0] == 5
    release(FIELDS, doubling, doubling)
    assert reopen().state["total"][0] == 10


def test_a_state_from_a_later_release_is_refused(release, keep):
    release(FIELDS, renaming({}))
    reopen = keep(Tally())
    release(FIELDS)
    with pytest.raises(ValueError, match="this Tally was saved by a later release"):
        reopen()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (without("total"), "there is no place for state.total"),
        (without("total") | {"mass": float}, "there is no place for state.total"),
        (FIELDS | {"range": record(high=float)}, "there is no place for state.range.low"),
        (FIELDS | {"recent": Annotated[np.ndarray, float, 4]}, "state.recent has another shape"),
        (FIELDS | {"total": Annotated[np.ndarray, float, 2]}, "state.total has another shape"),
        (FIELDS | {"total": int}, "state.total has another type"),
        (FIELDS | {"range": float}, "state.range has another type"),
    ],
)
def test_a_saved_field_that_does_not_fit_is_named(reopen, release, fields, cause):
    release(fields)
    with pytest.raises(ValueError, match=f"the saved state does not fit these settings: {cause}$"):
        reopen()


def test_an_estimator_goes_on_after_its_fields_change(keep, monkeypatch):
    losses, estimator = np.arange(20.0), of.EMA(0.1)
    estimator.update_many(losses)
    reopen = keep(estimator)
    monkeypatch.setattr(_means, "EMAState", record(spare=(float, 3.0), mass=float, total=float, alpha=float))
    restored = reopen()
    assert restored._engine.state["spare"][0] == 3
    np.testing.assert_array_equal(restored.update_many(losses).estimate, estimator.update_many(losses).estimate)


def test_a_learner_is_restored_after_its_fields_change(keep, monkeypatch):
    X, learner = np.sin(np.arange(60.0)).reshape(20, 3), of.OGD()
    of.evaluate(learner, X, X[:, 0] + 1)
    reopen, old = keep(learner), learner._engine.model.kernel.state
    fields = {name: type(old[name][0].item()) for name in reversed(old.dtype.names)}
    monkeypatch.setattr(_ogd, "DescentState", record(spare=(float, 3.0), **fields))
    new = reopen()._engine.model.kernel.state
    assert old["bias"][0] != 0
    assert {name: new[name][0] for name in new.dtype.names} == {"spare": 3} | {name: old[name][0] for name in fields}
