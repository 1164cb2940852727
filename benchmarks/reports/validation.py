"""Figures for docs/accuracy.md: how well `Tracker` follows a validation set whose rows repeat."""

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import oeuvre_fast as of
from benchmarks.common import sized
from oeuvre_fast.adapters.torch import Tracker

RUNS, EPOCHS, TRAINING, HELD_OUT = sized(10, 1), sized(20, 2), 896, 300
# Each case's learning rate, by epoch.
CASES = {
    "0.1": lambda epoch: 0.1,
    "0.5": lambda epoch: 0.5,
    "0.5, times 0.7 each epoch": lambda epoch: 0.5 * 0.7**epoch,
}
ESTIMATORS = of.Oeuvre, of.BlendedOeuvre


def run(seed, rate, X, y):
    """At each step after the first epoch: the estimates, their intervals, and the exact losses on two sets of rows."""
    torch.manual_seed(seed)
    training, held_out, unused = torch.randperm(len(y)).tensor_split([TRAINING, TRAINING + HELD_OUT])
    network, loss = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10)), nn.CrossEntropyLoss()
    validation = DataLoader(TensorDataset(X[held_out], y[held_out]), 16, shuffle=True)
    trackers = [Tracker(network, loss, estimator=make(), validation=validation) for make in ESTIMATORS]
    for epoch in range(EPOCHS):
        optimiser = torch.optim.SGD(network.parameters(), lr=rate(epoch))
        for batch in training[torch.randperm(TRAINING)].split(32):
            for tracker in trackers:
                tracker.update()
            if epoch:
                exact = [loss(network(X[rows]), y[rows]).item() for rows in (held_out, unused)]
                yield [(tracker.estimate, *tracker.interval(), *exact) for tracker in trackers]
            optimiser.zero_grad()
            loss(network(X[batch]), y[batch]).backward()
            optimiser.step()


def main():
    X, y = load_digits(return_X_y=True)
    X, y = torch.tensor(X / 16).float(), torch.tensor(y)
    print("| Learning rate | Estimator | Error | Half-width | Holds the validation loss | Holds the loss on new rows |")
    print("|---|---|---|---|---|---|")
    for case, rate in CASES.items():
        steps = np.array([step for seed in range(RUNS) for step in run(seed, rate, X, y)])
        for make, (estimate, lower, upper, held_out, unused) in zip(ESTIMATORS, steps.transpose(1, 2, 0), strict=True):
            shares = [np.median(abs(estimate / held_out - 1)), np.median((upper - lower) / 2 / held_out)]
            shares += [np.mean((lower <= exact) & (exact <= upper)) for exact in (held_out, unused)]
            print(f"| {case} | `{make.__name__}` |", *(f"{share:.1%} |" for share in shares))


if __name__ == "__main__":
    main()
