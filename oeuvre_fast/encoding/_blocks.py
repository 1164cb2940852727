"""These names have moved. This file goes once nothing imports it."""

from oeuvre_fast.encoding._rows import unnamed as unnamed
