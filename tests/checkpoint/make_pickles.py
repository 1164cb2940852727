"""Keep a release's pickles: python -m tests.checkpoint.make_pickles NAME

They stand for what users have on disk, so a kept file is never written again.
"""

import contextlib
import logging
import pickle
import sys
import tempfile
import warnings
from pathlib import Path

import oeuvre_fast as of
from tests.checkpoint.cases import CUT, ROWS, make_stream, part
from tests.checkpoint.pickle_cases import PICKLES, write_inputs

FOLDER = Path(__file__).parent / "pickles"


def write_pickles(path):
    """Each object's pickle, the rest of the stream, and what the object itself went on to give."""
    stream, kept = make_stream(), {}
    rest = part(stream, CUT, ROWS)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs()
        for name, (make, read) in PICKLES.items():
            one = make(part(stream, 0, CUT))
            kept[name] = pickle.dumps(one), read(one, rest)
    with open(path, "xb") as file:
        pickle.dump({"rest": rest, "objects": kept}, file)


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore", of.DependenceWarning)
    FOLDER.mkdir(exist_ok=True)
    write_pickles(FOLDER.resolve() / f"{sys.argv[1]}.pickle")
