"""`save` and `load`, and the format of their files."""

from oeuvre_fast.checkpoint._file import FORMAT_VERSION, CheckpointError, load, register, save

__all__ = ["FORMAT_VERSION", "CheckpointError", "load", "register", "save"]
