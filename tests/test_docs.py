"""The examples in the README, the manual and the docstrings run. Those in `console` blocks need more than a folder."""

import ast
import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest

from oeuvre_fast.cli import main
from oeuvre_fast.cli._errors import ALERTED

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = sorted(ROOT.glob("oeuvre_fast/**/*.py"))
MODULES = [path for path in SOURCES if re.search(r"^ *>>> ", path.read_text("utf-8"), re.MULTILINE)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "__main__"}
    blocks = re.findall(r"^```(python|toml|sh)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    assert "python" in dict(blocks), "each page has an example"
    for language, block in blocks:
        if language == "python":
            exec(compile(block, str(page), "exec"), namespace)
        elif language == "toml":
            Path("study.toml").write_text(block)
        else:
            for command in re.findall("^oeuvre (.*)", block, re.MULTILINE):
                assert main(shlex.split(command, comments=True)) in (0, ALERTED), command


@pytest.mark.parametrize("path", MODULES, ids=lambda path: path.stem)
def test_docstrings(path):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    # They are read from the source: `doctest.testmod` would pass over whatever goes by a public module's name.
    source, runner = path.read_text("utf-8"), doctest.DocTestRunner()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and (text := ast.get_docstring(node)):
            names = dict(vars(importlib.import_module(name)))
            runner.run(doctest.DocTestParser().get_doctest(text, names, getattr(node, "name", name), str(path), 0))
    result = runner.summarize(verbose=False)
    assert result.attempted and not result.failed


def test_links_lead_somewhere():
    """`make docs` checks the manual's own links, with their anchors."""
    for page in ROOT.glob("*.md"):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
            assert (ROOT / file).exists(), f"{page.name} links to {file}"
            if anchor:
                headings = re.findall("^#+ (.*)", (ROOT / file).read_text("utf-8").lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings], f"{file}#{anchor}"
