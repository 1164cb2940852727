"""Simulation studies: how close does each estimator come to the true loss, over many seeds?"""

from oeuvre_fast.studies.catalogue import experiments
from oeuvre_fast.studies.own_stream import Stream
from oeuvre_fast.studies.results import Results
from oeuvre_fast.studies.streams.classification import Classification
from oeuvre_fast.studies.streams.experts import Experts
from oeuvre_fast.studies.streams.regression import LinearRegression
from oeuvre_fast.studies.streams.table import Table
from oeuvre_fast.studies.study import Study
from oeuvre_fast.studies.tuned import Tuned

__all__ = [
    "Classification",
    "Experts",
    "LinearRegression",
    "Results",
    "Stream",
    "Study",
    "Table",
    "Tuned",
    "experiments",
]
