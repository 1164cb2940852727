"""These names have moved. This file goes once nothing imports it."""

from oeuvre_fast._inputs.rows import RowBounds as RowBounds
from oeuvre_fast._inputs.rows import tightest as tightest
