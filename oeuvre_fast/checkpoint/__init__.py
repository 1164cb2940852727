"""`save` and `load`, and the format of their files."""

from oeuvre_fast.checkpoint._errors import CheckpointError
from oeuvre_fast.checkpoint._file import FORMAT_VERSION, load, save
from oeuvre_fast.checkpoint._registry import register

__all__ = ["FORMAT_VERSION", "CheckpointError", "load", "register", "save"]
