"""The current loss of a model that learns from a stream, with a confidence interval."""

from oeuvre_fast import extend
from oeuvre_fast._core.errors import DataError, DependenceWarning, DivergenceError, HugeLossWarning, WildValueWarning
from oeuvre_fast._inputs.columns import SortedWarning
from oeuvre_fast._naming import publish as _publish
from oeuvre_fast._older.modules import serve_old_modules as _serve_old_modules
from oeuvre_fast._version import __version__
from oeuvre_fast.checkpoint import CheckpointError, load, register, save
from oeuvre_fast.estimators._adwin import ADWIN
from oeuvre_fast.estimators._base import Trace
from oeuvre_fast.estimators._blended import BlendedOeuvre
from oeuvre_fast.estimators._means import EMA, FadingFactor, PolynomialMean, Prequential, SlidingWindow
from oeuvre_fast.estimators._oeuvre import GuaranteedOeuvre, Oeuvre
from oeuvre_fast.estimators._rate_rule import Stability
from oeuvre_fast.evaluation import evaluate
from oeuvre_fast.learners._averaged import Averaged
from oeuvre_fast.learners._base import NotFittedError
from oeuvre_fast.learners._ftl import FTL
from oeuvre_fast.learners._ftrl import FTRL
from oeuvre_fast.learners._hedge import Hedge
from oeuvre_fast.learners._mlp import MLP
from oeuvre_fast.learners._ogd import OGD
from oeuvre_fast.learners._omd import OMD
from oeuvre_fast.learners._rda import RDA
from oeuvre_fast.learners._standardised import Standardised
from oeuvre_fast.losses import FunctionLoss, Huber
from oeuvre_fast.metrics._comparison import Comparison, compare
from oeuvre_fast.metrics._readings import Score
from oeuvre_fast.metrics._scorecard import Scorecard
from oeuvre_fast.metrics._watching import MetricAlert, MetricMonitor
from oeuvre_fast.model._online import OnlineModel, ServedLoss
from oeuvre_fast.model._serving import IdError
from oeuvre_fast.monitoring._keyed import KeyedMonitor
from oeuvre_fast.monitoring._monitor import Alert, Monitor
from oeuvre_fast.selection._selection import Selection, select
from oeuvre_fast.selection._standings import Standing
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
    "Comparison",
    "DependenceWarning",
    "DivergenceError",
    "EarlyStopping",
    "FadingFactor",
    "Hedge",
    "Huber",
    "HugeLossWarning",
    "KeyedMonitor",
    "Monitor",
    "Oeuvre",
    "OnlineModel",
    "PolynomialMean",
    "Prequential",
    "Scorecard",
    "Selection",
    "SlidingWindow",
    "Standardised",
    "Standing",
    "Trace",
    "WildValueWarning",
    "__version__",
    "compare",
    "evaluate",
    "extend",
    "load",
    "register",
    "save",
    "select",
]

# These are not public, but a checkpoint or a pickle may hold them, so their names never change.
_publish(
    __name__,
    Stability,
    GuaranteedOeuvre,
    MetricMonitor,
    FunctionLoss,
    DataError,
    SortedWarning,
    NotFittedError,
    IdError,
    ServedLoss,
    MetricAlert,
    Score,
)
_serve_old_modules()
