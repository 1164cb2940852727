"""A kernel's digest changes when a source that it stands on is edited, and at no other edit."""

import shutil
import zipfile
from pathlib import Path

import pytest

import oeuvre_fast as of
from oeuvre_fast._jit import cache
from oeuvre_fast._jit.cache import Sources
from oeuvre_fast._naming import defined_in

TOY = {
    "__init__.py": "",
    "far.py": "",
    "idle.py": "",
    "user.py": "import toy.parts.kernel",
    "parts/__init__.py": "",
    "parts/idle.py": "",
    "parts/near.py": "",
    "parts/other.py": "",
    "parts/relay.py": "from ..far import f",
    "parts/circle.py": "from . import kernel",
    "front/__init__.py": "from .back import f",
    "front/back.py": "",
}

# What the kernel's file says, and the other files that it then stands on.
IMPORTS = [
    ("import numpy as np\nfrom math import log", []),
    ("import toy.far", ["far.py"]),
    ("import math, toy.far as far, toy.parts.near", ["far.py", "parts/near.py"]),
    ("from toy.far import f", ["far.py"]),
    ("from toy.far import *", ["far.py"]),
    ("from toy import far", ["far.py"]),
    ("from toy.parts import near as n, other", ["parts/near.py", "parts/other.py"]),
    ("from toy.parts import (  # (two)\n    near,  # idle\n    other,\n)", ["parts/near.py", "parts/other.py"]),
    ("from toy.parts import near, \\\n    other", ["parts/near.py", "parts/other.py"]),
    ("from .near import f", ["parts/near.py"]),
    ("from . import near", ["parts/near.py"]),
    ("from .. import far", ["far.py"]),
    ("from ..far import f", ["far.py"]),
    ("import math\r\nfrom . import near\r\n", ["parts/near.py"]),
    ("def f():\n    from toy.far import g", ["far.py"]),
    ("# import toy.far", []),
    ("from .relay import f", ["parts/relay.py", "far.py"]),
    ("from toy.front import f", ["front/__init__.py", "front/back.py"]),
    ("from . import circle", ["parts/circle.py"]),
]


def edit(path):
    path.write_bytes(path.read_bytes() + b"\nEDITED = True\n")


@pytest.fixture
def toy(tmp_path):
    for name, text in TOY.items():
        (path := tmp_path / "toy" / name).parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
    return tmp_path / "toy"


@pytest.mark.parametrize(("code", "beneath"), IMPORTS)
def test_the_digest_follows_just_the_files_that_are_imported(toy, code, beneath):
    (toy / "parts/kernel.py").write_bytes(code.encode())
    noticed = set()
    for name in [*TOY, "parts/kernel.py"]:
        before = Sources(toy).digest(["toy.parts.kernel"])
        edit(toy / name)
        if Sources(toy).digest(["toy.parts.kernel"]) != before:
            noticed.add(name)
    assert noticed == {"parts/kernel.py", *beneath}


def test_a_process_keeps_the_digest_of_the_code_that_it_started_with(toy):
    before, running = Sources(toy).digest(["toy.parts.relay"]), Sources(toy)
    edit(toy / "far.py")
    assert running.digest(["toy.parts.relay"]) == before


@pytest.mark.parametrize(
    ("files", "recompiles"),
    [
        ("learners/_ogd.py", True),
        ("learners/_descent.py", True),
        ("kernels/_maths.py", True),
        ("_jit/llvm.py", True),
        ("_jit/pipeline.py", True),
        ("_jit/cache.py", True),
        ("cli/*.py", False),
        ("studies/**/*.py", False),
        ("adapters/*.py", False),
        ("monitoring/*.py", False),
        ("learners/_mlp.py", False),
        ("estimators/_adwin.py", False),
        ("__init__.py", False),
    ],
)
def test_a_learner_is_compiled_again_only_after_an_edit_beneath_it(tmp_path, monkeypatch, files, recompiles):
    root = tmp_path / "oeuvre_fast"
    shutil.copytree(Path(of.__file__).parent, root, ignore=shutil.ignore_patterns("__pycache__"))

    def digest():
        monkeypatch.setattr(cache, "_SOURCES", Sources(root))
        return cache._sources_digest.__wrapped__(frozenset({defined_in(of.OGD), "oeuvre_fast.kernels._loop"}))

    before, paths = digest(), list(root.glob(files))
    assert paths
    for path in paths:
        edit(path)
    assert (digest() != before) == recompiles


def test_a_zip_has_the_digest_of_its_files(toy, tmp_path):
    def zipped():
        with zipfile.ZipFile(shutil.make_archive(tmp_path / "toy", "zip", tmp_path, "toy")) as archive:
            return Sources(zipfile.Path(archive, "toy/")).digest(["toy.parts.relay"])

    before = zipped()
    edit(toy / "far.py")
    assert before != zipped() == Sources(toy).digest(["toy.parts.relay"])
