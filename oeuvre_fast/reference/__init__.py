"""The same equations in plain NumPy: slow, short, and sharing no code with the kernels that are tested against them.

The constants are written out again here, on purpose, but for the tables of fitted ones. Unless a file says otherwise,
they are this project's own choices, and no theorem gives their values.
"""

import sys

from oeuvre_fast._naming import publish
from oeuvre_fast.reference._baselines import adwin, ema, fading_factor, polynomial_mean, prequential, sliding_window
from oeuvre_fast.reference._blended import Blend, anchored_oeuvre, blended
from oeuvre_fast.reference._design_effect import Readings, design_effects
from oeuvre_fast.reference._features import DenseColumn, SparseColumn, indexed_rows
from oeuvre_fast.reference._learners import FTL, FTRL, MLP, OGD, DualAveraging, ExponentiatedGradient, Hedge
from oeuvre_fast.reference._metrics import (
    cluster_effect,
    macro_losses,
    precision_losses,
    ranking_losses,
    ratio_losses,
    verdicts,
)
from oeuvre_fast.reference._model import (
    Averaged,
    Loss,
    Model,
    Standardised,
    anchor_losses,
    error_rate,
    loss_pairs,
    no_slope,
    softmax,
    softmax_slope,
)
from oeuvre_fast.reference._monitoring import Alarm, monitor
from oeuvre_fast.reference._oeuvre import Result, oeuvre, oeuvre_with_rate
from oeuvre_fast.reference._selection import leaders
from oeuvre_fast.reference._stopping import Stop, early_stop

__all__ = [
    "FTL",
    "FTRL",
    "MLP",
    "OGD",
    "Averaged",
    "DualAveraging",
    "ExponentiatedGradient",
    "Hedge",
    "Model",
    "Standardised",
    "adwin",
    "anchor_losses",
    "anchored_oeuvre",
    "blended",
    "cluster_effect",
    "design_effects",
    "early_stop",
    "ema",
    "fading_factor",
    "indexed_rows",
    "leaders",
    "loss_pairs",
    "macro_losses",
    "monitor",
    "oeuvre",
    "oeuvre_with_rate",
    "polynomial_mean",
    "precision_losses",
    "prequential",
    "ranking_losses",
    "ratio_losses",
    "sliding_window",
    "verdicts",
]


publish(__name__, Alarm, Blend, DenseColumn, Loss, Readings, Result, SparseColumn, Stop)
publish(__name__, error_rate, no_slope, softmax, softmax_slope)  # which a model of several classes holds

# The oldest pickles name modules called as these two functions are. To import one would put it in the function's place.
sys.modules[f"{__name__}.blended"] = sys.modules[f"{__name__}.oeuvre"] = sys.modules[__name__]
