"""A changed setting applies, or is refused."""

import copy
import inspect

import pytest

import oeuvre_fast as of
from oeuvre_fast import studies

OBJECTS = [
    *(kind() for kind in (of.OGD, of.OMD, of.FTRL, of.RDA, of.FTL, of.MLP, of.Hedge, of.Huber, of.Oeuvre, of.ADWIN)),
    *(kind() for kind in (of.SlidingWindow, of.EMA, of.FadingFactor, of.PolynomialMean, of.Monitor, of.KeyedMonitor)),
    of.Standardised(of.OGD()),
    of.Averaged(of.OGD()),
    of.EarlyStopping(target=1),
    of.Selection([of.OGD()]),
    studies.LinearRegression(),
    studies.Study(streams=studies.LinearRegression(), learners=of.OGD(), estimators=of.EMA()),
]


@pytest.mark.parametrize("made", OBJECTS, ids=lambda made: type(made).__name__)
def test_every_argument_is_fixed_on_an_object_and_its_copy(made):
    for one in made, copy.deepcopy(made):
        for name in inspect.signature(type(one)).parameters.keys() - {"callback"}:
            with pytest.raises(AttributeError, match=f"{name} cannot be changed"):
                setattr(one, name, 1)


def test_so_are_the_settings_that_an_object_takes_from_another():
    for made, name in (of.Standardised(of.OGD()), "loss"), (of.Prequential(), "factor"):
        with pytest.raises(AttributeError, match="cannot be changed"):
            setattr(made, name, 0.5)


def test_a_new_callback_applies():
    monitor, keyed, alerts = of.Monitor(limit=0.5), of.KeyedMonitor(limit=0.5), []
    monitor.callback = keyed.callback = alerts.append
    monitor.update_many([0.9, 1.1] * 100)
    keyed.update_many(["a"] * 200, [0.9, 1.1] * 100)
    assert [alert.key for alert in alerts] == [None, "a"]
    with pytest.raises(TypeError, match="callback must be a function"):
        monitor.callback = 3
