"""These names have moved. This file goes once nothing imports it."""

from oeuvre_fast._inputs.values import Coded as Coded
