"""The design effect that shows in how far neighbouring stretches of a stream's rows differ.

It adds to `DesignEffect` the runs that are too weak or too long for that to be sure of, and those of a single segment.
"""

from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import maximum, minimum
from oeuvre_fast.monitoring._excess import Excess

STRETCHES, LONG_STRETCH = 24.0, 4096.0  # a stretch has at least such a part of the rows so far, or else this many
PRIOR, MEMORY = 8.0, 256.0  # scores
MOST_SCORE = 6.0  # times the usual one, or a step in the loss would hide itself


class Scatter(Record):
    scores: float
    mean: float


class Stretch(Record):
    mean: float  # excess
    noise: float  # its variance on independent rows, or 0 if there is none yet


@inline
def is_long_enough(count: float, rows: float) -> bool:
    return count >= minimum(rows / STRETCHES, LONG_STRETCH)


@inline
def score_stretch(last: Stretch, new: Excess, variance: float) -> float:
    """It averages 1 on independent rows. The new stretch then becomes the last."""
    mean, noise = new.total / new.signal, variance * (new.noise / new.signal / new.signal)
    score = (mean - last.mean) ** 2 / (noise + last.noise) if last.noise else 1.0
    last.mean, last.noise = mean, noise
    return score


@inline
def add_score(s: Scatter, score: float) -> None:
    """Later stretches are longer and show more of the runs, so they count for more."""
    s.scores, score = s.scores + 1, minimum(score, MOST_SCORE * maximum(1.0, s.mean))
    s.mean += (score - s.mean) * maximum(2 / (s.scores + 1), 1 / MEMORY)


@inline
def raised(effect: float, s: Scatter, share: float) -> float:
    """Towards this share of the scatter, as far as that is known."""
    return effect + maximum(0.0, share * s.mean - effect) * s.scores / (s.scores + PRIOR)
