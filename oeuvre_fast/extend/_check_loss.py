"""The rules that a loss must keep."""

import numpy as np

from oeuvre_fast import losses
from oeuvre_fast._inputs.columns import UserData
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.extend._rules import require, rule
from oeuvre_fast.kernels._contracts import Differentiable, LossKernel, Score, Scores, slope
from oeuvre_fast.kernels._scoring import value

_TRIALS = 200
_NUDGE = 1e-6  # of a score, for a central difference
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-3, 1e-6  # that are allowed between that and the slope


def _value_and_slope(loss: LossKernel, score: Score, y: float) -> tuple[float, Score]:
    return value(loss, score, y), slope(loss, score, y)


def check_loss(given: losses.LossLike, y: UserData) -> None:
    with rule("A loss must compile"):
        loss = losses.as_loss(given)
    rng, several = np.random.default_rng(0), loss.task == losses.MULTICLASS
    usual = {losses.BINARY: [-1, 1], losses.MULTICLASS: range(3)}.get(loss.task, rng.normal(size=_TRIALS))
    targets = rng.choice(np.array(usual if y is None else y, float), _TRIALS)
    width = int(targets.max()) + 2 if several else 1
    if not isinstance(loss.kernel, Differentiable):
        return
    call = specialise(_value_and_slope, loss.kernel, Scores(np.zeros(width)) if several else 0.0, 0.0)

    def at(scores: np.ndarray, target: float) -> tuple[float, np.ndarray]:
        scores = scores.copy()
        found, gradient = call(loss.kernel, Scores(scores) if several else float(scores[0]), target)
        return found, scores if several else np.array([gradient])

    for scores, target in zip(rng.normal(size=(_TRIALS, width)), targets.tolist(), strict=True):
        place = f"at the score {scores.squeeze().round(3)} and the target {target:.3g}"
        with rule("A loss must be finite for any score"):
            found, gradient = at(scores, target)
            require(np.isfinite(found), f"It is {found} {place}")
        with rule("A loss's slope must be its derivative in the score"):
            nudges = _NUDGE * np.eye(width)
            differences = np.array([at(scores + h, target)[0] - at(scores - h, target)[0] for h in nudges])
            expected = differences / (2 * _NUDGE)
            close = np.allclose(gradient, expected, rtol=_RELATIVE_ERROR, atol=_ABSOLUTE_ERROR * (1 + abs(found)))
            require(close, f"It is {gradient.squeeze().round(4)}, not {expected.squeeze().round(4)}, {place}")
