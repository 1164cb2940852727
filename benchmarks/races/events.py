"""`OnlineModel`, one event at a time: predict, learn, and read the loss."""

import warnings
from functools import partial

import oeuvre_fast as of
from benchmarks.common import census_table, linear_data, loss_pairs, sized, sparse_data
from benchmarks.races import Job, Race


def serve(model, events):
    for x, y in events:
        model.predict_proba_one(x)
        model.learn_one(x, y)
        loss = model.estimate
    return loss


def serve_in_river(model, events):
    from river import metrics

    loss = metrics.LogLoss()
    for x, y in events:
        loss.update(y, model.predict_proba_one(x))
        model.learn_one(x, y)
    return loss.get()


def array_events(count):
    X, y = linear_data(count, 32)
    return list(zip(X, (y > 0).tolist(), strict=True))


def census_events(count):
    return [(row, row.pop("y") == ">50K") for row in census_table(count).to_pylist()]


def sparse_events(count, width):
    X, y = sparse_data(count, width)
    return [
        (dict.fromkeys(row, 1.0), label > 0)
        for row, label in zip(X.indices.reshape(count, -1).tolist(), y.tolist(), strict=True)
    ]


def our_job(events, **settings):
    return Job(lambda: serve(of.OnlineModel(task="binary", **settings), events), len(events))


def arrays(folder):
    from river import linear_model

    events = array_events(sized(50_000, 50))
    dicts = [(dict(enumerate(x.tolist())), y) for x, y in events]
    return our_job(events), Job(lambda: serve_in_river(linear_model.LogisticRegression(), dicts), len(dicts))


def dicts(folder):
    from river import compose, linear_model, preprocessing

    events = census_events(sized(20_000, 50))
    numbers, kinds = ([name for name in events[0][0] if name.startswith(start)] for start in ("number", "kind"))

    def pipeline():
        scaled = compose.Select(*numbers) | preprocessing.StandardScaler()
        coded = compose.Select(*kinds) | preprocessing.OneHotEncoder(drop_zeros=True)
        return (scaled + coded) | linear_model.LogisticRegression()

    return our_job(events), Job(lambda: serve_in_river(pipeline(), events), len(events))


def widths(standardise, folder):
    """The models are made beforehand, since that takes a time in proportion to the width."""
    warnings.simplefilter("ignore", of.DependenceWarning)  # each round has the same rows
    jobs = []
    for width in 1 << 22, 1 << 12:
        events = sparse_events(sized(20_000, 50), width)
        model = of.OnlineModel(task="binary", n_features=width, standardise=standardise)
        jobs.append(Job(partial(serve, model, events), len(events)))
    return jobs


def read_at_each_step(make, folder):
    from river import stats

    pairs = list(zip(*(column.tolist() for column in loss_pairs(sized(100_000, 100))), strict=True))

    def ours():
        estimator = make()
        for current, previous in pairs:
            estimator.update(current, previous)
            value = estimator.estimate
        return value

    def peer():
        mean = stats.Mean()
        for current, _ in pairs:
            mean.update(current)
            value = mean.get()
        return value

    return Job(ours, len(pairs)), Job(peer, len(pairs))


ONE = "`OnlineModel`, one event"
RACES = [
    Race(ONE, "River's logistic regression and metric", "an array of 32", 3, arrays, "event"),
    Race(ONE, "River's scaler, one-hot, logistic regression and metric", "a dict of 14", 5, dicts, "event"),
    *(
        Race(f"{ONE} among 2²² features", "the same among 2¹²", case, 0.5, partial(widths, scaled), "event")
        for case, scaled in {"standardised": True, "as it comes": False}.items()
    ),
    *(
        Race(
            "`update` and then `estimate`",
            "River's `stats.Mean`",
            f"`{kind.__name__}`",
            0.1,
            partial(read_at_each_step, kind),
            "step",
        )
        for kind in (of.Oeuvre, of.BlendedOeuvre, of.Monitor)
    ),
]
