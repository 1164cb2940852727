"""These names have moved. This file goes once nothing imports it."""

from oeuvre_fast._inputs.features import checked_csr as checked_csr
