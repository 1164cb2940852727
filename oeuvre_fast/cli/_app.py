"""The list of commands, and what becomes of their errors."""

import atexit
import copy
import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from oeuvre_fast._version import __version__
from oeuvre_fast.cli import _terminal as terminal
from oeuvre_fast.cli._commands import estimate, predict, run, score
from oeuvre_fast.cli._demo import demo
from oeuvre_fast.cli._errors import FAILED, MISUSED, CommandError, UsageError, explain
from oeuvre_fast.cli._study import experiments, study


class _Command(TyperCommand):
    """Typer would keep only the last of a flag's values."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = [flag for flag in self.params if isinstance(flag, TyperOption) and not flag.multiple]
        parser = self.make_parser(ctx)
        for flag in map(copy.copy, single):  # in place of the flag itself, one that gathers every value
            flag.multiple = True
            flag.add_to_parser(parser, ctx)
        given = parser.parse_args(list(args))[0]
        for flag in single:
            if len(values := list(dict.fromkeys(given.get(str(flag.name), ())))) > 1:
                if flag.is_flag:
                    ctx.fail(f"give {flag.opts[0]} or {flag.secondary_opts[0]}, not both")
                ctx.fail(f"{flag.opts[0]} takes one value, and was given {values[0]!r} and then {values[1]!r}")
        return super().parse_args(ctx, args)


app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
for _function in demo, run, predict, estimate, score, study, experiments:
    app.command(cls=_Command)(_function)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """How good is a model that learns from a stream, right now? Start with: oeuvre demo"""
    if version or context.invoked_subcommand is None:
        terminal.write(f"oeuvre-fast {__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. An error is a line or two, unless OEUVRE_DEBUG is set."""
    atexit.register(gc.freeze)  # or Python ends by collecting all that Numba made, which is a third of a short run
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:  # closed by whoever started the process
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        return app(arguments, prog_name="oeuvre", standalone_mode=False) or 0
    except (KeyboardInterrupt, typer.Abort):
        return 128 + signal.SIGINT
    except Exception as error:
        if os.environ.get("OEUVRE_DEBUG") and not isinstance(error, CommandError | UsageError):
            raise
        terminal.say(explain(error), label="error")
        if isinstance(error, CommandError) and error.remark:
            terminal.say(error.remark)
        return MISUSED if isinstance(error, UsageError) else getattr(error, "exit_code", FAILED)
