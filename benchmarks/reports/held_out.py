"""The default model's held-out loss after one shuffled pass, beside that of scikit-learn's batch linear model.

The rows for public files need those files in the folder that OEUVRE_DATA names.
"""

import os
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import oeuvre_fast as of
from benchmarks.common import sized

SEEDS, PENALTIES = range(sized(5, 1)), sized((0.01, 1, 10, 100), (1,))
FRESH_ROWS = sized(5000, 100)

# Each file's name, target and options for pandas.
FILES = {
    "adult": ("adult.data.gz", 14, {"header": None}),
    "bank": ("bank-full.csv.gz", "y", {"sep": ";"}),
    "California": ("california_housing.csv.gz", "median_house_value", {}),
    "CASP": ("CASP.csv.gz", "RMSD", {}),
    "letters": ("letter-recognition.data.gz", 0, {"header": None}),
}
MNIST = "mnist_5k.csv.gz", 784, {"header": None}


def read(folder, name, target, options):
    table = pd.read_csv(Path(folder) / name, **options)
    return table.drop(columns=target).rename(columns=str), table[target].to_numpy()


def split(X, y, seed):
    return train_test_split(X, y, test_size=0.2, random_state=seed)


def simulate(rows, width, classes, signal, seed, *, levels=0, shared=0.0, changed=0):
    """Rows of a softmax model, as `split` gives them. `signal` is the standard deviation of its scores.

    Each column is a skewed category if it has `levels`. The columns have a `shared` part of their variance in common.
    The last `changed` rows, and the held-out ones, follow another model.
    """
    rng, size = np.random.default_rng(seed), (rows + FRESH_ROWS, width)
    X = np.sqrt(1 - shared) * rng.normal(size=size) + np.sqrt(shared) * rng.normal(size=(size[0], 1))
    if levels:
        X = np.eye(levels)[rng.zipf(1.5, size) % levels].reshape(size[0], -1)
    old, scores = (X - X.mean(0)) @ rng.normal(size=(2, X.shape[1], classes))
    if changed:
        scores[: rows - changed] = old[: rows - changed]
    y = (signal * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(1)
    return X[:rows], X[rows:], y[:rows], y[rows:]


SIMULATED = {
    "3 classes, 2 features, 500 rows, noisy": partial(simulate, 500, 2, 3, 0.3),
    "5 classes, 800 features, 3,000 rows": partial(simulate, sized(3000, 100), 800, 5, 1),
    "10 classes, 2 features, 5,000 rows, separable": partial(simulate, 5000, 2, 10, 20),
    "10 classes, 100 correlated features, 3,000 rows": partial(simulate, 3000, 100, 10, 1, shared=0.9),
    "26 classes, 20 features, 500 rows, noisy": partial(simulate, 500, 20, 26, 0.3),
    "26 classes, 20 features, 5,000 rows, noisy": partial(simulate, 5000, 20, 26, 0.3),
    "26 classes, 10 features, 200,000 rows": partial(simulate, sized(200_000, 500), 10, 26, 2),
    "26 classes, 160 one-hot features, 5,000 rows": partial(simulate, 5000, 8, 26, 4, levels=20),
    "26 classes, 160 one-hot features, 5,000 rows, noisy": partial(simulate, 5000, 8, 26, 1, levels=20),
    "26 classes, 16 features, a change at row 15,000 of 20,000": partial(simulate, 20_000, 16, 26, 3, changed=5000),
    "100 classes, 10 features, 500 rows": partial(simulate, 500, 10, 100, 1),
    "100 classes, 30 features, 5,000 rows": partial(simulate, 5000, 30, 100, 3),
}


def held_out_loss(model, X, y):
    if y.dtype.kind == "f":
        return mean_squared_error(y, model.predict(X))
    return log_loss(y, model.predict_proba(X)[:, np.argsort(model.classes_)], labels=sorted(model.classes_))


def one_pass(X, fresh_X, y, fresh_y, **settings):
    """The held-out loss, and the model's own estimate of it."""
    model = of.OnlineModel(**settings)
    model.learn_many(X, y)
    return held_out_loss(model, fresh_X, fresh_y), model.estimate


def batch(X, fresh_X, y, fresh_y):
    """The held-out loss under whichever penalty makes it least, which flatters scikit-learn."""
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer((numbers, make_column_selector(dtype_include="number")), remainder=categories)
    X, fresh_X = encoder.fit_transform(X), encoder.transform(fresh_X)
    models = (
        Ridge(penalty) if y.dtype.kind == "f" else LogisticRegression(C=1 / penalty, solver="newton-cg", tol=1e-6)
        for penalty in PENALTIES
    )
    return min(held_out_loss(model.fit(X, y), fresh_X, fresh_y) for model in models)


def beside_batch(folder):
    print("| Data | One pass | Batch | Behind, mean | Behind, worst seed | Estimate |\n" + "|---" * 6 + "|")
    for name, file in FILES.items():
        X, y = read(folder, *file)
        splits = (split(X, y, seed) for seed in SEEDS)
        ours, estimates, theirs = np.transpose([(*one_pass(*parts), batch(*parts)) for parts in splits])
        behind = ours / theirs - 1
        cells = f"{ours.mean():.4g} | {theirs.mean():.4g} | {behind.mean():+.1%} | {behind.max():+.1%}"
        print(f"| {name} | {cells} | {estimates.mean():.4g} |", flush=True)
    print()


def beside_plain_step(problems):
    print('| Problem | Default | `OGD(loss="softmax")` | Change, mean | Change, worst seed | Estimate |')
    print("|---" * 6 + "|")
    for name, draw in problems.items():
        runs = []
        for parts in map(draw, SEEDS):
            classes = np.union1d(*parts[2:])
            plain, _ = one_pass(*parts, classes=classes, learner=of.OGD(loss="softmax"))
            runs.append((*one_pass(*parts, classes=classes), plain))
        ours, estimates, plain = np.transpose(runs)
        change = ours / plain - 1
        cells = f"{ours.mean():.3f} | {plain.mean():.3f} | {change.mean():+.0%} | {change.max():+.0%}"
        print(f"| {name} | {cells} | {estimates.mean():.3f} |", flush=True)


def main():
    warnings.filterwarnings("ignore", category=UserWarning, module=__name__)  # some problems drift, or are hopeless
    tables = {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in ("iris", "wine", "digits")}
    if folder := sized(os.environ.get("OEUVRE_DATA"), None):
        beside_batch(folder)
        tables |= {"letters": read(folder, *FILES["letters"]), "MNIST, 5,000 rows": read(folder, *MNIST)}
    beside_plain_step({name: partial(split, *table) for name, table in tables.items()} | SIMULATED)


if __name__ == "__main__":
    main()
