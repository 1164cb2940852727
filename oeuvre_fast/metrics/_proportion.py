"""The current value of a proportion, such as an error rate: eight means of different memories, mixed by Bayes's rule.

A single update seldom changes a row's predicted label, so the previous model has little to add here. What counts is
that an outcome is 0 or 1, which fixes its variance and its likelihood even when there have been few.
`reference.proportion` is the same method.
"""

from typing import Annotated

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.across import total
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, lanes, maximum
from oeuvre_fast.metrics._runs import Runs

# Each mean is a Kalman filter. At outcome t its variance grows by AGEING / t of itself, so that earlier outcomes count
# as t to that power, and by DRIFT, which bounds its memory. These were chosen on real tables; see docs/metrics.md.
AGEING = np.array([0, 1, 2.5, 6, 20, 3, 3, 3])
DRIFT = np.array([0, 0, 0, 0, 0, 1e-7, 1e-5, 1e-3])
PRIOR = np.array([0.45, 0.15, 0.15, 0.17, 0.05, 0.01, 0.01, 0.01])
RENEWAL, RENEWAL_STEPS = 0.25, 4  # once in so many outcomes, this share over t for each returns to the prior
LEAST_LIKELIHOOD = 0.01  # of a heavy row, beside the mixture's

# A mixture lags behind a proportion that moves. The interval allows for that by its distance from two quicker means.
_INFLATION, _LAG_WEIGHTS = 1.5, np.array([0, 0, 0, 1, 0.1, 0, 0, 0])


class Proportion(Record):
    steps: float
    mass: float  # the sum of the sample weights, and of their squares
    mass2: float
    means: Annotated[np.ndarray, float, WIDTH]
    doubts: Annotated[np.ndarray, float, WIDTH]  # each filter's variance, in units of one outcome's
    noises: Annotated[np.ndarray, float, WIDTH]  # what that would be if the proportion stood still
    mixture: Annotated[np.ndarray, float, WIDTH]


@inline
def _toward_mixture(x: Lanes, mixture: Lanes, share: Lanes) -> Lanes:
    return x + share * (total(mixture * x) - x)


@inline
def _take(s: Proportion, x: float, w: float) -> None:
    means, doubts, noises = load_whole(s.means, 0), load_whole(s.doubts, 0), load_whole(s.noises, 0)
    mixture, t = load_whole(s.mixture, 0), s.steps + 1
    s.steps, s.mass, s.mass2 = t, s.mass + w, s.mass2 + w * w
    if t == 1:
        means, doubts, noises, mixture = lanes(x), lanes(1.0), lanes(1.0), load_whole(PRIOR, 0)
    else:
        chance = means + 0.5 * noises * (0.5 - means)  # which keeps a young mean away from 0 and 1
        likelihood = (1.0 - x) + (2 * x - 1) * chance
        stretch = w * t / s.mass if s.mass != t or w != 1 else 1.0
        if stretch != 1:  # to first order, so that the best mean is still the weighted one
            surprise = likelihood * (total(mixture) / total(mixture * likelihood)) - 1.0
            likelihood = maximum(1.0 + surprise * (w * s.mass / s.mass2), LEAST_LIKELIHOOD)
        mixture = mixture * likelihood
        doubts = doubts * (1.0 + load_whole(AGEING, 0) * (1 / t)) + load_whole(DRIFT, 0)
        doubts = doubts / (1.0 + doubts * stretch)
        gain = doubts * stretch
        means, noises = means + gain * (x - means), (1.0 - gain) * (1.0 - gain) * noises + gain * gain
    if int(t) & (RENEWAL_STEPS - 1) == 0:
        # Fresh weight comes with the mixture's beliefs, so a mean that was left behind by a change starts again.
        share, mixture = RENEWAL * RENEWAL_STEPS / (t + RENEWAL_STEPS), mixture * (1 / total(mixture))
        fresh = load_whole(PRIOR, 0) * share
        renewed = mixture * (1 - share) + fresh
        pull = fresh / renewed
        means, doubts = _toward_mixture(means, mixture, pull), _toward_mixture(doubts, mixture, pull)
        noises, mixture = _toward_mixture(noises, mixture, pull), renewed
    store_whole(s.means, 0, means)
    store_whole(s.doubts, 0, doubts)
    store_whole(s.noises, 0, noises)
    store_whole(s.mixture, 0, mixture)


def take_outcomes(states: Records[Proportion], runs: Runs, outcomes: np.ndarray, weight: np.ndarray) -> None:
    """An outcome is 0 or 1, or NaN if its row does not count. `weight` may be empty."""
    for k in range(len(runs.slots)):
        s = states[runs.slots[k]]
        for i in range(runs.starts[k], runs.starts[k + 1]):
            if outcomes[i] >= 0:
                _take(s, outcomes[i], weight[i] if len(weight) else 1.0)


def read(states: Records[Proportion]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each estimate, its variance, and one over the number of outcomes that it rests on. NaN before the first."""
    mixture = states["mixture"] / states["mixture"].sum(axis=1, keepdims=True)
    estimate = (mixture * states["means"]).sum(axis=1).clip(0, 1)
    scarcity = _INFLATION * (mixture * states["noises"]).sum(axis=1)
    disagreement = ((mixture + _LAG_WEIGHTS) * (states["means"] - estimate[:, None]) ** 2).sum(axis=1)
    return estimate, scarcity * estimate * (1 - estimate) + disagreement, scarcity
