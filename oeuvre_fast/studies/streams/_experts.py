"""`Experts`: prediction with expert advice."""

import numpy as np

from oeuvre_fast._core.arguments import number, whole_number
from oeuvre_fast._jit.access import load, store
from oeuvre_fast._jit.bits import child, uniform
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, padded
from oeuvre_fast._jit.pointers import part
from oeuvre_fast.learners._engine import LearnerEngine
from oeuvre_fast.losses import NO_TARGET
from oeuvre_fast.studies.streams._contracts import StreamKernel
from oeuvre_fast.studies.streams._drifting import Drifting
from oeuvre_fast.studies.streams._kernel import Distribution
from oeuvre_fast.studies.streams._random import beta
from oeuvre_fast.studies.streams._tasks import require_task

_LEAST_MEAN, _RANGE_OF_MEANS = 0.1, 0.8


@inline
def _means(experts: Distribution, drifted: float, k: int) -> Lanes:
    old = load(experts.concept, k)
    return old + drifted * (load(experts.concept, experts.concept.shape[1] + k) - old)


class ExpertLosses(Distribution):
    """The one probe holds the experts' mean losses, since the loss of a mixture of experts is linear in theirs."""

    def choose_concept(self, key: int) -> None:
        for k in range(0, self.concept.size, WIDTH):
            store(self.concept, k, _LEAST_MEAN + _RANGE_OF_MEANS * uniform(key, k // WIDTH))

    def draw(self, key: int, drifted: float, normals: np.ndarray, x: np.ndarray) -> float:
        for k in range(0, len(x), WIDTH):
            means = _means(self, drifted, k)
            if self.shape_parameter:
                store(x, k, beta(child(key, k), self.shape_parameter * means, self.shape_parameter * (1.0 - means)))
            else:
                store(x, k, uniform(key, k // WIDTH) < means)
        return 0.0

    def move_probes(self, drifted: float) -> None:
        for k in range(0, self.probes.size, WIDTH):
            store(part(self.probes, 0, self.probes.size), k, _means(self, drifted, k))

    def true_loss(self, drifted: float, scores: np.ndarray) -> float:
        return scores[0]


class Experts(Drifting):
    """Each row holds the experts' losses, from 0 to 1, for `Hedge`. Each run draws their means from 0.1 to 0.9.

    Args:
        count: How many experts there are.
        losses: "beta" or "bernoulli".
        concentration: a + b of the Beta distribution. The lower it is, the more the losses spread.

    Under `drift`, the means move towards a second set. See `LinearRegression` for that, and `correlation`.
    """

    _probe_count = 1

    def __init__(
        self,
        *,
        count: int = 10,
        losses: str = "beta",
        concentration: float = 4.0,
        drift: str | None = None,
        drift_at: float | None = None,
        drift_size: float = 1.0,
        drift_every: float | None = None,
        correlation: float = 0.0,
    ) -> None:
        super().__init__(drift, drift_at, drift_size, drift_every, correlation)
        if losses not in ("beta", "bernoulli"):
            raise ValueError(f'losses must be "beta" or "bernoulli"; got {losses!r}')
        self.count = self._width = whole_number("count", count)
        self.losses, self.concentration = losses, number("concentration", concentration, least=1e-6, most=1e6)

    def _check(self, learner: LearnerEngine) -> None:
        require_task(learner, NO_TARGET)

    def _decode(self, y: np.ndarray) -> None:
        return None

    def _build(self, steps: int, learner: LearnerEngine | None) -> StreamKernel:
        return self._kernel(
            ExpertLosses,
            steps,
            shape_parameter=self.concentration if self.losses == "beta" else 0.0,
            concept=np.empty((2, len(padded(self.count)))),
            probes=np.empty((1, self.count)),
        )
