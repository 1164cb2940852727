"""Write your own learner, loss or estimator, to run in the compiled loop."""

from oeuvre_fast._jit.rows import length
from oeuvre_fast._naming import publish
from oeuvre_fast.extend._checking import ContractError, check
from oeuvre_fast.extend._parts import Estimator, Learner, add_row, dot
from oeuvre_fast.kernels._contracts import Scores, predict, slope
from oeuvre_fast.kernels._rows import entry
from oeuvre_fast.kernels._scoring import value
from oeuvre_fast.losses import FunctionLoss as Loss

__all__ = [
    "ContractError",
    "Estimator",
    "Learner",
    "Loss",
    "Scores",
    "add_row",
    "check",
    "dot",
    "entry",
    "length",
    "predict",
    "slope",
    "value",
]


publish(__name__)
