"""Watch a classifier in service while some of its sensors fail twice.

The data are the UCI Statlog (Shuttle) sensor readings, as shipped with River. The two faults are put in here.
Run `python examples/monitoring.py [PICTURE]`, with the river and plot extras.
"""

import sys

import numpy as np
from matplotlib import pyplot
from river import datasets

import oeuvre_fast as of

FAULTS = (15_000, 20_000), (33_000, 38_000)

rows = np.array([[*x.values(), y] for x, y in datasets.Shuttle()], dtype=float)
np.random.default_rng(0).shuffle(rows)
X, y = rows[:, :-1], rows[:, -1]
for start, stop in FAULTS:
    X[start:stop, [0, 6, 8]] = np.median(X[:, [0, 6, 8]], axis=0)  # these readings stick

monitor = of.Monitor()  # it logs each alert as a warning
trace = of.evaluate(of.Standardised(of.OGD(loss="logistic")), X, y, estimator=monitor)

ax = trace.plot(label="log loss")
for i, fault in enumerate(FAULTS):
    ax.axvspan(*fault, color="0.92", zorder=0, label=None if i else "sensors stuck")
for i, alert in enumerate(monitor.alerts):
    ax.axvline(alert.step, color="C3", linewidth=1, label=None if i else "alert")
ax.legend(frameon=False, loc="upper right")
if len(sys.argv) > 1:
    pyplot.savefig(sys.argv[1], dpi=110)
else:
    pyplot.show()
