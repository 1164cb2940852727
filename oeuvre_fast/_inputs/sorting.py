"""These names have moved. This file goes once nothing imports it."""

from oeuvre_fast._inputs.columns import SortedWarning as SortedWarning
from oeuvre_fast._inputs.columns import Sorting as Sorting
from oeuvre_fast._inputs.columns import warn_if_sorted as warn_if_sorted
