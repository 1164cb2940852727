"""The current loss of a model that learns from a stream, with a confidence interval."""

from typing import TYPE_CHECKING

from oeuvre_fast import extend as extend
from oeuvre_fast._core import catalogue as _catalogue
from oeuvre_fast._naming import publish as _publish
from oeuvre_fast._older.modules import serve_old_modules as _serve_old_modules
from oeuvre_fast._version import __version__ as __version__
from oeuvre_fast.checkpoint import load as load
from oeuvre_fast.checkpoint import register as register
from oeuvre_fast.checkpoint import save as save
from oeuvre_fast.evaluation import evaluate as evaluate
from oeuvre_fast.metrics._comparison import compare as compare
from oeuvre_fast.selection._selection import select as select

# The classes come from the catalogue, which type checkers and editors cannot follow. Only they read these lines.
if TYPE_CHECKING:
    from oeuvre_fast._core.errors import DependenceWarning as DependenceWarning
    from oeuvre_fast._core.errors import DivergenceError as DivergenceError
    from oeuvre_fast._core.errors import HugeLossWarning as HugeLossWarning
    from oeuvre_fast._core.errors import WildValueWarning as WildValueWarning
    from oeuvre_fast.checkpoint import CheckpointError as CheckpointError
    from oeuvre_fast.estimators._adwin import ADWIN as ADWIN
    from oeuvre_fast.estimators._base import Trace as Trace
    from oeuvre_fast.estimators._blended import BlendedOeuvre as BlendedOeuvre
    from oeuvre_fast.estimators._means import EMA as EMA
    from oeuvre_fast.estimators._means import FadingFactor as FadingFactor
    from oeuvre_fast.estimators._means import PolynomialMean as PolynomialMean
    from oeuvre_fast.estimators._means import Prequential as Prequential
    from oeuvre_fast.estimators._means import SlidingWindow as SlidingWindow
    from oeuvre_fast.estimators._oeuvre import Oeuvre as Oeuvre
    from oeuvre_fast.learners._averaged import Averaged as Averaged
    from oeuvre_fast.learners._ftl import FTL as FTL
    from oeuvre_fast.learners._ftrl import FTRL as FTRL
    from oeuvre_fast.learners._hedge import Hedge as Hedge
    from oeuvre_fast.learners._mlp import MLP as MLP
    from oeuvre_fast.learners._ogd import OGD as OGD
    from oeuvre_fast.learners._omd import OMD as OMD
    from oeuvre_fast.learners._rda import RDA as RDA
    from oeuvre_fast.learners._standardised import Standardised as Standardised
    from oeuvre_fast.losses import Huber as Huber
    from oeuvre_fast.metrics._comparison import Comparison as Comparison
    from oeuvre_fast.metrics._scorecard import Scorecard as Scorecard
    from oeuvre_fast.model._online import OnlineModel as OnlineModel
    from oeuvre_fast.monitoring._keyed import KeyedMonitor as KeyedMonitor
    from oeuvre_fast.monitoring._monitor import Alert as Alert
    from oeuvre_fast.monitoring._monitor import Monitor as Monitor
    from oeuvre_fast.selection._selection import Selection as Selection
    from oeuvre_fast.selection._standings import Standing as Standing
    from oeuvre_fast.stopping._early_stopping import EarlyStopping as EarlyStopping

_classes = _catalogue.by_name(object)
globals().update(_classes)

_others = ["__version__", "compare", "evaluate", "extend", "load", "register", "save", "select"]
__all__ = list(_classes) + _others

_publish(__name__, *_catalogue.held_by_pickles())
_serve_old_modules()
