"""Imports point down the order of the layers, and only `_jit` knows Numba."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

NAME = "oeuvre_fast"
ROOT = Path(__file__).parent.parent / NAME

# Top first. Packages on one line may import each other, though not in a circle.
ORDER = [
    "__main__",
    "cli",
    "runs studies adapters",
    "__init__",
    "extend",
    "model",
    "stopping selection",
    "evaluation",
    "metrics",
    "monitoring",
    "checkpoint",
    "learners",
    "estimators",
    "losses",
    "kernels",
    "io",
    "encoding",
    "_inputs",
    "_older",
    "_display",
    "_core",
    "_jit",
    "reference",
    "_fitted _naming _version",
]
DEPTH = {layer: depth for depth, line in enumerate(ORDER) for layer in line.split()}
FILES = sorted(path.relative_to(ROOT) for path in ROOT.rglob("*.py"))
LAYERS = {path.parts[0].removesuffix(".py") for path in FILES}
MODULES = {(NAME, *(path.parent if path.stem == "__init__" else path.with_suffix("")).parts): path for path in FILES}


def file_of(name):
    """The package's file that is, or that has, what is imported by this name."""
    return MODULES.get(tuple(name)) or MODULES.get(tuple(name[:-1]))


def imported(node, package):
    """The absolute names that this code imports, inside functions and for types too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        origin = resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{origin}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imported(child, package)


@pytest.fixture(scope="module")
def imports():
    """Each import, as the file, its layer, and the parts of the name that it imports."""
    return [
        (path.as_posix(), path.parts[0].removesuffix(".py"), name.split("."))
        for path in FILES
        for name in imported(ast.parse((ROOT / path).read_bytes()), ".".join([NAME, *path.parent.parts]))
    ]


@pytest.fixture(scope="module")
def crossings(imports):
    """Each import from one layer into another, as the file, its layer, and the other layer."""
    found = {
        (file, layer, name[1] if name[1:] and name[1] in LAYERS else "__init__")
        for file, layer, name in imports
        if name[0] == NAME
    }
    return sorted((file, layer, other) for file, layer, other in found if layer != other)


def test_every_package_has_a_place_in_the_order():
    assert set(DEPTH) == LAYERS


def test_imports_point_down(crossings):
    assert [f"{file} imports {other}" for file, layer, other in crossings if DEPTH[other] < DEPTH[layer]] == []


def test_no_layers_import_each_other_in_a_circle(crossings):
    graph = graphlib.TopologicalSorter()
    for _, layer, other in crossings:
        graph.add(layer, other)
    graph.prepare()  # raises CycleError, which names the layers


def test_no_modules_import_each_other_in_a_circle(imports):
    graph = graphlib.TopologicalSorter()
    for file, _, name in imports:
        other = file_of(name)
        if other:
            graph.add(file, other.as_posix())
    graph.prepare()  # raises CycleError, which names the files


def test_no_import_is_of_a_module_that_has_gone(imports):
    """It would work, through what stands in for old modules, but a kernel's digest would miss the source."""
    ours = [(file, name, file_of(name)) for file, _, name in imports if name[0] == NAME]
    gone = [
        f"{file} imports {'.'.join(name)}"
        for file, name, found in ours
        if not found or (found.stem == "__init__" and re.match("_[a-z]", name[-1]))
    ]
    assert gone == []


def test_the_reference_shares_no_code_with_what_it_checks(crossings):
    shared = [f"{file} imports {other}" for file, layer, other in crossings if "reference" in (layer, other)]
    assert shared == ["reference/__init__.py imports _naming", "reference/_blended.py imports _fitted"]  # no maths


def test_only_jit_imports_numba(imports):
    assert {file for file, layer, name in imports if name[0] in ("numba", "llvmlite") and layer != "_jit"} == set()


def test_few_public_modules_lie_loose_at_the_top():
    loose = [path.name for path in ROOT.glob("[!_]*.py")]
    assert len(loose) <= 3, loose


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("import a.b, c as d", ["a.b", "c"]),
        ("from .. import a\nfrom .b import c", ["top.a", "top.inner.b.c"]),
        ("def f():\n    from a import b", ["a.b"]),
        ("if TYPE_CHECKING:\n    import a\nelse:\n    import b", ["a", "b"]),
    ],
)
def test_each_form_of_import_is_seen(code, names):
    assert list(imported(ast.parse(code), "top.inner")) == names
