"""Each adapter beside the plain test-then-train loop on the same model, which scores each sample once."""

import math
from functools import partial

import numpy as np

from benchmarks.common import linear_data, sized
from benchmarks.races import Job, Race


def river_jobs(kind, predicts, folder=None):
    """If `predicts`, our loop also asks for a prediction before each sample, as one that serves the model does."""
    from river import linear_model, preprocessing, tree

    from oeuvre_fast.adapters.river import TrackedClassifier, TrackedRegressor

    X, y = linear_data(sized(5000, 50), 16)
    regression = kind == "linear regression"
    targets = (y if regression else y > 0).tolist()
    rows = [(dict(enumerate(x)), target) for x, target in zip(X.tolist(), targets, strict=True)]
    make = {
        "linear regression": linear_model.LinearRegression,
        "scaler and logistic regression": lambda: preprocessing.StandardScaler() | linear_model.LogisticRegression(),
        "Hoeffding tree": tree.HoeffdingTreeClassifier,
    }[kind]

    def test_then_train(model):
        total = 0.0
        for x, target in rows:
            if regression:
                total += (model.predict_one(x) - target) ** 2
            else:
                total -= math.log(max(model.predict_proba_one(x).get(target, 0), 1e-15))
            model.learn_one(x, target)

    def ours():
        tracked = (TrackedRegressor if regression else TrackedClassifier)(make())
        if predicts:
            test_then_train(tracked)
        else:
            for x, target in rows:
                tracked.learn_one(x, target)
        return tracked.estimate

    return Job(ours, len(rows)), Job(lambda: test_then_train(make()), len(rows))


def sklearn_jobs(batch, folder=None):
    from sklearn.linear_model import SGDClassifier

    from oeuvre_fast.adapters.sklearn import TrackedModel

    steps = sized(300, 5)
    X, y = linear_data(steps * batch, 16)
    batches = list(zip(np.split(X, steps), np.split(1 * (y > 0), steps), strict=True))

    def plain():
        model, total = SGDClassifier(loss="log_loss"), 0.0
        for step, (rows, labels) in enumerate(batches):
            if step:
                total -= np.log(model.predict_proba(rows)[np.arange(batch), labels].clip(1e-15)).mean()
            model.partial_fit(rows, labels, classes=None if step else [0, 1])

    def ours():
        tracked = TrackedModel(SGDClassifier(loss="log_loss"))
        for step, (rows, labels) in enumerate(batches):
            tracked.partial_fit(rows, labels, classes=None if step else [0, 1])
        return tracked.estimate

    return Job(ours, steps), Job(plain, steps)


def torch_jobs(hidden, folder=None):
    import torch
    from torch import nn

    from oeuvre_fast.adapters.torch import Tracker

    steps, loss = sized(200, 3), nn.CrossEntropyLoss()
    X, y = linear_data(steps * 32, 16)
    batches = list(zip(torch.tensor(X).float().split(32), torch.tensor(y > 0).long().split(32), strict=True))

    def train(tracked):
        layers = nn.Linear(16, hidden), nn.BatchNorm1d(hidden), nn.ReLU(), nn.Dropout(0.1), nn.Linear(hidden, hidden)
        model = nn.Sequential(*layers, nn.ReLU(), nn.Linear(hidden, 2))
        optimiser, tracker, total = torch.optim.SGD(model.parameters(), lr=0.05), Tracker(model, loss), 0.0
        for rows, labels in batches:
            if tracked:
                tracker.update(rows, labels)
            else:
                with torch.no_grad():
                    total += loss(model.eval()(rows), labels).item()
                model.train()
            optimiser.zero_grad()
            loss(model(rows), labels).backward()
            optimiser.step()
        return tracker.estimate

    return Job(partial(train, True), steps), Job(partial(train, False), steps)


def function_jobs(folder=None):
    from oeuvre_fast.adapters import Tracked

    X, y = linear_data(sized(20_000, 50), 16)
    rows, w = list(zip(X, y.tolist(), strict=True)), np.zeros(16)

    def learn(x, target):
        w[:] -= 0.01 * (w @ x - target) * x

    def score(x, target):
        return (w @ x - target) ** 2

    def plain():
        w[:] = total = 0.0
        for x, target in rows:
            total += score(x, target)
            learn(x, target)

    def ours():
        w[:] = 0.0
        tracked = Tracked(learn, score)
        for x, target in rows:
            tracked.update(x, target)
        return tracked.estimate

    return Job(ours, len(rows)), Job(plain, len(rows))


CASES = {
    **{
        f"River {kind}{', also serving' * predicts}": partial(river_jobs, kind, predicts)
        for kind in ("linear regression", "scaler and logistic regression", "Hoeffding tree")
        for predicts in (False, True)
    },
    **{f"scikit-learn SGD, batches of {batch}": partial(sklearn_jobs, batch) for batch in (1, 64)},
    **{f"PyTorch, {hidden} hidden units": partial(torch_jobs, hidden) for hidden in (32, 512)},
    "two NumPy functions": function_jobs,
}
RACES = [Race("An adapter", "the plain test-then-train loop", case, 0.5, jobs, "step") for case, jobs in CASES.items()]
