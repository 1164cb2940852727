"""Stop one pass over real data with no validation set, and check the model on the rows that were never needed.

The data are the UCI Statlog (Shuttle) sensor readings, as shipped with River.
Run `python examples/stopping.py [PICTURE]`, with the river and plot extras.
"""

import sys

import numpy as np
from matplotlib import pyplot
from river import datasets

import oeuvre_fast as of

TARGET = 0.04

rows = np.array([[*x.values(), y] for x, y in datasets.Shuttle()], dtype=float)
np.random.default_rng(0).shuffle(rows)
X, y = rows[:, :-1], rows[:, -1].astype(int)

whole_pass = of.evaluate(of.Standardised(of.OGD(loss="logistic")), X, y, estimator=of.BlendedOeuvre())
ax = whole_pass.plot(label="log loss of a whole pass")
ax.axhline(TARGET, color="0.5", linestyle=":", label="target")

for colour, rule in ("C1", of.EarlyStopping(target=TARGET)), ("C2", of.EarlyStopping(tolerance=0.015)):
    learner = of.Standardised(of.OGD(loss="logistic"))
    used = len(of.evaluate(learner, X, y, stop=rule))
    print(rule.message)
    if used < len(y):
        margins = (2 * y[used:] - 1) * learner.decision_function(X[used:])
        loss = np.logaddexp(0, -margins).mean()
        print(f"  its loss on the other {len(y) - used:,} rows is {loss:.4f}")
        ax.axvline(used, color=colour, linewidth=1, label=f"{rule} stops")
        ax.plot(used, loss, "o", color=colour, label="its loss on the unused rows")

ax.legend(frameon=False, loc="upper right")
if len(sys.argv) > 1:
    pyplot.savefig(sys.argv[1], dpi=110)
else:
    pyplot.show()
