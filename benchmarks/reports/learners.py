"""Figures for docs/accuracy.md: how well each learner's defaults train, and how fast its change in loss falls."""

import numpy as np

import oeuvre_fast as of
from benchmarks.common import sized

ROWS, SEEDS, WIDTHS = sized(20_000, 600), sized(5, 1), (2, 32, sized(256, 9))
NOISE = 0.2

LEARNERS = {
    "`OGD()`": of.OGD,
    "`OGD(power=0)`": lambda: of.OGD(power=0),
    '`OMD(mirror="entropic")`': lambda: of.OMD(mirror="entropic"),
    "`FTRL()`": of.FTRL,
    "`RDA()`": of.RDA,
    "`FTL()`": of.FTL,
    "`MLP()`": of.MLP,
    "`MLP(batch_size=32)`": lambda: of.MLP(batch_size=32),
    "`Averaged(OGD())`": lambda: of.Averaged(of.OGD()),
    "`Averaged(OGD(power=0))`": lambda: of.Averaged(of.OGD(power=0)),
}


def regression(rows, width, seed):
    """Standardised data, on which a constant's squared loss is 1 and the best model's is NOISE."""
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(rows, width)), rng.normal(size=width)
    return X, X @ (w * np.sqrt((1 - NOISE) / (w @ w))) + np.sqrt(NOISE) * rng.normal(size=rows)


def final_loss(make, width, seed):
    (X, y), learner = regression(2 * ROWS, width, seed), make()
    of.evaluate(learner, X[:ROWS], y[:ROWS], estimator=of.Prequential())
    return np.mean((learner.predict(X[ROWS:]) - y[ROWS:]) ** 2)


def measured_power(make):
    """The p of t**-p, from the mean |current - previous| in the last half, and over a stretch ten times as early."""
    traces = (of.evaluate(make(), *regression(5 * ROWS, 4, s), estimator=of.Prequential()) for s in range(4 * SEEDS))
    changes = np.mean([abs(trace.current - trace.previous) for trace in traces], axis=0)
    steps = len(changes)
    return np.log10(changes[steps // 20 : steps // 10].mean() / changes[steps // 2 :].mean())


def main():
    print("| Learner |", *(f"Loss, {width} features |" for width in WIDTHS), "Stated power | Measured power |")
    print("|---" * (len(WIDTHS) + 3) + "|")
    for name, make in LEARNERS.items():
        losses = (np.mean([final_loss(make, width, seed) for seed in range(SEEDS)]) for width in WIDTHS)
        powers = f"{make().stability.power:g} | {measured_power(make):z.2f} |"
        print(f"| {name} |", *(f"{loss:.3f} |" for loss in losses), powers, flush=True)


if __name__ == "__main__":
    main()
