"""The monitors and the stopping rule in checkpoints and in the examples."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import oeuvre_fast as of

EXAMPLES = Path(__file__).parents[2] / "examples"
STEADY = np.random.default_rng(0).normal(size=9000) ** 2
LOSSES = STEADY * np.repeat([1, 4, 1, 1, 4, 0.5], 1500)
KEYS = ["north", 7] * 4500


@pytest.mark.parametrize(
    ("make", "columns", "outcome"),
    [
        (of.Monitor, (LOSSES,), lambda monitor: monitor.alerts),
        (of.KeyedMonitor, (KEYS, LOSSES), lambda monitor: monitor.alerts),
        (lambda: of.EarlyStopping(target=1.1), (STEADY, STEADY), lambda rule: rule.stopped and rule.message),
    ],
)
@pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")
def test_a_checkpoint_continues_the_stream(make, columns, outcome, tmp_path):
    whole, first = make(), make()
    whole.update_many(*columns)
    first.update_many(*(column[:2011] for column in columns))
    of.save(first, tmp_path / "state")
    resumed = of.load(tmp_path / "state")
    resumed.update_many(*(column[2011:] for column in columns))
    assert outcome(whole) and outcome(resumed) == outcome(whole)
    np.testing.assert_array_equal(resumed.estimate, whole.estimate)


@pytest.fixture
def example(tmp_path, monkeypatch):
    def run(name):
        monkeypatch.setenv("MPLBACKEND", "Agg")
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "picture.png")])
        names = runpy.run_path(str(EXAMPLES / name))
        names["pyplot"].close("all")
        assert (tmp_path / "picture.png").stat().st_size > 10_000
        return names

    return run


def test_the_monitoring_example_finds_each_fault_once(example):
    names = example("monitoring.py")
    for alert, (start, _) in zip(names["monitor"].alerts, names["FAULTS"], strict=True):
        assert start < alert.step < start + 500


def test_the_stopping_example_leaves_good_models(example, capsys):
    names = example("stopping.py")
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines() if "other" in line]
    assert len(losses) == 2 and max(losses) < names["TARGET"]
