"""These names have moved. This file goes once nothing imports it."""

from oeuvre_fast._inputs.values import flat_items as flat_items
