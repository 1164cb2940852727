"""A study of a user's code knows its own folder, and no other study can write there meanwhile."""

import importlib
import os
import sys

import pytest

import oeuvre_fast as of
from oeuvre_fast.studies import LinearRegression, Study, Tuned

HELPERS = """

POWER = 0.5

def power():
    return 0.5
"""
JOB = """
import dataclasses, functools, numba, oeuvre_fast as of, own_helpers
from own_helpers import power

def pinball(score, y):
    return max(0.9 * (y - score), 0.1 * (score - y))

@dataclasses.dataclass
class Schedule:
    power: float

    def rate(self, t):
        return t**-self.power

class Rate:
    def __init__(self, power):
        self.power = power

    def __call__(self, t):
        return t**-self.power

schedule = Schedule(0.25)
"""


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Define the user's code anew, as another process would, with one piece of its text changed."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def define(parts, old="", new=""):
        (tmp_path / "own_helpers.py").write_text(HELPERS.replace(old, new))
        sys.modules.pop("own_helpers", None)
        importlib.invalidate_caches()
        exec(f"{JOB}\nparts = dict({parts})".replace(old, new), names := {"__name__": "__main__"})
        usual = {"streams": LinearRegression(population=20), "learners": of.OGD(), "estimators": of.EMA()}
        return Study(**usual | names["parts"], seeds=2, steps=20)

    return define


@pytest.mark.parametrize(
    ("parts", "old", "new"),
    [
        ("learners=of.OGD(loss=pinball)", "0.9", "0.8"),
        ("learners=of.OGD(metric=numba.njit(lambda score, y: abs(score - y)))", "abs(", "2 * abs("),
        ("estimators=[of.Oeuvre(stability=lambda t: 1 / t), of.Oeuvre(stability=lambda t: 2 / t)]", "2 /", "3 /"),
        ("estimators=of.Oeuvre(stability=Rate(0.75))", "0.75", "1"),
        ("estimators=of.Oeuvre(stability=functools.partial(lambda p, t: t**-p, 0.75))", "0.75", "1"),
        ("estimators={'a': of.Oeuvre(stability=schedule.rate)}", "0.25", "1"),
        ("estimators=of.Oeuvre(stability=lambda t: t**-schedule.power)", "0.25", "1"),
        ("estimators=of.Oeuvre(stability=lambda t: t**-power())", "return 0.5", "return 1"),
        ("estimators=of.Oeuvre(stability=lambda t: t**-own_helpers.POWER)", "POWER = 0.5", "POWER = 1"),
        ("estimators=of.Oeuvre(stability=lambda t: 1 if t in {1, 7} else 1 / t)", "7}", "8}"),
    ],
)
def test_the_same_code_resumes_and_changed_code_is_refused(tmp_path, define, parts, old, new):
    first = define(parts)
    results = first.run(tmp_path / "out")
    for again in first, define(parts):
        assert again.run(tmp_path / "out", progress=pytest.fail) == results
    with pytest.raises(ValueError, match="other settings"):
        define(parts, old, new).run(tmp_path / "out")


def test_tuned_functions_are_named_without_their_addresses():
    tuned = Tuned(of.Oeuvre, stability=[lambda t: 1 / t])
    results = Study(streams=LinearRegression(), learners=of.OGD(), estimators=tuned, seeds=2, steps=20).run()
    assert results.summary["setting"][0].as_py().endswith("<lambda>>)")


def test_a_second_study_is_refused_while_the_first_runs(tmp_path):
    study = Study(streams=LinearRegression(), learners=of.OGD(), estimators=of.EMA(), seeds=2, steps=20)
    refusals = []

    def intrude(done, total):
        with pytest.raises(ValueError, match="another study is running"):
            study.run(tmp_path)
        refusals.append(done)

    assert study.run(tmp_path, progress=intrude) == study.run(tmp_path)
    assert refusals and not [name for name in os.listdir(tmp_path) if name.startswith(".")]
