"""These names have moved. This file goes once nothing imports it."""

from oeuvre_fast.io._logs import LABELS as LABELS
from oeuvre_fast.io._logs import Predicted as Predicted
from oeuvre_fast.io._options import PredictionOptions as PredictionOptions
from oeuvre_fast.io._reader import PredictionBatch as PredictionBatch
from oeuvre_fast.io._reader import PredictionReader as PredictionReader
