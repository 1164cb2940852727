"""A report as plain text, Markdown or LaTeX. Names stay text in each."""

import re

from oeuvre_fast.studies._report import EDGE, Report

_MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|&$~]")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # a row's \\ would take these for its own arguments
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        EDGE: r"$^\dagger$",
    }
)


def as_plain_text(report: Report) -> str:
    blocks = []
    for section in report.sections:
        lines = [report.headings, *section.lines] if section.lines else []
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        rows = ("  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        blocks.append("\n".join([section.title, *rows]))
    return "\n\n".join([*blocks, "\n".join(report.notes)])


def as_markdown(report: Report) -> str:
    rows = [["stream", "learner", "runs", *report.headings], ["---"] * (3 + len(report.headings))]
    for stream, learner, runs, lines in report.sections:
        rows += [[stream, learner, runs, *line] for line in lines or [[""] * len(report.headings)]]
    table = "\n".join(f"| {' | '.join(map(_markdown, row))} |" for row in rows)
    return "\n\n".join([table, *map(_markdown, report.notes)]) + "\n"


def as_latex(report: Report) -> str:
    count = len(report.headings)
    lines = [rf"\begin{{tabular}}{{{'l' * count}}}", r"\toprule", " & ".join(report.headings) + r" \\"]
    for section in report.sections:
        lines += [r"\midrule", rf"\multicolumn{{{count}}}{{l}}{{\textit{{{_latex(section.title)}}}}} \\"]
        for name, *measures in section.lines:
            cells = [_latex(name), *(re.sub("^-", "$-$", _latex(measure)) for measure in measures)]
            lines.append(" & ".join(cells) + r" \\")
    notes = " ".join(map(_latex, report.notes))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", rf"\par\smallskip{{\footnotesize {notes}\par}}", ""])


def _markdown(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", text)


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX_ESCAPES))  # two hyphens would make a dash
