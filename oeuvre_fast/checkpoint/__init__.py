"""`save` and `load`, and the format of their files."""

from oeuvre_fast.checkpoint._encoding import CheckpointError, register
from oeuvre_fast.checkpoint._file import FORMAT_VERSION, load, save

__all__ = ["FORMAT_VERSION", "CheckpointError", "load", "register", "save"]
