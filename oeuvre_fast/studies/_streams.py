"""What streams share, and the simulated ones. Each class is beside the distribution that draws its rows."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from oeuvre_fast._core.component import Component
from oeuvre_fast._core.settings import number, whole_number
from oeuvre_fast._inputs.columns import UserColumn
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, child, lanes, load, load_whole, padded, sqrt, store, total, uniform
from oeuvre_fast._jit.pointers import part
from oeuvre_fast.learners._base import LearnerEngine
from oeuvre_fast.losses import BINARY, MULTICLASS, NO_TARGET, REGRESSION
from oeuvre_fast.losses._kernels import Squared
from oeuvre_fast.studies._sampling import (
    NO_TRUTH,
    Distribution,
    RunState,
    Sampler,
    beta,
    built_in_sampler,
    draw_rows,
    mean,
    pick,
    scaled_normal,
    student,
)

_IN_WORDS = {
    REGRESSION: "regression targets",
    BINARY: "two classes",
    MULTICLASS: "several classes",
    NO_TARGET: "experts' losses",
}


class AnyStream(Component):
    """A source of samples on which any model's expected loss can be worked out: a built-in one, or a user's."""

    _probe_shape: tuple[int, int]  # of its probes
    _has_target = True
    _class_count = 0  # if its targets are labels from 0
    _why_no_truth: ClassVar[str] = "its true loss is -inf"  # for the error, should its kernel give `NO_TRUTH`

    def sample(self, steps: int, *, seed: int = 0, batch_size: int = 1) -> tuple[np.ndarray, np.ndarray | None]:
        """X and y as a study's run with this seed, number of steps and batch size sees them. Experts have no y."""
        steps, batch = whole_number("steps", steps), whole_number("batch_size", batch_size)
        X, y = np.empty((steps * batch, self._probe_shape[1])), np.empty(steps * batch)
        args = self._sampler(steps, None), checked_seed(seed), 0, batch, X.reshape(-1), y
        specialise(draw_rows, *args)(*args)
        return X, self._decode(y)

    def _changes(self, steps: int) -> Sequence[int]:
        """The steps of such a run at which its rows begin to change. A user's stream may give `first_change`."""
        step = getattr(self, "first_change", None)
        return [] if step is None or whole_number("first_change", step) > steps else [step]

    def _check(self, learner: LearnerEngine) -> None:
        """Raise ValueError if this new learner does not suit the stream."""
        of_classes = [BINARY, MULTICLASS] if self._class_count == 2 else [MULTICLASS]
        tasks = of_classes if self._class_count else [REGRESSION if self._has_target else NO_TARGET]
        if (task := learner.traits.task) not in tasks:
            raise ValueError(f"the stream gives {_IN_WORDS[tasks[0]]}, and the learner takes {_IN_WORDS[task]}")
        class_codes(learner, np.arange(self._class_count))

    def _sampler(self, steps: int, learner: LearnerEngine | None) -> Sampler:
        """For runs of this length, with targets as this new learner takes them."""
        raise NotImplementedError

    def _decode(self, y: np.ndarray) -> np.ndarray | None:
        """The user's targets, from those of a sampler that was made with no learner."""
        return y.astype(np.int64) if self._class_count else y if self._has_target else None


def checked_seed(seed: int) -> int:
    if whole_number("a seed", seed, least=0) >= 2**32:
        raise ValueError(f"a seed must be below 2**32; got {seed}")
    return int(seed)


def class_codes(learner: LearnerEngine | None, labels: np.ndarray) -> np.ndarray:
    """What the learner's kernel takes for each label, which the learner then knows. With no learner, its position."""
    if learner is None or not len(labels):
        return np.arange(len(labels), dtype=np.float64)
    learner.settle_classes(UserColumn("y", labels))
    codes, error = learner.encode(labels, 0)
    if error:
        raise ValueError(error.cause)
    return np.array(codes, dtype=np.float64)


class Drifting(AnyStream):
    """A built-in stream, which may move from one concept towards a second, and whose rows may be correlated."""

    def __init__(
        self,
        drift: str | None,
        drift_at: float | None,
        drift_size: float,
        drift_every: float | None,
        correlation: float,
    ) -> None:
        if drift not in (None, "sudden", "gradual", "recurring"):
            raise ValueError(f'drift must be "sudden", "gradual" or "recurring", or left out; got {drift!r}')
        self.drift = drift
        self.drift_at = None if drift_at is None else number("drift_at", drift_at, most=1)
        self.drift_size = number("drift_size", drift_size, most=1)
        self.drift_every = None if drift_every is None else number("drift_every", drift_every, above=0, most=1)
        self.correlation = number("correlation", correlation, most=1)
        if drift is None and (drift_at is not None or drift_size != 1):
            raise ValueError('drift_at and drift_size need drift="sudden", "gradual" or "recurring"')
        if drift != "recurring" and drift_every is not None:
            raise ValueError('drift_every needs drift="recurring"')
        if self.correlation == 1:
            raise ValueError("correlation must be below 1, or every row would be the first")

    def _distribution(self, steps: int, probes: np.ndarray) -> Distribution:
        """With these probes, and this stream's drift over a run of this length."""
        every = max(1, round(steps * (self.drift_every or 0.25))) if self.drift == "recurring" else 0
        usual_start = every or (0 if self.drift == "gradual" else round(steps / 2))
        start = float(usual_start if self.drift_at is None else round(steps * self.drift_at))
        return Distribution(
            RunState.new(),
            probes,
            drift_from=start,
            drift_steps=max(1.0, steps - start) if self.drift == "gradual" else 1.0,
            drift_size=self.drift_size if self.drift else 0.0,
            drift_every=every,
            correlation=self.correlation,
        )

    def _changes(self, steps: int) -> Sequence[int]:
        source = self._distribution(steps, np.empty((0, 0)))
        return range(int(source.drift_from) + 1, steps + 1, source.drift_every or steps) if source.drift_size else []


def _checked_tails(tails: float | None) -> float | None:
    return None if tails is None else number("tails (the degrees of freedom of Student's t)", tails, above=2, most=1e6)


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
        self.features = whole_number("features", features)
        self.noise, self.tails = number("noise", noise, most=1e12), _checked_tails(tails)
        self.population = None if population is None else whole_number("population", population)
        self._probe_shape = self.population or self.features + 2, self.features

    def _check(self, learner: LearnerEngine) -> None:
        super()._check(learner)
        if not self.population and not isinstance(learner.traits.metric.kernel, Squared):
            raise ValueError(f"the true loss has no closed form for the metric {learner.traits.metric.name}; {_REMEDY}")

    def _sampler(self, steps: int, learner: LearnerEngine | None) -> Sampler:
        probes, population = np.eye(*self._probe_shape), self.population or 0
        probes[-1] = _FAR * np.cos(np.arange(self.features))
        source = self._distribution(steps, probes)._replace(
            targets=np.empty(population),
            concept=np.zeros((2, len(padded(self.features)))),
            population=population,
            scale=self.noise,
            shape_parameter=self.tails or 0.0,
        )
        return built_in_sampler(NoisyLinear, source, normals_per_row=self.features + 1)  # the last is the noise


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

    _has_target = False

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
        self.count = whole_number("count", count)
        self.losses, self.concentration = losses, number("concentration", concentration, least=1e-6, most=1e6)
        self._probe_shape = 1, self.count

    def _sampler(self, steps: int, learner: LearnerEngine | None) -> Sampler:
        source = self._distribution(steps, np.empty(self._probe_shape))._replace(
            concept=np.empty((2, len(padded(self.count)))),
            shape_parameter=self.concentration if self.losses == "beta" else 0.0,
        )
        return built_in_sampler(ExpertLosses, source, normals_per_row=0)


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
        self.features = whole_number("features", features)
        self.classes, self.clusters = whole_number("classes", classes, least=2), whole_number("clusters", clusters)
        self.separation, self.tails = number("separation", separation, most=1e12), _checked_tails(tails)
        self.population = whole_number("population", population)
        self._probe_shape, self._class_count = (self.population, self.features), self.classes

    def _sampler(self, steps: int, learner: LearnerEngine | None) -> Sampler:
        codes = np.tile(class_codes(learner, np.arange(self.classes)), self.clusters)
        source = self._distribution(steps, np.empty(self._probe_shape))._replace(
            targets=np.empty(self.population),
            concept=np.empty((2, len(codes) * self.features)),
            codes=codes,
            population=self.population,
            scale=self.separation,
            shape_parameter=self.tails or 0.0,
        )
        return built_in_sampler(ClusterMixture, source, normals_per_row=0 if self.tails else self.features)
