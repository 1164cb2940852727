"""Models and commands on a table with IDs, dates and gaps, whose files hold an encoder as well as a learner."""

import datetime

import numpy as np

import oeuvre_fast as of

ROWS, CUT = 3000, 1500
TARGETS = "amount", "bought", "grade"
SPELLINGS = ["Café", "CAFÉ ", "7", "7.0", "007", "n/a", "two  words", "12345678901234567890", "3.10"]


def row(i):
    """Made by arithmetic alone, so that it is the same under any NumPy."""
    user, town, price = i * i * 7 % 1009 if i % 5 else 2000 + i, i * 7 % 9, i * 37 % 101 / 10
    amount = price / 2 + town % 3 + user % 2 + i * 13 % 7 / 3
    return {
        "price": price,
        "age": None if i % 13 == 0 else 20.0 + i * 11 % 47,
        "user": f"u{user:x}",
        "town": SPELLINGS[town],
        "day": str(datetime.date(2024, 1, 1) + datetime.timedelta(i * 29 % 400)),
        "late": None if i < 300 else "word" if i % 4 == 0 else float(i % 4),
        "amount": amount,
        "bought": "yes" if amount > 5 else "no",
        "grade": "abcde"[min(int(amount / 2), 4)],
    }


def rows(start, stop):
    return [{name: value for name, value in row(i).items() if name not in TARGETS} for i in range(start, stop)]


def targets(name, start, stop):
    return [row(i)[name] for i in range(start, stop)]


def csv(stop):
    lines = (",".join("" if value is None else str(value) for value in row(i).values()) for i in range(stop))
    return "\n".join([",".join(row(0)), *lines, ""])


def as_table(model, target, start, stop):
    model.learn_many(rows(start, stop), targets(target, start, stop))


def as_events(model, target, start, stop):
    """The last event is left waiting for its label."""
    if model.waiting:
        model.label(start - 1, row(start - 1)[target])
    for x, y in zip(rows(start, stop - 1), targets(target, start, stop - 1), strict=True):
        model.learn_one(x, y)
    model.predict_one(rows(stop - 1, stop)[0], id=stop - 1)


def outputs(model, X):
    return np.ravel(model.predict_proba(X) if model.classes_ else model.predict(X))


# name: (the model's settings, its target, and how it is fed)
MODELS = {
    "shared slots": ({"ignore": "late"}, "bought", as_table),
    "sparse slots": ({"category_slots": 1500, "ignore": "late"}, "amount", as_table),
    "several classes": ({"ignore": ["user", "late"]}, "grade", as_table),
    "numbers alone": ({"ignore": ["user", "town", "late"]}, "amount", as_table),
    "events": ({"task": "binary"}, "bought", as_events),
    "ftrl": ({"learner": of.FTRL(), "category_slots": 40, "standardise": False, "ignore": "day"}, "amount", as_events),
    "hashed keys": ({"task": "binary", "n_features": 256}, "bought", as_events),
}

_RUN = ["run", "table.csv", "--ignore", "late", "--ignore"]
COMMANDS = {
    "run": [*_RUN, "amount,grade", "--target", "bought", "--metrics", "auc", "--by", "town"],
    "classes": [*_RUN, "amount,bought,user", "--target", "grade"],
    "candidates": [*_RUN, "bought,grade,user", "--target", "amount", "--learner", "ogd", "--learner", "ftrl"],
    "score": ["score", "table.csv", "--label", "amount", "--prediction", "price", "--metrics", "mae", "--by", "town"],
}
