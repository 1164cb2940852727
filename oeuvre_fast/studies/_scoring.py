"""A run's score is a mean over all its steps. The true loss is dear, so some steps stand for the rest."""

from collections.abc import Sequence

import numpy as np

# A gap is at most these fractions of the time since the stream began or last changed, and of the run.
_OF_AGE, _OF_RUN = 5, 32
_FIRST = 20  # steps from then that are all measured, since much of the squared error is in them
EARLIER = 5  # the early period is the second half of a run this many times shorter, and so gives the error's slope


def measured_steps(scored: np.ndarray, burn_in: int, steps: int, changes: Sequence[int]) -> np.ndarray:
    """The scored steps, both ends of each period, and more wherever errors move too fast for those.

    That is at the start of a run, and from each of the steps at which the stream changes.
    """
    origins = np.array([1, *changes])
    fixed = np.unique(np.concatenate([scored, np.ravel(_periods(burn_in, steps)), origins - 1, origins]))
    stretches, ages = np.diff(origins, append=steps + 1), list(range(_FIRST))
    while ages[-1] < stretches.max():
        ages.append(ages[-1] + max(1, min(ages[-1] // _OF_AGE, steps // _OF_RUN)))
    origin, index = np.nonzero(np.array(ages[:-1]) < stretches[:, None])
    extra = origins[origin] + np.take(ages, index)
    gap = np.diff(fixed, prepend=0)[np.searchsorted(fixed, extra)]
    found = np.union1d(fixed, extra[gap > np.diff(ages)[index]])
    return found[(burn_in < found) & (found <= steps)]


def spans(measured: np.ndarray) -> np.ndarray:
    """How many steps each stands for, in each period: half of the gap on either side."""
    found = np.zeros((3, len(measured)))
    for own, (first, last) in zip(found, _periods(measured[0] - 1, measured[-1]), strict=True):
        within = (first <= measured) & (measured <= last)
        padded = np.concatenate([[first - 1], measured[within], [last + 1]])
        own[within] = (padded[2:] - padded[:-2]) / 2
    return found


def _periods(burn_in: int, steps: int) -> list[tuple[int, int]]:
    """The first and last steps of the early period, unless a burn-in cuts it, the whole run and its second half."""
    early = steps // (2 * EARLIER) + 1, steps // EARLIER
    return [early if burn_in < early[0] else (1, 0), (burn_in + 1, steps), (max(burn_in, steps // 2) + 1, steps)]
