"""`Classification`: classes made of overlapping clusters."""

import numpy as np

from oeuvre_fast._core.arguments import number, whole_number
from oeuvre_fast._jit.access import load, store
from oeuvre_fast._jit.bits import child
from oeuvre_fast._jit.lanes import WIDTH, sqrt
from oeuvre_fast._jit.pointers import part
from oeuvre_fast.learners._engine import LearnerEngine
from oeuvre_fast.studies.streams._contracts import StreamKernel
from oeuvre_fast.studies.streams._drifting import Drifting, checked_tails
from oeuvre_fast.studies.streams._kernel import Distribution
from oeuvre_fast.studies.streams._random import pick, scaled_normal, student
from oeuvre_fast.studies.streams._tasks import class_codes, require_classes


class ClusterMixture(Distribution):
    """`codes` has each cluster's class, and `scale` is the root-mean-square distance between two centres."""

    def choose_concept(self, key: int) -> None:
        scaled_normal(key, self.scale / sqrt(2 * self.probes.shape[1]), part(self.concept, 0, self.concept.size))

    def draw(self, key: int, drifted: float, normals: np.ndarray, x: np.ndarray) -> float:
        width, cluster = len(x), pick(child(key, -1), len(self.codes))
        for k in range(0, width, WIDTH):
            old = load(self.concept, cluster * width + k)
            new = load(self.concept, self.concept.shape[1] + cluster * width + k)
            offset = student(key, k // WIDTH, self.shape_parameter) if self.shape_parameter else load(normals, k)
            store(x, k, old + drifted * (new - old) + offset)
        return self.codes[cluster]


class Classification(Drifting):
    """Equally likely classes, labelled from 0, each made of clusters of variance 1 about random centres.

    Each run draws a population, and samples it with replacement. The mean loss over the population is then the
    exact true loss, for any learner and metric.

    Args:
        features: The length of x.
        classes: How many classes there are.
        clusters: How many clusters each class has. With more than one, no linear model is best.
        separation: The root-mean-square distance between two centres.
        tails: For heavy-tailed features, the degrees of freedom of Student's t, above 2.
        population: How many samples a run draws at its start.

    Under `drift`, the centres move towards a second set. See `LinearRegression` for that, and `correlation`.
    """

    def __init__(
        self,
        *,
        features: int = 10,
        classes: int = 2,
        clusters: int = 1,
        separation: float = 3.0,
        tails: float | None = None,
        population: int = 2000,
        drift: str | None = None,
        drift_at: float | None = None,
        drift_size: float = 1.0,
        drift_every: float | None = None,
        correlation: float = 0.0,
    ) -> None:
        super().__init__(drift, drift_at, drift_size, drift_every, correlation)
        self.features = self._width = whole_number("features", features)
        self.classes, self.clusters = whole_number("classes", classes, least=2), whole_number("clusters", clusters)
        self.separation, self.tails = number("separation", separation, most=1e12), checked_tails(tails)
        self.population = self._probe_count = whole_number("population", population)

    def _check(self, learner: LearnerEngine) -> None:
        require_classes(learner, self.classes)

    def _decode(self, y: np.ndarray) -> np.ndarray:
        return y.astype(np.int64)

    def _build(self, steps: int, learner: LearnerEngine | None) -> StreamKernel:
        codes = np.tile(class_codes(learner, np.arange(self.classes)), self.clusters)
        normals_per_row = 0 if self.tails else self._width
        return self._kernel(
            ClusterMixture,
            steps,
            normals_per_row,
            population=self.population,
            scale=self.separation,
            shape_parameter=self.tails or 0.0,
            concept=np.empty((2, len(codes) * self._width)),
            codes=codes,
            probes=np.empty((self.population, self._width)),
            targets=np.empty(self.population),
        )
