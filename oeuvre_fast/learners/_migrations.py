"""Bringing a learner's saved state up to date. A step stays as it was written, whatever the kernels become."""

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.records import with_fields_renamed

# In version 1, the fields of a kernel's `state` tell which of the built-in kernels it is.
_DESCENT = "steps", "size_sum", "scale", "bias", "norm2", "folds", "held_score"
_SOFTMAX = "steps", "size_sum", "scale", "norm2", "folds"
_PROXIMAL = "steps", "size_sum", "bias", "bias_pull", "bias_root"
_ENTROPIC = "steps", "size_sum", "bias", "shift", "mass", "fresh_mass"
_DUAL_AVERAGING = "steps", "size_sum", "factor", "threshold", "bias_descent", "bias"
_NETWORK = "steps", "rows", "waiting", "touched"
_SCALING = "rows", "y_mean", "y_squares", "y_spread"

_NEW_NAMES = {"size_sum": "squared_norms", "norm2": "squared_norm", "bias_pull": "bias_z", "bias_root": "bias_sqrt_n"}


def _to_version_2(state: State) -> State:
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


def _to_version_3(state: State) -> State:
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
        anchors = {name: _to_version_3({"arrays": state["anchors"][name]})["arrays"] for name in ("even", "odd")}
        state = state | {"anchors": state["anchors"] | anchors}
    return state and state | {"arrays": arrays}


MIGRATIONS = (_to_version_2, _to_version_3)
