"""Each writer lays out the same table, and shows a user's text as it is."""

from xml.etree import ElementTree

from rich.console import Console

from oeuvre_fast._display.latex import as_latex
from oeuvre_fast._display.tables import TextTable, as_html, as_markdown, as_text, styled

NAME, SHOWN = "[b]<i>$_\n\x1b", r"[b]<i>$_\n\x1b"
TABLE = TextTable([NAME, "loss"], [[NAME, "-1"], [styled(NAME, "bold"), "22.5"]], right=[1])
TITLED = TextTable(TABLE.headings, TABLE.rows, NAME)


def test_plain_text_is_indented_under_a_title():
    lines = [f"{SHOWN}  loss", f"{SHOWN}  -1", f"{SHOWN}  22.5"]
    assert as_text(TABLE).splitlines() == lines
    assert as_text(TITLED).splitlines() == [SHOWN, *(f"  {line}" for line in lines)]
    assert as_text(TextTable(["loss"], [], "none")) == "none"


def test_a_console_reads_no_markup_and_sets_numbers_to_the_right():
    console = Console(width=80, color_system=None)
    with console.capture() as captured:
        console.print(TABLE)
    assert captured.get().splitlines() == [f"  {SHOWN}  loss", f"  {SHOWN}    -1", f"  {SHOWN}  22.5"]


def test_html():
    texts = list(ElementTree.fromstring(as_html(TITLED)).itertext())
    assert texts == [SHOWN, SHOWN, "loss", SHOWN, "-1", SHOWN, "22.5"]


def test_markdown():
    name = r"\[b\]\<i\>\$\_\\n\\x1b"
    rows = [f"| {name} | loss |", "| --- | --- |", f"| {name} | -1 |", f"| {name} | 22.5 |"]
    assert as_markdown(TABLE, [NAME]).splitlines() == [*rows, "", name]


def test_latex():
    name = r"{[}b{]}\textless{}i\textgreater{}\$\_\textbackslash{}n\textbackslash{}x1b"
    latex = as_latex([TITLED], [NAME])
    assert latex.count(name) == 5 and rf"{name} & $-$1 \\" in latex
