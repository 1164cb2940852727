import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import typer

from oeuvre_fast.cli import main

ROOT = Path(__file__).parents[2]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.out, parse_constant=refuse)


@pytest.fixture(scope="module", autouse=True)
def commands_built_once():
    """Typer builds every command again at each call, which is a third of a short run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.main, "get_command", functools.cache(typer.main.get_command))
        yield


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "OEUVRE_DEBUG", "FORCE_COLOR", "COLUMNS":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def oeuvre(capsys):
    """Run a command in this process. The first argument is split at spaces, and any others are not."""

    def run(words, *more):
        code = main([*words.split(), *map(str, more)])
        outcome = Outcome(code, *capsys.readouterr())
        assert not re.search(r"--[a-z-]+( \S+)? \([a-z_]+=", outcome.out + outcome.err), "an option is spelt for Python"
        return outcome

    return run


@pytest.fixture
def launch():
    """Start a command in a process of its own, with pipes for all its streams."""
    started = []

    def start(words, **options):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        environment = os.environ | {"PYTHONPATH": str(ROOT), "TERM": "xterm"}
        command = [sys.executable, "-m", "oeuvre_fast", *words.split()]
        started.append(subprocess.Popen(command, env=environment, text=True, **streams | options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def write_table(name, columns):
    lines = [",".join(map(str, row)) for row in zip(*(np.asarray(c).tolist() for c in columns.values()), strict=True)]
    Path(name).write_text("\n".join([",".join(columns), *lines, ""]))


@pytest.fixture
def save_table():
    return write_table


@pytest.fixture
def data():
    """Write data.csv, in which y is linear in a, b and c with noise of variance 0.25, and give X and y."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3)) * [1, 100, 0.01]
    y = X @ [1, 0.01, 50] + 0.5 * rng.normal(size=3000)
    write_table("data.csv", {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": y})
    return X, y


@pytest.fixture
def losses():
    """Write log.csv, in which the loss doubles from 0.2 after 2,000 steps, and give its two columns."""
    rng = np.random.default_rng(0)
    current = rng.uniform(0.1, 0.3, 3000) + 0.2 * (np.arange(3000) >= 2000)
    previous = current + 0.001 * rng.normal(size=3000)
    write_table("log.csv", {"current": current, "previous": previous})
    return current, previous
