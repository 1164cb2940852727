"""A study beside the same study as a River loop, and on two threads beside one."""

from functools import partial

import numpy as np

import oeuvre_fast as of
from benchmarks.common import sized
from benchmarks.races import Job, Race

STEPS, EVERY, NOISE, RATE = sized(10_000, 200), 100, 0.5, 0.01


def make_study(features, memories, seeds):
    """OEUVRE, the prequential mean, and a window and an EMA for each memory."""
    from oeuvre_fast.studies import LinearRegression, Study, Tuned

    return Study(
        streams=LinearRegression(features=features, noise=NOISE),
        learners=of.OGD(learning_rate=RATE, power=0.5),
        estimators=[
            of.Oeuvre(),
            of.Prequential(),
            Tuned(of.SlidingWindow, size=memories),
            Tuned(of.EMA, alpha=[1 / memory for memory in memories]),
        ],
        seeds=seeds,
        steps=STEPS,
        every=EVERY,
    )


def river_run(X, y, weights, memories):
    """Each estimator's error at each scored step of one run.

    River is given its best: rows drawn in bulk, no copy of the model, its own compiled statistics, and our
    `Oeuvre.update`, which is quicker than the rule in Python.
    """
    from river import linear_model, optim, stats, utils

    schedule = optim.schedulers.InverseScaling(RATE, power=0.5)
    model = linear_model.LinearRegression(optimizer=optim.SGD(schedule), intercept_lr=schedule)
    oeuvre = of.Oeuvre()
    baselines = [stats.Mean(), *(utils.Rolling(stats.Mean, window_size=memory) for memory in memories)]
    baselines += [stats.EWMean(1 / memory) for memory in memories]
    updates, errors, last = [baseline.update for baseline in baselines], [], None
    for step, (row, target) in enumerate(zip(X.tolist(), y.tolist(), strict=True), 1):
        x = dict(enumerate(row))
        previous = (model.predict_one(x) - target) ** 2
        if last:
            model.learn_one(*last)
        current, last = (model.predict_one(x) - target) ** 2, (x, target)
        oeuvre.update(current, previous)
        for update in updates:
            update(current)
        if step % EVERY == 0:
            learnt = model.weights
            truth = sum((learnt[j] - w) ** 2 for j, w in enumerate(weights)) + model.intercept**2 + NOISE**2
            errors.append([oeuvre.estimate - truth, *(baseline.get() - truth for baseline in baselines)])
    return errors


def river_study(features, memories, seeds):
    errors = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        weights, X = rng.standard_normal(features) / np.sqrt(features), rng.standard_normal((STEPS, features))
        errors.append(river_run(X, X @ weights + NOISE * rng.standard_normal(STEPS), weights.tolist(), memories))
    return np.sqrt(np.mean(np.square(errors), axis=(0, 1)))


def beside_river(features, memories, folder):
    ours, theirs = sized(1000, 2), sized(5, 1)
    run = partial(make_study(features, memories, ours).run, threads=1)
    return Job(run, ours * STEPS), Job(partial(river_study, features, memories, theirs), theirs * STEPS)


def two_threads(memories, folder):
    seeds = sized(2000, 4)
    study = make_study(10, memories, seeds)
    return tuple(Job(partial(study.run, threads=threads), seeds * STEPS) for threads in (2, 1))


ONE, GRID = [1000], [10, 30, 100, 300, 1000, 3000]

RACES = [
    *(
        Race("A study on one thread", "a River loop", case, 100, partial(beside_river, features, memories), "step")
        for case, features, memories in [
            ("10 features, 4 estimators", 10, ONE),
            ("50 features, 4 estimators", 50, ONE),
            ("10 features, 14 estimators", 10, GRID),
        ]
    ),
    *(
        Race("A study on two threads", "one thread", case, 1.7, partial(two_threads, memories), "step")
        for case, memories in [("4 estimators", ONE), ("14 estimators", GRID)]
    ),
]
