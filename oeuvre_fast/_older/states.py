"""Bringing saved states up to date. A step stays as it was written, whatever the kernels become.

Each tuple is the `_migrations` of a class.
"""

from collections.abc import Collection, Mapping
from itertools import chain
from typing import Any

import numpy as np

from oeuvre_fast._core.component import Migration, State


def with_fields_renamed(records: np.ndarray, names: Mapping[str, str | None]) -> np.ndarray:
    """A view of these records with new names; None drops a field. "a.b" is a nested one."""

    def renamed(dtype: np.dtype, path: str) -> np.dtype:
        if dtype.subdtype:
            return np.dtype((renamed(dtype.subdtype[0], path), dtype.subdtype[1]))
        if not dtype.fields:
            return dtype
        layout = [
            (names.get(path + name, name), renamed(f[0], f"{path}{name}."), f[1]) for name, f in dtype.fields.items()
        ]
        new, formats, offsets = zip(*(field for field in layout if field[0]), strict=True)
        return np.dtype({"names": new, "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize})

    return records.view(renamed(records.dtype, ""))


def without_fields(saved: Any, names: Collection[str]) -> Any:
    """A saved state whose records have no field of these names, at any depth."""
    if isinstance(saved, dict):
        return {key: without_fields(value, names) for key, value in saved.items()}
    if isinstance(saved, list):
        return [without_fields(value, names) for value in saved]
    if not isinstance(saved, np.ndarray):
        return saved

    def paths(dtype: np.dtype, within: str) -> list[str]:
        nested = (paths(dtype[name].base, f"{within}{name}.") for name in dtype.names or ())
        return [within + name for name in dtype.names or () if name in names] + list(chain.from_iterable(nested))

    return with_fields_renamed(saved, dict.fromkeys(paths(saved.dtype, "")))


# Estimators


def without_old_tests(state: State) -> State:
    """The design effect takes the place of a test for dependence, and huge losses have a new tally."""
    return without_fields(state, {"order", "allowance"})


WATCHED_ESTIMATOR: tuple[Migration, ...] = (without_old_tests,)

# Learners

# In version 1, the fields of a kernel's `state` tell which of the built-in kernels it is.
_DESCENT = "steps", "size_sum", "scale", "bias", "norm2", "folds", "held_score"
_SOFTMAX = "steps", "size_sum", "scale", "norm2", "folds"
_PROXIMAL = "steps", "size_sum", "bias", "bias_pull", "bias_root"
_ENTROPIC = "steps", "size_sum", "bias", "shift", "mass", "fresh_mass"
_DUAL_AVERAGING = "steps", "size_sum", "factor", "threshold", "bias_descent", "bias"
_NETWORK = "steps", "rows", "waiting", "touched"
_SCALING = "rows", "y_mean", "y_squares", "y_spread"

_NEW_NAMES = {"size_sum": "squared_norms", "norm2": "squared_norm", "bias_pull": "bias_z", "bias_root": "bias_sqrt_n"}


def _learner_to_version_2(state: State) -> State:
    """Scaled weights and the scaler become parts of their own, and some fields take the literature's names."""
    if not state:
        return state
    arrays, sparse = dict(state["arrays"]), "starts" in state["held"]
    for path in [name.removesuffix("state") for name in arrays if name.rpartition(".")[2] == "state"]:
        old = arrays[f"{path}state"]
        fields, moves = old.dtype.names, {}
        if fields in (_DESCENT, _SOFTMAX, _PROXIMAL, _ENTROPIC, _DUAL_AVERAGING):
            arrays[f"{path}state"] = record = with_fields_renamed(old.copy(), _NEW_NAMES)
        if fields in (_DESCENT, _SOFTMAX):
            scale = ["scale", "squared_norm", "folds"]
            arrays[f"{path}weights.state"] = record[scale]
            arrays[f"{path}state"] = record[[name for name in record.dtype.names or () if name not in scale]]
            moves = {"vector" if fields == _DESCENT else "layer": "weights.values"}
        elif fields == _PROXIMAL:  # version 1 kept minus z
            table = arrays[f"{path}table"] = np.array(arrays[f"{path}table"])
            (table.T if sparse else table)[1] *= -1
            record["bias_z"] *= -1
        elif fields == _NETWORK:
            moves = {"size_sums": "squared_norms"}
        elif fields == _SCALING:
            first = "scaler.counts" if sparse else "scaler.means"
            moves = {"tally": first, "squares": "scaler.squares", "factor": "scaler.factors"}
        for name, new in moves.items():
            arrays[path + new] = arrays.pop(path + name)
    return state | {"arrays": arrays}


def _learner_to_version_3(state: State) -> State:
    """The target gets a scaler like that of the features, and the guards no longer keep a peak."""
    arrays = dict(state.get("arrays", {}))
    for path in [name.removesuffix("scaler.factors") for name in arrays if name.endswith("scaler.factors")]:
        old = arrays[f"{path}state"]
        arrays[f"{path}state"] = old[["rows", "y_mean", "y_spread"]]
        for name, field in {"means": "y_mean", "squares": "y_squares"}.items():
            arrays[f"{path}target.{name}"] = np.pad(old[field], (0, 7))
        if "guard" in old.dtype.names:
            arrays[f"{path}target.guards"] = old["guard"][["first"]]
            arrays[f"{path}wild_log"] = arrays.pop(f"{path}scaler.log")
        if (guards := arrays.get(f"{path}scaler.guards")) is not None:
            arrays[f"{path}scaler.guards"] = guards[["first"]]
    if "anchors" in state:
        anchors = {
            name: _learner_to_version_3({"arrays": state["anchors"][name]})["arrays"] for name in ("even", "odd")
        }
        state = state | {"anchors": state["anchors"] | anchors}
    return state and state | {"arrays": arrays}


LEARNER = (_learner_to_version_2, _learner_to_version_3)

# Monitors

_MONITOR_NAMES = {
    "test.scale": "min_rise",
    "test.goal": "critical_wealth",
    "test.opening": "deposit",
    "test.record": "outlier",
    "test.stake": "wealth",
    "test.block.jitter": "abs_change",
    "test.windows.jitter": "abs_change",
}


def _monitor_to_version_2(state: State) -> State:
    """Some fields take the literature's names. A `Monitor` saves "state", and a `KeyedMonitor` "states"."""
    name = "states" if "states" in state else "state"
    return state | {name: with_fields_renamed(state[name], _MONITOR_NAMES)}


def _monitor_to_version_3(state: State) -> State:
    return state | {"state": _with_short_windows(state["state"])}


def _with_short_windows(states: np.ndarray) -> np.ndarray:
    """Without the sums that only a stopping rule reads."""
    return with_fields_renamed(states, dict.fromkeys(f"test.windows.{name}" for name in ("high", "change", "change2")))


def _keyed_to_version_3(state: State) -> State:
    """The states are saved page by page, so that saving them takes no copy, and their windows are shorter."""
    page = 4096
    states = _with_short_windows(state["states"])
    return state | {"states": [states[start : start + page] for start in range(0, len(states), page)]}


def _keyed_to_version_4(state: State) -> State:
    """Intervals may be skewed, which takes one more column."""
    return state | {"latest": np.pad(state["latest"], [(0, 0), (0, 1)])}


MONITOR = (_monitor_to_version_2, _monitor_to_version_3, without_old_tests)
KEYED_MONITOR = (_monitor_to_version_2, _keyed_to_version_3, _keyed_to_version_4, without_old_tests)

# Stopping rules

_STOPPING_NAMES = {
    "test.surprise": "z_squared",
    "test.top": "peak",
    "test.block.jitter": "abs_change",
    "test.windows.jitter": "abs_change",
}


def _stopping_to_version_2(state: State) -> State:
    """Some fields take the literature's names."""
    return state | {"state": with_fields_renamed(state["state"], _STOPPING_NAMES)}


EARLY_STOPPING = (_stopping_to_version_2, without_old_tests)

# Selections


def _selection_to_version_2(state: State) -> State:
    """Some of the standings' fields take plainer names."""
    standings = dict(state["standings"])
    standings["state"] = with_fields_renamed(standings["state"], {"slowest": "slowest_gain", "share": "mixture"})
    standings["was_worse"] = standings.pop("strikes")
    return state | {"standings": standings}


SELECTION = (_selection_to_version_2,)
