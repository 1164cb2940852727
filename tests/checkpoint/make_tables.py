"""Keep a release's models of a table: python -m tests.checkpoint.make_tables NAME

They stand for what users have on disk, so a kept file is never written again.
"""

import contextlib
import gzip
import io
import json
import logging
import pickle
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import oeuvre_fast as of
from tests.checkpoint.table_cases import COMMANDS, CUT, MODELS, ROWS, csv, outputs, rows


def checkpoint_of(obj):
    of.save(obj, file := io.BytesIO())
    return file.getvalue()


def models():
    """Each model part of the way, as a checkpoint and a pickle, with what it showed, predicted and went on to."""
    for name, (settings, target, feed) in MODELS.items():
        feed(model := of.OnlineModel(**settings), target, 0, CUT)
        kept = {"checkpoint": checkpoint_of(model), "pickle": pickle.dumps(model)}
        kept |= {"shown": [model.estimate, *model.interval()], "predicted": outputs(model, rows(CUT - 50, CUT + 150))}
        feed(model, target, CUT, ROWS)
        yield name, kept | {"final": model.estimate}


def oeuvre(*words):
    return subprocess.run([sys.executable, "-m", "oeuvre_fast", *words], capture_output=True, check=True).stdout


def commands():
    """Each command's files part of the way, with what they predicted, and its result once resumed on a longer table."""
    for name, words in COMMANDS.items():
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            trains = words[0] == "run"
            Path("table.csv").write_text(csv(CUT), "utf-8")
            oeuvre(*words, "--checkpoint", "checkpoint", *["--save", "model"] * trains)
            kept = {file: Path(file).read_bytes() for file in ["checkpoint", *["model"] * trains]}
            Path("table.csv").write_text(csv(CUT + 150), "utf-8")
            if trains:
                kept["predicted"] = oeuvre("predict", "model", "table.csv").decode().splitlines()[-200:]
            Path("table.csv").write_text(csv(ROWS), "utf-8")
            yield name, kept | {"result": json.loads(oeuvre(*words, "--checkpoint", "checkpoint", "--json"))}


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore")
    kept = pickle.dumps({"models": dict(models()), "commands": dict(commands())})
    with open(Path(__file__).parent / "tables" / f"{sys.argv[1]}.pickle.gz", "xb") as file:
        file.write(gzip.compress(kept))
