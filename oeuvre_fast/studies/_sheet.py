"""`Sheet`: the panels, titles and legend of a study's figure, laid out to fit a page."""

import math
import os
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from oeuvre_fast._core.settings import number
from oeuvre_fast._display.plots import literal, new_figure, save
from oeuvre_fast.studies._report import short_names

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

Path = str | os.PathLike[str] | None
Width = str | float | None

# Lengths are in inches.
_WIDTHS = {"column": 3.25, "page": 6.75}  # as in most papers of two columns
_PAGE_HEIGHT, _USUAL_LEGEND, _WIDEST_SCREEN = 8.5, 1.0, 14.0  # the first leaves room for a caption
_PANEL_WIDTH, _LEAST_PANEL_WIDTH, _LEAST_PANEL_HEIGHT = 3.3, 1.2, 0.6
_EASY_PANEL_WIDTH = 2.0  # a panel is narrower only if the figure would otherwise be over a page
_HANDLE, _TICKS = 0.7, 0.2  # what a legend's entry takes besides its text, and a title loses to its axis
_LETTER, _LINE = 0.58 / 72, 1.5 / 72  # what a letter and a line take, for each point of type


class Sheet:
    """Panels under a heading. The legend lies below them all, so that it covers no data."""

    def __init__(
        self,
        heading: str,
        titles: Sequence[Sequence[str]],
        across: int,
        width: Width,
        beside: Sequence[str] = (),
        lines: tuple[float, float] | None = None,
    ) -> None:
        """Each title is some lines. `beside` has the texts beside a panel, and `lines` its least and best height."""
        self._size = 9 if width is None else 8  # of the type
        margin = 0.5 + sum(max(map(len, text.split("\n"))) for text in beside) * _LETTER * self._size

        def inches(columns: int) -> float:
            return min(max(7, margin + _PANEL_WIDTH * columns), _WIDEST_SCREEN) if width is None else _inches(width)

        def most(panel: float) -> int:
            return max(1, min(len(titles), int((inches(len(titles)) - margin) // panel)))

        first = min(across, most(_EASY_PANEL_WIDTH))
        wider = range(first + 1, most(_EASY_PANEL_WIDTH if beside else _LEAST_PANEL_WIDTH) + 1)
        # Multiples come first, since they keep each learner in its own columns.
        for columns in first, *sorted(wider, key=lambda count: count % across > 0):
            self._width, self._across, self._down = inches(columns), columns, math.ceil(len(titles) / columns)
            panel = max(1.0, (self._width - margin) / columns)
            self._heading = self._wrapped([heading], self._width)
            self._titles = [self._wrapped(title, panel - _TICKS * (not beside)) for title in titles]
            around = self._tall(3 + max(title.count("\n") for title in self._titles))
            plots = map(self._tall, lines) if lines else (_LEAST_PANEL_HEIGHT, min(3, 0.55 * panel))
            self._least, self._best = (self._down * (around + plot) + self._tall(2) for plot in plots)
            self.fits = self._least + _USUAL_LEGEND <= _PAGE_HEIGHT
            if self.fits:
                break

    @classmethod
    def of_cells(
        cls, cells: Sequence[tuple[str, ...]], width: Width, remarks: Sequence[list[str]] = (), **sizes: Any
    ) -> "Sheet":
        """A panel for each stream and learner: a row of them for each stream, where that fits."""
        if len(cells) == 1:
            return cls("", cells, 1, width, **sizes)
        (heading, names), learners = short_names(cells), len({learner for _, learner in cells})
        across = learners if 1 < learners <= 4 else 2 if len(cells) == 4 else min(len(cells), 3)
        titles = [[*name.split("; "), *more] for name, more in zip(names, remarks or [[]] * len(names), strict=True)]
        return cls(heading, titles, across, width, **sizes)

    def open(self, path: Path) -> list["Axes"]:
        self._figure = new_figure(self._width, self._best, for_file=path is not None)
        if self._heading:
            self._figure.suptitle(self._heading, fontsize=self._size)
        for i, title in enumerate(self._titles, 1):
            ax = self._figure.add_subplot(self._down, self._across, i)
            ax.set_title(title, fontsize=self._size, pad=3)
            ax.tick_params(which="both", labelsize=self._size - 1)
            ax.grid(alpha=0.25)
            ax.spines[["top", "right"]].set_visible(False)
        return self._figure.axes

    def name_rows(self, ax: "Axes", labels: Sequence[str]) -> None:
        """From the top, with a rule between each two. The type shrinks if they would not fit a page."""
        lines = self._down * len(labels) * max(1 + label.count("\n") for label in labels)
        points = 72 * (_PAGE_HEIGHT - 2 * _USUAL_LEGEND) / lines  # for each line
        ax.set_yticks(range(len(labels)), map(literal, labels), fontsize=max(5, min(self._size - 1, 0.85 * points)))
        ax.set_yticks([i + 0.5 for i in range(len(labels) - 1)], minor=True)
        ax.set_ylim(len(labels) - 0.5, -0.5)
        ax.grid(False, axis="y")
        ax.grid(True, "minor", "y", alpha=0.25)
        ax.tick_params(which="both", left=False, labelleft=ax.get_subplotspec().is_first_col())

    def label_axes(self, x: str, y: str = "") -> None:
        for ax in self._figure.axes[-self._across :]:
            ax.set_xlabel(literal(x), fontsize=self._size)
        for ax in self._figure.axes[:: self._across]:
            ax.set_ylabel(literal(y), fontsize=self._size)
        for ax in self._figure.axes:
            _plain_ticks(ax.xaxis)
            _plain_ticks(ax.yaxis)

    def write_within(self, ax: "Axes", text: str) -> None:
        ax.text(0.5, 0.5, text, ha="center", transform=ax.transAxes, fontsize=self._size)

    def write_beside(self, ax: "Axes", y: float, text: str, colour: str) -> None:
        where = {"xy": (1.02, y), "xycoords": ax.get_yaxis_transform(), "va": "center"}
        ax.annotate(literal(text), color=colour, fontsize=self._size - 1, **where)

    def finish(self, handles: dict[str, "Artist"], notes: Sequence[str], path: Path) -> "Figure":
        """Put a legend and notes below the panels, and save the figure if it has a path."""
        figure, inches = self._figure, self._width
        if handles:
            labels = [self._wrapped([name], inches - _HANDLE) for name in handles]
            longest = max(len(line) for label in labels for line in label.splitlines())
            rows = math.ceil(len(labels) / max(1, inches // (_HANDLE + longest * _LETTER * self._size)))
            title = self._wrapped([" ".join(note.replace(" ", "\N{NO-BREAK SPACE}") for note in notes)], inches)
            legend = figure.legend(
                handles.values(),
                labels,
                loc="outside lower center",
                ncols=math.ceil(len(labels) / rows),
                title=title or None,
                frameon=False,
                handlelength=3,
                fontsize=self._size,
                title_fontsize=self._size - 1,
            )
            below = legend.get_window_extent().height / figure.dpi
            figure.set_figheight(below + max(self._least, min(self._best, _PAGE_HEIGHT - below)))
        if path is not None:
            save(figure, path, dpi=110 if inches > _WIDTHS["page"] else 300)
        return figure

    def _wrapped(self, texts: Sequence[str], inches: float) -> str:
        letters = max(10, int(inches / (_LETTER * self._size)))
        return "\n".join(literal(textwrap.fill(text, letters)) for text in texts if text)

    def _tall(self, lines: float) -> float:
        return lines * _LINE * self._size


def _inches(width: str | float) -> float:
    if isinstance(width, str):
        if width not in _WIDTHS:
            raise ValueError(f'width must be "column", "page" or a number of inches; got {width!r}')
        return _WIDTHS[width]
    return number("width, in inches,", width, least=2, most=100)


def _plain_ticks(axis: "Axis") -> None:
    """A log axis that spans few decades would have one label, or crowded ones."""
    from matplotlib import ticker

    if axis.get_scale() == "log":
        low, high = axis.get_data_interval()
        if not isinstance(axis.get_major_locator(), ticker.FixedLocator):
            if high < 6 * low:
                axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3))
            elif high < 300 * low:
                axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 25 * low else (1, 3)))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axis.set_minor_locator(ticker.NullLocator())
