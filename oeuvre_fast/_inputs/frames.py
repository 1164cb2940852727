"""These names have moved. This file goes once nothing imports it."""

from oeuvre_fast._inputs.data import warn_if_misaligned as warn_if_misaligned
