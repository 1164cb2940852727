"""These names have moved. This file goes once nothing imports it."""

from oeuvre_fast.io._reader import NewRowReader as NewRowReader
