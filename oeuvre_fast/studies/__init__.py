"""Simulation studies: how close does each estimator come to the true loss, over many seeds?"""

from oeuvre_fast._naming import publish
from oeuvre_fast.studies._experiments import experiments
from oeuvre_fast.studies._file import _AtLearnersRate
from oeuvre_fast.studies._own_stream import Stream
from oeuvre_fast.studies._plan import Cell, Entry, Member, Place, Plan, Sweep, Tuned
from oeuvre_fast.studies._results import Results
from oeuvre_fast.studies._streams import Classification, Experts, LinearRegression
from oeuvre_fast.studies._study import Study
from oeuvre_fast.studies._table_stream import Table

__all__ = [
    "Classification",
    "Experts",
    "LinearRegression",
    "Results",
    "Stream",
    "Study",
    "Sweep",
    "Table",
    "Tuned",
    "experiments",
]


publish(__name__, Cell, Entry, Member, Place, Plan, _AtLearnersRate)
