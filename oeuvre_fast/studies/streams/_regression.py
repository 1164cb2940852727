"""`LinearRegression`: normal features, and a linear target with noise."""

from typing import Any

import numpy as np

from oeuvre_fast._core.arguments import number, whole_number
from oeuvre_fast._jit.access import load_whole, store
from oeuvre_fast._jit.across import total
from oeuvre_fast._jit.bits import child
from oeuvre_fast._jit.lanes import WIDTH, lanes, padded, sqrt
from oeuvre_fast._jit.pointers import part
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.losses import REGRESSION
from oeuvre_fast.losses._one_score import Squared
from oeuvre_fast.studies.streams._base import NO_TRUTH, Drifting, World, checked_tails, mean, require_task
from oeuvre_fast.studies.streams._random import scaled_normal, student

_REMEDY = "give the stream a population, such as population=2000, which suits any learner and metric"


class Plane(World):
    """With no population, the probes are the unit vectors, the origin, and a far point that checks the model."""

    def choose_concept(self, key: int) -> None:
        width = self.probes.shape[1]
        for side in range(2):
            scaled_normal(child(key, side), 1 / sqrt(width), part(self.concept, side * self.concept.shape[1], width))

    def draw(self, key: int, share: float, normals: np.ndarray, x: np.ndarray) -> float:
        width = len(x)
        signal = lanes(0.0)
        for k in range(0, width, WIDTH):
            row, old = load_whole(normals, k), load_whole(self.concept, k)
            store(x, k, row)
            signal += row * (old + share * (load_whole(self.concept, self.concept.shape[1] + k) - old))
        shock = student(child(key, -1), 0, self.shape)[0] if self.shape else normals[width]
        return total(signal) + self.noise * shock

    def true_loss(self, share: float, scores: np.ndarray) -> float:
        if self.population:
            return mean(scores)
        width = self.probes.shape[1]
        intercept = scores[width]
        result, far, size = self.noise**2 + intercept**2, intercept, abs(intercept)
        for j in range(width):
            slope, old = scores[j] - intercept, self.concept[0, j]
            result += (slope - old - share * (self.concept[1, j] - old)) ** 2
            far += slope * self.probes[width + 1, j]
            size += (abs(slope) + abs(intercept)) * abs(self.probes[width + 1, j])
        return NO_TRUTH if abs(far - scores[width + 1]) > 1e-9 * size else result


class LinearRegression(Drifting):
    """y = w . x + noise, with standard normal x. Each run draws its own w, of length about 1.

    The true loss of a linear model under squared loss has a closed form. For any other, give `population`.

    Args:
        features: The length of x.
        noise: The noise's standard deviation.
        tails: For heavy tails, the degrees of freedom of Student's t, above 2. The noise is normal by default.
        population: Draw this many samples at the start of a run, and then sample those with replacement.
        drift: "sudden" or "gradual": w moves towards a second one, drawn in the same way.
        drift_at: When the drift comes or starts, as a share of the run: by default 0.5 if sudden and 0 if gradual.
            A gradual drift goes on to the end.
        drift_size: How much of the way it moves, up to 1.
    """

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
    ) -> None:
        super().__init__(drift, drift_at, drift_size)
        self.features = self._width = whole_number("features", features)
        self.noise, self.tails = number("noise", noise, most=1e12), checked_tails(tails)
        self.population = None if population is None else whole_number("population", population)
        self._probe_count = self.population or self.features + 2

    def _check(self, learner: Learner) -> None:
        require_task(learner, REGRESSION)
        if not self.population and not isinstance(learner._engine.metric.kernel, Squared):
            raise ValueError(
                f"the true loss has no closed form for the metric {learner._engine.metric.name}; {_REMEDY}"
            )

    def _why_no_truth(self) -> str:
        return f"the model is not linear, so its true loss has no closed form; {_REMEDY}"

    def _build(self, steps: int, learner: Learner | None) -> Any:
        width, population = self._width, self.population or 0
        probes = np.eye(self._probe_count, width)
        probes[-1] = 100 * np.cos(np.arange(width))
        return self._connect(
            Plane,
            steps,
            population=population,
            noise=self.noise,
            shape=self.tails or 0.0,
            concept=np.zeros((2, len(padded(width)))),
            normals=width + 1,
            probes=probes,
            targets=np.empty(population),
        )
