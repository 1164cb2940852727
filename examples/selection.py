"""Choose between two linear models and two networks in one pass.

The data are the UCI image segments (Vision Group, University of Massachusetts), which ship with River.

python examples/selection.py [picture.png]
"""

import sys

import numpy as np
from matplotlib import pyplot
from river import datasets

import oeuvre_fast as of

rows = list(datasets.ImageSegments())
np.random.default_rng(0).shuffle(rows)
X, y = np.array([list(x.values()) for x, _ in rows]), np.array([label for _, label in rows])

learners = {
    "linear, small steps": of.OGD(loss="softmax", learning_rate=0.05),
    "linear": of.OGD(loss="softmax"),
    "network, 3 units": of.MLP(loss="softmax", hidden=3),
    "network, 64 units": of.MLP(loss="softmax", hidden=64),
}
candidates = {name: of.Standardised(learner) for name, learner in learners.items()}
selection, tables = of.Selection(candidates), []
for start in range(0, len(y), 50):
    tables.append(selection.update_many(X[start : start + 50], y[start : start + 50]).table())
print(selection)

figure, (above, below) = pyplot.subplots(2, sharex=True, figsize=(8, 5), height_ratios=(4, 1), layout="constrained")
for position, name in enumerate(candidates):
    own = [row for table in tables for row in table if row.name == name]
    steps, loss, lower, upper = np.array([(row.steps, row.loss, row.lower, row.upper) for row in own]).T
    above.plot(steps, loss, color=f"C{position}", label=name)
    above.fill_between(steps, lower, upper, color=f"C{position}", alpha=0.15, linewidth=0)
    leads = np.flatnonzero(selection.leader == position) + 1
    below.plot(leads, np.full(len(leads), position), "|", color=f"C{position}")
above.set(ylabel="current log loss, 95% interval", ylim=(0, 2))
above.legend(frameon=False, loc="upper right")
below.set(xlabel="step", ylabel="leader", yticks=range(len(candidates)), yticklabels=candidates, ylim=(3.6, -0.6))
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "selection.png", dpi=110)
