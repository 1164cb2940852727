"""These names have moved. This file goes once nothing imports it."""

from oeuvre_fast._inputs.arrow import texts as texts
