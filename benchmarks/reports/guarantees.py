"""Figures for docs/accuracy.md: how often the derived intervals hold, and how wide they are."""

import numpy as np

import oeuvre_fast as of
from benchmarks.common import sized
from benchmarks.reports.monitoring import heading, row
from oeuvre_fast.studies import Experts, Study, Table

SEEDS, STEPS = sized((1000, 100_000), (4, 200))
SHORT = sized({"seeds": 400, "steps": 2000}, {"seeds": 4, "steps": 100})  # checking every step takes longer

rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 5))
X /= np.linalg.norm(X, axis=1, keepdims=True)
SIGNAL = X @ [0.7, -0.5, 0.3, 0, 0] + rng.normal(size=len(X)) / 5

# Each stream, with the bounds that its rows keep.
NUMBERS = Table(X, SIGNAL.clip(-1, 1)), {"row_norm": 1, "target_bound": 1}
TWO_CLASSES = Table(X, SIGNAL > 0), {"row_norm": 1}
THREE_CLASSES = Table(X, np.digitize(SIGNAL, [-0.2, 0.2])), {"row_norm": 1}
EXPERTS = Experts(losses="bernoulli"), {"feature_range": (0, 1)}

PLAIN = {"loss": "logistic", "fit_intercept": False}
CASES = [
    (of.OGD(radius=1), NUMBERS),
    (of.Averaged(of.OGD(radius=1)), NUMBERS),
    (of.OGD(loss="absolute", radius=1, learning_rate=0.1), NUMBERS),
    (of.OGD(loss="logistic", radius=3), TWO_CLASSES),
    (of.Averaged(of.OGD(loss="logistic", radius=3)), TWO_CLASSES),
    (of.OGD(loss="hinge", radius=3, learning_rate=5, power=1), TWO_CLASSES),
    (of.OGD(loss="softmax", classes=3, radius=3), THREE_CLASSES),
    (of.OMD(mirror="entropic", radius=3, learning_rate=0.3, **PLAIN), TWO_CLASSES),
    (of.RDA(l2=0.2, learning_rate=1, **PLAIN), TWO_CLASSES),
    (of.Hedge(learning_rate=1, power=0.5), EXPERTS),
]


def main():
    heading(
        "Learner", "Coverage at the worst step", "All steps: never wrong", "True loss", "Width", "Width of `Oeuvre()`"
    )
    for learner, (stream, bounds) in CASES:
        estimators = {"guaranteed": of.Oeuvre.guaranteed(learner, **bounds), "default": of.Oeuvre()}
        results = Study(streams=stream, learners=learner, estimators=estimators, seeds=SEEDS, steps=STEPS).run()
        steps = results.over_time.to_pylist()
        sure, default = ([step for step in steps if step["estimator"] == name] for name in estimators)
        every_step = Study(streams=stream, learners=learner, estimators=estimators["guaranteed"], anytime=True, **SHORT)
        shares = min(step["coverage"] for step in sure), 1 - every_step.run().summary["anytime_miss"][0].as_py()
        figures = sure[-1]["true_loss"], sure[-1]["width"], default[-1]["width"]
        row(f"`{learner!r}`", *(f"{x:.1%}" for x in shares), *(f"{x:.3f}" for x in figures))


if __name__ == "__main__":
    main()
