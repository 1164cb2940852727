"""The current loss of a model that learns from a stream, with a confidence interval."""

from oeuvre_fast import extend
from oeuvre_fast._core.errors import DependenceWarning, DivergenceError
from oeuvre_fast._core.moved import serve_old_modules as _serve_old_modules
from oeuvre_fast._version import __version__
from oeuvre_fast.checkpoint import CheckpointError, load, register, save
from oeuvre_fast.estimators._adwin import ADWIN
from oeuvre_fast.estimators._blended import BlendedOeuvre
from oeuvre_fast.estimators._ema import EMA
from oeuvre_fast.estimators._fading import FadingFactor, Prequential
from oeuvre_fast.estimators._oeuvre import Oeuvre
from oeuvre_fast.estimators._trace import Trace
from oeuvre_fast.estimators._window import SlidingWindow
from oeuvre_fast.evaluation import evaluate
from oeuvre_fast.learners._averaged import Averaged
from oeuvre_fast.learners._ftl import FTL
from oeuvre_fast.learners._ftrl import FTRL
from oeuvre_fast.learners._hedge import Hedge
from oeuvre_fast.learners._mlp import MLP
from oeuvre_fast.learners._ogd import OGD
from oeuvre_fast.learners._omd import OMD
from oeuvre_fast.learners._rda import RDA
from oeuvre_fast.learners.standardised import Standardised
from oeuvre_fast.losses import Huber
from oeuvre_fast.monitoring._alerts import Alert
from oeuvre_fast.monitoring._keyed import KeyedMonitor
from oeuvre_fast.monitoring._monitor import Monitor
from oeuvre_fast.selection._selection import Selection, Standing, select
from oeuvre_fast.stopping._early_stopping import EarlyStopping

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

_serve_old_modules()
