"""The streams that the constants are fitted on. Their settings are random, and none is a case of the reports."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import known_truth

Random = np.random.Generator


class Case(NamedTuple):
    family: str
    simulate: Callable[..., known_truth.Runs]  # of the number of runs, the steps and a seed
    steps: int
    drifts: bool = False
    scored_from: float = 0.0  # the share of the run before which its interval is not judged


def _between(rng: Random, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _regression(
    rng: Random, steps: int, power: float | None = None, **fixed: object
) -> Callable[..., known_truth.Runs]:
    """The step size is drawn by how far the model gets within the run, up to the most that is stable."""
    width, power = round(_between(rng, 3, 120)), rng.choice([0, 0.5, 0.5, 0.5, 0.7]) if power is None else power
    rate = min(_between(rng, 2, 30) * (1 - power) / steps ** (1 - power), (1.2 if power else 0.15) / (width + 2))
    drawn = {"noise": _between(rng, 0.1, 1), "spectrum": rng.choice([0, 0, 1]), "averaged": rng.random() < 0.12}
    return partial(known_truth.regression, width=width, rate=rate, power=power, **drawn | fixed)


def _table(rng: Random, errors: bool, rare: bool) -> Callable[..., known_truth.Runs]:
    """Skewed and correlated features, with labels from a noisy teacher that is not quite linear."""
    width, share = round(_between(rng, 6, 50)), _between(rng, 0.015, 0.1) if rare else rng.uniform(0.15, 0.5)
    hidden = rng.normal(size=(2000, width)) @ (rng.normal(size=(width, width)) / np.arange(1, width + 1) ** 0.6).T
    hidden /= hidden.std(0)
    X = np.where(rng.random(width) < 0.4, np.exp(0.7 * hidden), hidden)
    X = ((X - X.mean(0)) / X.std(0)).clip(-6, 6)
    score = hidden @ rng.normal(size=width)
    score = score / score.std() + (_between(rng, 0.05, 0.7) if rare else _between(rng, 0.2, 1.5)) * rng.normal(
        size=2000
    )
    power = rng.choice([0, 0.5, 0.5, 0.5, 0.5])
    return partial(
        known_truth.on_table,
        X=X,
        is_positive=score > np.quantile(score, 1 - share),
        rate=_between(rng, 0.06, 0.6) if power else _between(rng, 0.003, 0.02),
        power=power,
        errors=errors,
        averaged=rng.random() < 0.15,
    )


def _rare_digit(rng: Random) -> Callable[..., known_truth.Runs]:
    """The model first learns to ignore a rare class, and only later to find it."""
    from sklearn.datasets import load_digits

    X, digit = load_digits(return_X_y=True)
    is_positive = digit == rng.choice([0, 1, 2, 4, 5, 6, 7, 8, 9])  # the tests have the other
    kept = ~is_positive | (rng.random(len(X)) < rng.uniform(0.2, 0.6))
    X = (X - X.mean(0))[kept][:, rng.permutation(64)[: rng.integers(16, 48)]] / 6
    return partial(known_truth.on_table, X=X, is_positive=is_positive[kept], rate=_between(rng, 0.08, 0.4), errors=True)


def _sessions(rng: Random) -> tuple[float, float]:
    return _between(rng, 3, 60), rng.uniform(0.15, 0.7)


def _frozen(
    rng: Random, steps: int, errors: float = 0.0, at: float = 0.0, **settings: object
) -> Callable[..., known_truth.Runs]:
    """After the share `at` of the run it moves, by this many standard errors of the mean of the losses that follow."""
    shape = None if rng.random() < 0.4 else _between(rng, 0.15, 2)
    level = 0.4 if shape else _between(rng, 0.03 if errors or settings else 0.003, 0.3)
    rise = errors * (shape or level / (1 - level)) ** -0.5 / ((1 - at) * steps) ** 0.5
    return partial(known_truth.frozen, shape=shape, level=level, rise=np.clip(rise, -0.7, 2), at=at, **settings)


def _without_previous(simulate: Callable[..., known_truth.Runs], *size: int, seed: int) -> known_truth.Runs:
    """A log that has only the served model's losses looks frozen, though that model learns."""
    current, _, truth, *_ = simulate(*size, seed=seed)
    return known_truth.Runs(current, current, truth, current, current)


def _lengths(rng: Random, count: int, low: int = 4000, high: int = 16_000) -> list[int]:
    return [round(_between(rng, low, high) / 40) * 40 for _ in range(count)]


def frozen_cases(seed: int) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    lengths = partial(_lengths, rng)
    for steps in lengths(14, 2000, 60_000) + lengths(1, 200_000, 400_000):
        yield Case("steady", _frozen(rng, steps), steps)
    for steps in lengths(3):
        rare = partial(known_truth.rare_errors, share=_between(rng, 0.003, 0.05), rate=0, errors=False)
        yield Case("rare log loss", rare, steps)
    for steps in lengths(6, 10_000, 40_000):
        yield Case("sessions", _frozen(rng, steps, sessions=_sessions(rng)), steps)
    for steps in lengths(14, 8000, 60_000):
        errors, at = rng.choice([-1, 1, 1]) * _between(rng, 4, 120), rng.choice([0, 0, 0.5])
        yield Case("ramp", _frozen(rng, steps, errors, at, slowly=True), steps, True, 0.7)
    for steps in lengths(4, 10_000, 80_000):
        at = rng.uniform(0.75, 0.92)
        yield Case("step", _frozen(rng, steps, _between(rng, 4, 10), at), steps, True, 0.6 * at + 0.4)
    for steps in lengths(3):
        rise = rng.choice([-0.6, 1, 4])
        yield Case("jump", partial(known_truth.frozen, rise=rise, at=rng.uniform(0.3, 0.9)), steps, True)
    for steps in lengths(6):
        learner = _table(rng, rng.random() < 0.7, rng.random() < 0.3)
        yield Case("learning", partial(_without_previous, learner), steps, True)
    for steps in lengths(2):
        wave = _regression(rng, steps, 0.5, drift="wave", size=rng.uniform(0.3, 1), at=rng.uniform(0.5, 1), noise=0.8)
        yield Case("wave", partial(_without_previous, wave), steps, True)


def learning_cases(seed: int) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    lengths = partial(_lengths, rng)
    for steps in lengths(18):
        yield Case("regression", _regression(rng, steps), steps)
    for steps in lengths(3):
        yield Case("low noise", _regression(rng, steps, noise=_between(rng, 0.02, 0.1)), steps)
    for steps in lengths(4):
        yield Case("heavy tails", _regression(rng, steps, tails=rng.uniform(4.5, 8)), steps)
    for steps in lengths(2, 60_000, 120_000):
        yield Case("long", _regression(rng, steps), steps)
    for family, count in {"log loss": 10, "rare log loss": 6, "error rate": 5, "rare error rate": 7}.items():
        for steps in lengths(count):
            yield Case(family, _table(rng, "error" in family, "rare" in family), steps)
    for steps in lengths(5):
        power = rng.choice([0, 0.5])
        rate = _between(rng, 0.7, 3) if power else _between(rng, 0.01, 0.1)
        yield Case("experts", partial(known_truth.experts, count=rng.integers(5, 80), rate=rate, power=power), steps)
    for steps in lengths(3, 1500, 4000):
        shape = {"hidden": rng.integers(8, 20), "batch": rng.choice([2, 8, 16]), "rate": _between(rng, 0.03, 0.15)}
        yield Case("network", partial(known_truth.digits_network, **shape), steps)
    for drift, count in {"concept": 4, "gradual": 5, "step": 4, "wave": 4}.items():
        for steps in lengths(count):
            settings = {"drift": drift, "size": rng.uniform(0.5, 1.4), "at": rng.uniform(0.35, 0.9)}
            settings["noise"] = rng.uniform(0.3, 0.8)
            if drift == "gradual":
                settings["averaged"] = rng.random() < 0.5
            yield Case(drift, _regression(rng, steps, 0 if drift == "concept" else 0.5, **settings), steps, True)
    for steps in lengths(7, 10_000, 30_000):
        ramp = {"drift": "ramp", "size": rng.choice([-0.6, 1, 1]) * _between(rng, 0.1, 1), "noise": 0.8}
        yield Case("ramp", _regression(rng, steps, 0.5, **ramp), steps, True, 0.7)
    for steps in lengths(4):
        yield Case("sessions", _regression(rng, steps, sessions=(_between(rng, 2, 20), rng.uniform(0.15, 0.5))), steps)
    for steps in lengths(4, 8000, 30_000):
        shape = {"ids": round(_between(rng, 200, 3000)), "base": rng.uniform(-3, 0), "rate": _between(rng, 0.1, 0.6)}
        yield Case("IDs", partial(known_truth.clicks_by_id, **shape), steps)
    for steps in lengths(5):
        yield Case("rare digit", _rare_digit(rng), steps)
    for steps in lengths(7):
        width, noise = round(_between(rng, 3, 20)), _between(rng, 0.3, 1)
        quick = partial(known_truth.regression, width=width, rate=rng.uniform(0.3, 0.7) / (width + 5), noise=noise)
        yield Case("settled", quick, steps)
    for steps in lengths(4):
        quick = partial(known_truth.rare_errors, share=_between(rng, 0.004, 0.15), rate=_between(rng, 0.1, 0.6))
        yield Case("settled error rate", quick, steps)
