"""These names have moved. This file goes once nothing imports it."""

from oeuvre_fast.encoding._fields import ColumnOptions as ColumnOptions
