"""Figures for docs/accuracy.md: wrong stops, and rows and loss beside a hold-out set with patience."""

import copy
import warnings

import numpy as np

import oeuvre_fast as of
from benchmarks.common import sized
from benchmarks.reports.monitoring import CASES, heading, row

RUNS, HOLD_OUT_RUNS, ROWS = sized((100, 50, 100_000), (2, 2, 1000))
HELD, CHECK_EVERY, PATIENCE = ROWS // 10, ROWS // 100, 5


def stop_step(current, previous, **settings):
    rule = of.EarlyStopping(**settings)
    rule.update_many(current, previous, every=len(current))
    return rule.steps if rule.stopped else None


def share(wrong):
    return f"{sum(wrong)} of {len(wrong)}"


def wrong_stops():
    heading("Stream", "Target 10% over", "Target 30% over", "Target out of reach", "Plateau 10%", "Plateau 25%")
    for name, (simulate, steps) in CASES.items():
        steps, results = sized(2 * steps, 400), [[] for _ in range(5)]
        for a, p, truth in zip(*simulate(RUNS, steps, seed=17)[:3], strict=True):
            known = np.flatnonzero(np.isfinite(truth))
            truth = np.interp(np.arange(steps), known, truth[known])
            final, seen = truth[-steps // 10 :].mean(), steps // 4
            for wrong, factor in zip(results, (1.1, 1.3), strict=False):
                if step := stop_step(a, p, target=factor * final):
                    wrong.append(truth[step - 1] > factor * final)
            results[2].append(bool(stop_step(a, p, target=0.99 * truth.min())))
            for wrong, part in zip(results[3:], (0.1, 0.25), strict=True):
                if step := stop_step(a[:seen], p[:seen], tolerance=part * final):
                    wrong.append(truth[step - 1] - truth[4 * step - 1] > part * final)
        row(name, *map(share, results))


class Regression:
    """Twenty standard normal features, and noise of variance 1."""

    def __init__(self, rng, **settings):
        self.rng, self.weights, self.learner = rng, rng.normal(size=20) / 2, of.OGD(**settings)

    def draw(self, rows):
        X = self.rng.standard_normal((rows, 20))
        return X, X @ self.weights + self.rng.standard_normal(rows)

    def loss(self, learner, X, y):
        return np.mean((learner.predict(X) - y) ** 2)

    def truth(self, learner):
        return 1 + np.sum((learner.coef_ - self.weights) ** 2) + learner.intercept_**2


class Digits:
    """Odd or even, on scikit-learn's digits drawn with replacement."""

    def __init__(self, rng, table):
        self.rng, self.X, self.y = rng, (table.data - table.data.mean(0)) / 8, np.where(table.target % 2, 1, -1)
        self.learner = of.OGD(loss="logistic", learning_rate=0.2)

    def draw(self, rows):
        picked = self.rng.integers(len(self.y), size=rows)
        return self.X[picked], self.y[picked]

    def loss(self, learner, X, y):
        return np.logaddexp(0, -y * learner.decision_function(X)).mean()

    def truth(self, learner):
        return self.loss(learner, self.X, self.y)


def with_rule(problem, X, y, **settings):
    learner = copy.deepcopy(problem.learner)
    trace = of.evaluate(learner, X, y, stop=of.EarlyStopping(**settings), every=len(y))
    return trace.step[-1], problem.truth(learner)


def with_hold_out(problem, X, y, target=None, min_delta=0.0):
    """Stop at the target if there is one, or else when the held-out loss has not fallen for some checks."""
    learner, best, stale = copy.deepcopy(problem.learner), np.inf, 0
    for end in range(HELD + CHECK_EVERY, ROWS + 1, CHECK_EVERY):
        of.evaluate(learner, X[end - CHECK_EVERY : end], y[end - CHECK_EVERY : end], every=ROWS)
        loss = problem.loss(learner, X[:HELD], y[:HELD])
        best, stale = (loss, 0) if loss < best - min_delta else (best, stale + 1)
        if loss < target if target else stale == PATIENCE:
            break
    return end, problem.truth(learner)


def beside_hold_out():
    from sklearn.datasets import load_digits

    digits = load_digits()
    problems = {
        "regression": (lambda rng: Regression(rng, learning_rate=0.02), 1.1, 0.03),
        "slow regression": (lambda rng: Regression(rng, learning_rate=0.004), 1.1, 0.03),
        "constant step": (lambda rng: Regression(rng, learning_rate=0.001, power=0), 1.1, 0.03),
        "digits, log loss": (lambda rng: Digits(rng, digits), 0.22, 0.02),
    }
    heading("Problem", "Rule", "Rows used", "True loss", "Wrong")
    for name, (make, target, tolerance) in problems.items():
        rules = {
            f"`target={target}`": (with_rule, {"target": target}),
            f"hold-out under {target}": (with_hold_out, {"target": target}),
            f"`tolerance={tolerance}`": (with_rule, {"tolerance": tolerance}),
            f"patience, least gain {tolerance}": (with_hold_out, {"min_delta": tolerance}),
            "patience, any gain": (with_hold_out, {}),
        }
        results = {label: [] for label in rules}
        for seed in range(HOLD_OUT_RUNS):
            problem = make(np.random.default_rng(seed))
            X, y = problem.draw(ROWS)
            of.evaluate(finished := copy.deepcopy(problem.learner), X, y, every=ROWS)
            for label, (run, settings) in rules.items():
                rows, loss = run(problem, X, y, **settings)
                highest = target if "target" in settings else problem.truth(finished) + tolerance
                results[label].append((rows, loss, rows < ROWS and loss > highest))
        for label, result in results.items():
            rows, loss, wrong = np.transpose(result)
            row(name, label, f"{np.median(rows):,.0f}", f"{loss.mean():.3f}", f"{wrong.mean():.0%}")


def main():
    warnings.simplefilter("ignore", of.DependenceWarning)
    wrong_stops()
    beside_hold_out()


if __name__ == "__main__":
    main()
