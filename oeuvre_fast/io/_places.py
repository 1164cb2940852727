"""These names have moved. This file goes once nothing imports it."""

from oeuvre_fast.io._pieces import files_and_lines as files_and_lines
