"""These names have moved. This file goes once nothing imports it."""

from oeuvre_fast.encoding._encoder import FEW_ROWS as FEW_ROWS
from oeuvre_fast.encoding._encoder import SparseEncoder as SparseEncoder
from oeuvre_fast.encoding._encoder import TableEncoder as TableEncoder
