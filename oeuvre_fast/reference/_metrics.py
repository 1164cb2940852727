"""The methods behind `compare`, and behind `Scorecard`'s metrics that are no plain mean. Weights are above 0."""

import numpy as np

from oeuvre_fast.reference._blended import blended
from oeuvre_fast.reference._design_effect import design_effects


def ranking_losses(y: np.ndarray, current: np.ndarray, previous: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's two losses whose mean is 1 - AUC, or NaN until the other class has come."""
    losses, recent, due = np.full((2, len(y)), np.nan), np.zeros(2), np.zeros(2)
    strides, is_kept = 2 * design_effects(current, previous).effect - 1, np.zeros(len(y), bool)
    for t, label in enumerate(y.astype(int)):
        own, others = np.flatnonzero(y[:t] == label), np.flatnonzero(y[:t] != label)
        pace = max(2 / (t + 2), min(len(own), len(others)) / (t + 1) / 128 / strides[t])
        recent += pace * (weights[t] * (np.arange(2) == label) - recent)
        is_kept[t] = due[label] < 1
        due[label] = (strides[t] - 1) * len(own) / (t + 1) if is_kept[t] else due[label] - 1
        if len(others):
            own, others = own[is_kept[own]][-32:], others[is_kept[others]][-32:]
            scores = np.array([current[t], previous[t], *current[own]])
            is_wrong = (1 + np.sign(current[others] - scores[:, None]) * (1 if label else -1)) / 2
            placements = np.average(is_wrong, axis=1, weights=weights[others])
            kept = np.average(placements[2:], weights=weights[own]) if len(own) else placements[0]
            losses[:, t] = kept + (placements[:2] - kept) * recent.sum() / recent[label]
    return losses


def ratio_losses(u: np.ndarray, v: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's two losses whose mean is E[u] / E[v]. Both have rows for the current and previous model."""
    losses, mass, top, bottom = np.full(u.shape, np.nan), 0.0, 0.0, 0.0
    for t, w in enumerate(weights):
        ratio, pace = top / bottom if t >= 8 and bottom > 0 else np.nan, 8 / (t + 8) if t >= 8 else 1 / (t + 1)
        mass, top, bottom = (a + pace * (w * b - a) for a, b in [(mass, 1), (top, u[0, t]), (bottom, v[0, t])])
        if bottom > 0:
            losses[:, t] = ratio + (u[:, t] - ratio * v[:, t]) * mass / bottom
    return losses


class _Drift:
    """Sees when eight signs, read from each row, have left their means."""

    def __init__(self) -> None:
        self.rows, self.sums, self.usual = 0, np.zeros(8), 0.0

    def has_shifted(self, surprise: np.ndarray, w: float) -> bool:
        self.rows += 1
        t = self.rows + 32
        self.sums = (1 - 32 / t) * self.sums + w * surprise
        square = (self.sums**2).max() / t
        self.usual += 2 / t * (square - self.usual)
        if shifted := self.rows > 256 and square > 16 * (self.usual + w * w / t):
            self.sums, self.usual = np.zeros(8), square / 4
        return bool(shifted)


def _kept_share(faded: float, held: float) -> float:
    return max(faded, 64 / held) if held > 64 else 1.0


class _Histogram:
    """Of scores, under falling edges. `on` has the weight of each label on each edge, and `above` up to the next."""

    distances = np.abs(np.arange(48)[:, None] / 48 - np.arange(8) / 8)

    def __init__(self) -> None:
        self.edges, self.on, self.above = np.full(48, -np.inf), np.zeros((48, 2)), np.zeros((48, 2))
        self.seen, self.tabled = np.zeros(2), np.zeros(2)  # rows and positives
        self.held = self.squares = 0.0
        self.is_coarse, self.spare = np.ones(48, bool), 0

    def bin_of(self, score: float) -> int:
        return int((self.edges > score).sum())

    def add(self, score: float, label: int, w: float) -> None:
        if splits := score not in self.edges and self.is_coarse[self.bin_of(score)]:
            self.above[self.spare + 1] += self.on[self.spare] + self.above[self.spare]
            self.edges, self.on, self.above = (np.delete(x, self.spare, 0) for x in (self.edges, self.on, self.above))
            j = self.bin_of(score)
            self.above[j] /= 2
            self.edges, self.on = np.insert(self.edges, j, score), np.insert(self.on, j, 0, 0)
            self.above = np.insert(self.above, j, self.above[j], 0)
        (self.on if score in self.edges else self.above)[self.bin_of(score), label] += w
        self.seen, self.held, self.squares = (
            np.add(self.seen, (1, label)),
            self.held + label,
            self.squares + label * w * w,
        )
        if splits or (self.seen > 17 / 16 * self.tabled).any():
            self.make_tables()

    def make_tables(self) -> None:
        kept, self.tabled = _kept_share((self.tabled[0] / self.seen[0]) ** 7, self.held), self.seen
        self.on, self.above = kept * self.on, kept * self.above
        self.held, self.squares = kept * self.held, kept**2 * self.squares
        (misses, hits), between = (self.on + self.above).T, self.above[:, 1]
        size = misses + hits
        found, reached = hits.cumsum(), size.cumsum()
        self.mass, self.mean_distances = reached[-1], size @ self.distances / reached[-1]

        least = max(found[-1], self.mass / self.seen[0]) / 48

        def coarseness(hits: np.ndarray, size: np.ndarray, found: np.ndarray, reached: np.ndarray) -> np.ndarray:
            before = (found - hits + least) / (reached - size + 2 * least)
            return (hits + least) * (hits * (1 - before) + (size - hits) * before + size / 4) / (reached + least)

        joined = coarseness(hits[:-1] + hits[1:], size[:-1] + size[1:], found[1:], reached[1:])
        self.spare, self.is_coarse = int(joined.argmin()), coarseness(hits, size, found, reached) >= 1.5 * joined.min()
        if found[-1]:
            share = (self.on[:, 1] + between / 2 + np.append(between[1:], 0) / 2) / found[-1]
            share[0] += between[0] / 2 / found[-1]
            itself, self.precision = self.squares / found[-1], found / reached
            self.with_itself, self.average = (found + itself) / (reached + itself), share @ self.precision
            per_share = (self.mass + itself) / (reached + itself)
            self.pull, self.per_share = share * per_share, (self.mass + itself) / (found[-1] + itself)

    def loss(self, score: float, label: int, w: float) -> float:
        if not self.held:
            return np.nan
        j = self.bin_of(score)
        precision = self.with_itself[j if score in self.edges else max(j - 1, 0) : j + 1].mean()
        change = self.pull[j:] @ (label - self.precision[j:]) + label * (precision - self.average) * self.per_share
        return 1 - self.average - np.clip(change, -1 - self.mass / w, 1 + self.mass / w)


def precision_losses(y: np.ndarray, current: np.ndarray, previous: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's two losses whose mean is 1 - average precision, or NaN until the histogram has a positive."""
    losses, histogram, drift = np.empty((2, len(y))), _Histogram(), _Drift()
    for t, (label, w) in enumerate(zip(y.astype(int), weights, strict=True)):
        losses[:, t] = histogram.loss(current[t], label, w), histogram.loss(previous[t], label, w)
        distances = histogram.distances[histogram.bin_of(current[t])]
        if histogram.seen[0] and drift.has_shifted(distances - histogram.mean_distances, w):
            histogram = _Histogram()
        else:
            histogram.add(current[t], label, w)
    return losses


def macro_losses(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray, if_true: float) -> np.ndarray:
    """Each row's loss whose mean is 1 - macro precision, recall or F1, for which `if_true` is 0, 1 or 0.5."""
    classes = int(max(y.max(), predicted.max())) + 1
    counts = np.zeros((classes, 4))  # each class's rows held, hits, size and span
    last, last_hit, longest_gap = np.zeros((3, classes))
    figures: dict[int, float] = {}
    losses, masses, drift = np.empty(len(y)), np.zeros(8), _Drift()
    for t, (true, said, w) in enumerate(zip(y.astype(int), predicted.astype(int), weights, strict=True)):
        lane = np.arange(8) == (true if if_true == 1 else said) % 8
        masses += w * lane
        mean, mass, change = np.mean(list(figures.values()) or 0), masses.sum(), 0.0
        for c in {true, said}:
            before, gap = figures.get(c, mean), mass - last_hit[c]
            if true == said:
                last_hit[c], longest_gap[c] = mass, max(longest_gap[c], gap)
            elif counts[c, 0] * before >= 16 and gap > 8 * longest_gap[c]:
                counts[c], last[c], last_hit[c] = 0, mass, mass
            share = if_true * (c == true) + (1 - if_true) * (c == said)
            counts[c] *= _kept_share((last[c] / mass) ** 2, counts[c, 0])
            counts[c] += share > 0, w * (true == said), w * share, mass - last[c]
            _, hits, size, span = counts[c]
            last[c], figures[c] = mass, hits / size if size else 0.0
            change += (figures[c] - before) * span
        losses[t] = 1 - mean - change / (len(figures) * w)
        if drift.has_shifted(lane - masses / mass, w):
            counts[:] = last[:] = last_hit[:] = masses[:] = 0
    return losses


def cluster_effect(losses: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> float:
    """The variance of the mean from the spread of the groups, over that from the spread of the rows."""
    parts = weights * (losses - np.average(losses, weights=weights))
    shares = {group: weights[groups == group].sum() / weights.sum() for group in set(groups)}
    return sum(parts[groups == group].sum() ** 2 / (1 - share) for group, share in shares.items()) / (parts @ parts)


# The verdict of `compare`: a paired t-test with a high level, and fading sums for a gap that opens or turns later.


def verdicts(gaps: np.ndarray, alpha: float = 0.05) -> list[int | None]:
    """The winner after each row. A gap is loss 0 less loss 1."""
    memory = 32 * 4.0 ** np.arange(8)
    kept, (fading_sum, fading_squares, fading_rows) = 1 - 1 / memory, np.zeros((3, 8))
    winner: int | None = None
    blend, runs = blended(gaps, gaps, floor=-1e100), design_effects(gaps, gaps)
    effects = runs.bound + np.maximum(runs.doubt / 2, np.minimum(2.2, 10 * runs.doubt**2))
    winners, first, spans, span_end = [], 0, [0, 0], 100

    def is_supported(model: int, t: int, errors: float) -> bool:
        variance = (blend.variance if model else blend.variance_above)[t - 1]
        return (2 * model - 1) * blend.estimate[t - 1] > (errors * np.sqrt(variance) if variance < np.inf else 0)

    for t, gap in enumerate(gaps, 1):
        if t - first > span_end:
            spans, span_end = [spans[1], t - 1], 2 * span_end
        if gap:
            fading_sum = kept * fading_sum + gap
            fading_squares, fading_rows = kept**2 * fading_squares + gap**2, kept**2 * fading_rows + 1
        if winner is not None and not is_supported(winner, t, 0):
            winner, first, fading_sum = None, t, fading_sum.clip(max=0) if winner else fading_sum.clip(min=0)
        z_squared = 2 * np.log(11 * (1 + (np.log(max(1, span_end / 3200)) / 5) ** 2) / alpha)
        rows, recent = gaps[first:t], gaps[spans[0] : t]
        effect, model = effects[t - 1], None
        if len(rows) >= 100 and winner is None and _t_test_decides(rows, z_squared, effect):
            model = int(rows.sum() > 0)
        elif len(rows) >= 100 and len(rows) % 16 == 0:
            variance = np.maximum(fading_squares, fading_rows * (recent @ recent) / max(np.count_nonzero(recent), 1))
            bound = np.sqrt(effect * variance * (z_squared + 2 * np.log(50 * (1 + span_end / memory))))
            shown = [k for k in (0, 1) if k != winner and ((2 * k - 1) * fading_sum > bound).any()]
            model = shown[0] if shown else None
        if (
            model is not None
            and is_supported(model, t, 1)
            and len(rows) >= 3000 * np.sign((2 * model - 1) * rows).mean() ** 3
        ):
            winner, fading_sum = model, np.zeros(8)
        winners.append(winner)
    return winners


def _t_test_decides(gaps: np.ndarray, z_squared: float, effect: float) -> bool:
    mean, spread, root = gaps.mean(), gaps.std(), np.sqrt(len(gaps))
    if spread == 0:
        return bool(mean)
    skew_against_leader = max(-np.sign(mean) * np.mean((gaps - mean) ** 3) / spread**3, 0)
    return (
        abs(mean) / spread * root / np.sqrt(effect)
        > np.sqrt(z_squared) + (2.8 + 0.16 * z_squared * skew_against_leader) / root
    )
