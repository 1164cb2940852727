"""The names by which `model` knows the keyed store."""

from oeuvre_fast.estimators._keyed import OTHERS as OTHERS
from oeuvre_fast.estimators._keyed import Keys

Segments = Keys
