"""Exit codes, and errors in a line or two."""

import importlib.util

from oeuvre_fast.runs._choices import UsageError as UsageError

FAILED, MISUSED, ALERTED = 1, 2, 3

_EXTRAS = {"plot": ("matplotlib", "Matplotlib"), "dask": ("distributed", "Dask")}
_EXTRAS["prometheus"] = "prometheus_client", "the Prometheus client"


class CommandError(Exception):
    """The command cannot go on. `remark` is a second line."""

    def __init__(self, message: str, remark: str = "") -> None:
        super().__init__(message)
        self.remark = remark


def require(extra: str, what: str) -> None:
    """Refuse `what`, such as "--plot", if the extra that it needs is not installed. Call this before any work."""
    module, name = _EXTRAS[extra]
    if importlib.util.find_spec(module) is None:
        raise CommandError(f"{what} needs {name}: install oeuvre-fast with its {extra} extra, or pip install {module}")


def explain(error: Exception) -> str:
    if hasattr(error, "format_message"):  # the argument parser's, whose class depends on Typer's version
        context = getattr(error, "ctx", None)
        return f"{error.format_message().rstrip('.')}; see {context.command_path if context else 'oeuvre'} --help"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, CommandError | UsageError | ValueError | ArithmeticError | ImportError | OSError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error} (set OEUVRE_DEBUG=1 to see where)"
