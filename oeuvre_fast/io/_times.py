"""These names have moved. This file goes once nothing imports it."""

from oeuvre_fast.io._logs import Clock as Clock
