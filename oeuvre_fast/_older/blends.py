"""Saved comparisons and proportions from before the blend served them.

Each is read as it was then, and becomes a blend that shows the same and goes on from there.
The records here have only the fields that this sets: a restored record starts the others as a new one would.
"""

from statistics import NormalDist

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.limits import LARGEST, UNBOUNDED
from oeuvre_fast._older.states import without_fields, without_old_tests

WIDTH, NOBODY = 8, -1
_GAP_VARIANCE = 10  # its row in a comparison's table
_STEPS, _WEIGHT, _ESTIMATE, _VARIANCE = 0, 1, 4, 5  # places in a ledger
_SCARCITIES, _WEIGHTS = slice(16, 24), slice(40, 48)  # of the filters


def _floats(names: str) -> list[tuple[str, type]]:
    return [(name, float) for name in names.split()]


_STATE = [
    *_floats("steps block_start block_end limit centre last_current variance scarcity gain last_b2 recent floor"),
    ("noise", _floats("b2 jump jumps rate x_cap")),
    ("filters", float, 48),
]
_BLEND = np.dtype([("state", _STATE), ("ledger", float, 12), ("skips", _floats("steps"))])


def _scorecard_to_version_2(state: State) -> State:
    tallies = {
        name: {"blends": _of_proportions(tables["proportions"])} if "proportions" in tables else tables
        for name, tables in state["tallies"].items()
    }
    return state | {"tallies": without_old_tests(tallies)}


def _scorecard_to_version_3(state: State) -> State:
    """It kept no totals."""
    return state | {"uncounted": state["rows"]}


def _of_proportions(old: np.ndarray) -> np.ndarray:
    mixture = old["mixture"] / np.maximum(old["mixture"].sum(axis=1, keepdims=True), 1 / LARGEST)
    estimate, scarcity = (mixture * old["means"]).sum(axis=1).clip(0, 1), 1.5 * (mixture * old["noises"]).sum(axis=1)
    apart = ((mixture + np.array([0, 0, 0, 1, 0.1, 0, 0, 0])) * (old["means"] - estimate[:, None]) ** 2).sum(axis=1)
    b2 = estimate * (1 - estimate)
    return _blends(old["steps"], old["mass"], estimate, scarcity * b2 + apart, b2, scarcity)


def _comparison_to_version_2(state: State) -> State:
    s, evidence = state["current"]["state"], state["evidence"]
    gap, variance, b2, scarcity = map(np.atleast_1d, _gap_of(s[0], state["current"]["memory"][0], evidence[0]))
    weight = np.sqrt(evidence["mass"][0] / max(1, evidence["rows"][0])) or 1.0
    blend = _blends(evidence["rows"], weight * evidence["rows"], gap, variance, b2, scarcity)
    blend["skips"]["steps"], blend["ledger"][:, _STEPS] = s["steps"] - evidence["rows"], s["steps"]

    evidence = without_fields(evidence, {"mass", "gaps"})
    new = np.zeros(1, [("blend", _BLEND["state"]), ("evidence", evidence.dtype)])
    new["blend"], new["evidence"] = blend["state"], evidence
    new["blend"]["floor"], kept = -LARGEST, new["evidence"]
    for name, power in {"sum": 1, "fading_sum": 1, "squares": 2, "fading_squares": 2, "cubes": 3}.items():
        kept[name] /= weight**power
    for name in "span", "last_span":
        kept[name]["squares"] /= weight**2
    if (gap if kept["winner"][0] == 0 else -gap) > -NormalDist().inv_cdf(kept["alpha"][0] / 2) * np.sqrt(variance):
        kept["winner"] = NOBODY
    arrays = {"state": new, "memory": np.empty(0), "ledger": blend["ledger"][0], "skips": blend["skips"]}
    return arrays | {"known_range": UNBOUNDED}


def _gap_of(s: np.void, table: np.ndarray, evidence: np.void) -> tuple[float, float, float, float]:
    """The gap and its variance, and then one row's variance and the share of that which the gap has."""
    if not s["mass"].any():
        return np.nan, np.inf, 0.0, 1.0
    untied, mass, gaps, squares = np.add(evidence["span"].tolist(), evidence["last_span"].tolist())
    if untied < 10:
        mass, gaps, squares = evidence["mass"], 0.0, evidence["squares"]
    b2, averages = (
        max(table[_GAP_VARIANCE, :2].max(), squares / mass - (gaps / mass) ** 2 if mass else 0),
        table[:WIDTH, 0],
    )
    half = 4 * np.sqrt(b2 * s["variance"])
    stale = np.flatnonzero(np.triu(np.abs(averages[:, None] - averages) > half[:, None] + half).any(axis=1))
    used = np.maximum(np.arange(WIDTH), min(stale[-1] + 2, WIDTH - 1) if len(stale) else 0)
    gap, scarcity = s["mixture"] @ averages[used], s["mixture"] @ s["variance"][used]
    variance = 1.5 * b2 * scarcity + 2 * s["mixture"] @ (averages[used] - gap) ** 2
    variance += (s["mixture"] @ (averages - averages[used]) / 4) ** 2
    return gap, variance if b2 and s["steps"] >= 30 else np.inf, b2, scarcity


def _blends(
    steps: np.ndarray,
    mass: np.ndarray,
    estimate: np.ndarray,
    variance: np.ndarray,
    b2: np.ndarray,
    scarcity: np.ndarray,
) -> np.ndarray:
    """Blends whose filters all hold this belief, at the start of a block of one step."""
    blends = np.zeros(len(steps), _BLEND)
    s, noise, ledger, begun = blends["state"], blends["state"]["noise"], blends["ledger"], steps > 0
    s["steps"], s["block_start"], s["block_end"], s["limit"] = steps, steps, steps + 1, np.inf
    s["centre"] = s["last_current"] = np.where(begun, estimate, 0)
    s["variance"], s["scarcity"], s["gain"] = variance, scarcity, scarcity / (1 + scarcity)
    s["last_b2"] = s["recent"] = noise["b2"] = noise["jump"] = b2
    noise["jumps"], noise["rate"], noise["x_cap"] = steps * (b2 > 0), 1 / np.maximum(steps, 1), np.inf
    s["filters"][:, _SCARCITIES], s["filters"][:, _WEIGHTS] = scarcity[:, None], 1 / WIDTH
    ledger[:, _STEPS], ledger[:, _WEIGHT] = steps, mass
    ledger[:, _ESTIMATE], ledger[:, _VARIANCE] = estimate, variance
    return blends


SCORECARD, COMPARISON = (_scorecard_to_version_2, _scorecard_to_version_3), (_comparison_to_version_2,)
