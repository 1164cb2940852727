"""The current loss of a model that learns from a stream, with a confidence interval."""

from oeuvre_fast import extend
from oeuvre_fast._version import __version__
from oeuvre_fast.applications.alerts import Alert
from oeuvre_fast.applications.keyed import KeyedMonitor
from oeuvre_fast.applications.monitoring import Monitor
from oeuvre_fast.applications.selection import Selection, Standing, select
from oeuvre_fast.applications.stopping import EarlyStopping
from oeuvre_fast.checkpoint import CheckpointError, load, register, save
from oeuvre_fast.errors import DependenceWarning, DivergenceError
from oeuvre_fast.estimators.adwin import ADWIN
from oeuvre_fast.estimators.blended import BlendedOeuvre
from oeuvre_fast.estimators.ema import EMA
from oeuvre_fast.estimators.fading import FadingFactor, Prequential
from oeuvre_fast.estimators.oeuvre import Oeuvre
from oeuvre_fast.estimators.window import SlidingWindow
from oeuvre_fast.evaluation import evaluate
from oeuvre_fast.learners.averaged import Averaged
from oeuvre_fast.learners.ftl import FTL
from oeuvre_fast.learners.ftrl import FTRL
from oeuvre_fast.learners.hedge import Hedge
from oeuvre_fast.learners.mlp import MLP
from oeuvre_fast.learners.ogd import OGD
from oeuvre_fast.learners.omd import OMD
from oeuvre_fast.learners.rda import RDA
from oeuvre_fast.learners.standardised import Standardised
from oeuvre_fast.losses import Huber
from oeuvre_fast.trace import Trace

__all__ = [
    "ADWIN",
    "EMA",
    "FTL",
    "FTRL",
    "MLP",
    "OGD",
    "OMD",
    "RDA",
    "Alert",
    "Averaged",
    "BlendedOeuvre",
    "CheckpointError",
    "DependenceWarning",
    "DivergenceError",
    "EarlyStopping",
    "FadingFactor",
    "Hedge",
    "Huber",
    "KeyedMonitor",
    "Monitor",
    "Oeuvre",
    "Prequential",
    "Selection",
    "SlidingWindow",
    "Standardised",
    "Standing",
    "Trace",
    "__version__",
    "evaluate",
    "extend",
    "load",
    "register",
    "save",
    "select",
]
