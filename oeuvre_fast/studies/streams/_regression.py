"""`LinearRegression`: normal features, and a linear target with noise."""

import numpy as np

from oeuvre_fast._core.arguments import number, whole_number
from oeuvre_fast._jit.access import load_whole, store
from oeuvre_fast._jit.across import total
from oeuvre_fast._jit.bits import child
from oeuvre_fast._jit.lanes import WIDTH, lanes, padded, sqrt
from oeuvre_fast._jit.pointers import part
from oeuvre_fast.learners._engine import LearnerEngine
from oeuvre_fast.losses import REGRESSION
from oeuvre_fast.losses._one_score import Squared
from oeuvre_fast.studies.streams._contracts import NO_TRUTH, StreamKernel, mean
from oeuvre_fast.studies.streams._drifting import Drifting, checked_tails
from oeuvre_fast.studies.streams._kernel import Distribution
from oeuvre_fast.studies.streams._random import scaled_normal, student
from oeuvre_fast.studies.streams._tasks import require_task

_REMEDY = "give the stream a population, such as population=2000, which suits any learner and metric"
_FAR = 100  # standard deviations: the reach of the probe that checks that a model is linear
_ROUNDING = 1e-9  # the relative error that the check puts down to rounding


class NoisyLinear(Distribution):
    """With no population, the probes are the unit vectors, the origin, and a far point that checks the model."""

    def choose_concept(self, key: int) -> None:
        width = self.probes.shape[1]
        for side in range(2):
            scaled_normal(child(key, side), 1 / sqrt(width), part(self.concept, side * self.concept.shape[1], width))

    def draw(self, key: int, drifted: float, normals: np.ndarray, x: np.ndarray) -> float:
        width = len(x)
        signal = lanes(0.0)
        for k in range(0, width, WIDTH):
            row, old = load_whole(normals, k), load_whole(self.concept, k)
            store(x, k, row)
            signal += row * (old + drifted * (load_whole(self.concept, self.concept.shape[1] + k) - old))
        noise = student(child(key, -1), 0, self.shape_parameter)[0] if self.shape_parameter else normals[width]
        return total(signal) + self.scale * noise

    def true_loss(self, drifted: float, scores: np.ndarray) -> float:
        if self.population:
            return mean(scores)
        width = self.probes.shape[1]
        intercept = scores[width]
        # With standard normal x, the loss is noise^2 + intercept^2 + |model's weights - true weights|^2.
        loss, if_linear, magnitude = self.scale**2 + intercept**2, intercept, abs(intercept)
        for j in range(width):
            weight, old = scores[j] - intercept, self.concept[0, j]
            loss += (weight - old - drifted * (self.concept[1, j] - old)) ** 2
            if_linear += weight * self.probes[width + 1, j]
            magnitude += (abs(weight) + abs(intercept)) * abs(self.probes[width + 1, j])
        return NO_TRUTH if abs(if_linear - scores[width + 1]) > _ROUNDING * magnitude else loss


class LinearRegression(Drifting):
    """y = w . x + noise, with standard normal x. Each run draws its own w, of length about 1.

    The true loss of a linear model under squared loss has a closed form. For any other, give `population`.

    Args:
        features: The length of x.
        noise: The noise's standard deviation.
        tails: For heavy tails, the degrees of freedom of Student's t, above 2. The noise is normal by default.
        population: Draw this many samples at the start of a run, and then sample those with replacement.
        drift: "sudden" or "gradual": w moves towards a second one, drawn in the same way. "recurring": it switches
            to the second and back, again and again.
        drift_at: When the drift comes or starts, as a share of the run: by default 0.5 if sudden, 0 if gradual, and
            `drift_every` if recurring. A gradual drift goes on to the end.
        drift_size: How much of the way it moves, up to 1.
        drift_every: The share of the run between two switches of a recurring drift: by default 0.25.
        correlation: That of each row with the one before, from 0 to below 1. Each row alone keeps its distribution, and
            the true loss is still that on a fresh, independent row.
    """

    _why_no_truth = f"the model is not linear, so its true loss has no closed form; {_REMEDY}"

    def __init__(
        self,
        *,
        features: int = 10,
        noise: float = 0.5,
        tails: float | None = None,
        population: int | None = None,
        drift: str | None = None,
        drift_at: float | None = None,
        drift_size: float = 1.0,
        drift_every: float | None = None,
        correlation: float = 0.0,
    ) -> None:
        super().__init__(drift, drift_at, drift_size, drift_every, correlation)
        self.features = self._width = whole_number("features", features)
        self.noise, self.tails = number("noise", noise, most=1e12), checked_tails(tails)
        self.population = None if population is None else whole_number("population", population)
        self._probe_count = self.population or self.features + 2

    def _check(self, learner: LearnerEngine) -> None:
        require_task(learner, REGRESSION)
        if not self.population and not isinstance(learner.metric.kernel, Squared):
            raise ValueError(f"the true loss has no closed form for the metric {learner.metric.name}; {_REMEDY}")

    def _build(self, steps: int, learner: LearnerEngine | None) -> StreamKernel:
        width, population = self._width, self.population or 0
        probes = np.eye(self._probe_count, width)
        probes[-1] = _FAR * np.cos(np.arange(width))
        normals_per_row = width + 1  # the last is the noise
        return self._kernel(
            NoisyLinear,
            steps,
            normals_per_row,
            population=population,
            scale=self.noise,
            shape_parameter=self.tails or 0.0,
            concept=np.zeros((2, len(padded(width)))),
            probes=probes,
            targets=np.empty(population),
        )
