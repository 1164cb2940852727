"""Write this format version's files: python -m tests.checkpoint.make_files

They stand for what users have on disk, so those of a released version must never be written again. If a change stops
one from loading, add a migration to the part's `_migrations`.
"""

import contextlib
import io
import logging
import shutil
import tempfile
import warnings
from pathlib import Path

import oeuvre_fast as of
from oeuvre_fast.checkpoint import FORMAT_VERSION
from oeuvre_fast.cli import main
from tests.checkpoint.cases import CASES, CUT, ROWS, RUN_FLAGS, make_stream, part, table

FOLDER = Path(__file__).parent / f"version-{FORMAT_VERSION}"


def write_objects():
    """Each object part of the way along a stream, the rest of the stream, and what the rest must give."""
    stream, objects, expected = make_stream(), {}, {}
    rest = part(stream, CUT, ROWS)
    for name, (make, advance) in CASES.items():
        objects[name], unsaved = make(), make()
        for one in objects[name], unsaved:
            advance(one, part(stream, 0, CUT))
        expected[name] = advance(unsaved, rest)
    of.save({"objects": objects, "rest": rest, "expected": expected}, FOLDER / "objects.ckpt")


def write_run():
    """A checkpoint of `oeuvre run`, and its result once resumed on a longer file."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for rows in CUT, ROWS:
            Path("table.csv").write_text(table(rows))
            with contextlib.redirect_stdout(io.StringIO()) as result:
                assert main(["run", "table.csv", *RUN_FLAGS, "--checkpoint", "run.ckpt", "--quiet"]) == 0
            if rows == CUT:
                shutil.copy("run.ckpt", FOLDER)
    (FOLDER / "run.json").write_text(result.getvalue())


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore", of.DependenceWarning)
    FOLDER.mkdir(exist_ok=True)
    write_objects()
    write_run()
