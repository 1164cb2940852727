"""Read files and pipes, as they were saved, into batches of numbers in bounded memory.

`read` gives features and targets for a learner; `read_losses` gives a log of losses for an estimator.
"""

from oeuvre_fast._naming import publish
from oeuvre_fast.encoding._errors import BadRowError, Message, ReadError, ResumeError, StoppedError
from oeuvre_fast.encoding._fields import Column
from oeuvre_fast.io._options import Options
from oeuvre_fast.io._reader import Batch, LossBatch, LossReader, Reader, read, read_losses

__all__ = [
    "BadRowError",
    "Batch",
    "Column",
    "LossBatch",
    "LossReader",
    "ReadError",
    "Reader",
    "ResumeError",
    "StoppedError",
    "read",
    "read_losses",
]


publish(__name__, Message, Options)
