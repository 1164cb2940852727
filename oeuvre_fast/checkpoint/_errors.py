"""The error of `save` and `load`."""


class CheckpointError(ValueError):
    """An object cannot be saved, or a file cannot be loaded."""
