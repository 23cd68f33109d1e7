"""A table of figures, and its forms for the terminal, Markdown, CSV and LaTeX."""

import csv
import io
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from tabulate import tabulate

from driftbench_core.text import markdown_text, single_line

from ..scoring.intervals import Figure
from . import latex


@dataclass(frozen=True)
class Number:
    """A figure as it is shown: in percent, as a signed change in points, or as a 1 to 5 score."""

    value: float
    interval: tuple[float, float] | None = None
    pattern: str = "{:.1f}"
    is_bold: bool = False

    @classmethod
    def percent(cls, figure: Figure | None) -> "Number | None":
        return figure and cls(100 * figure.value, (100 * figure.low, 100 * figure.high))

    @classmethod
    def signed(cls, figure: Figure) -> "Number":
        return cls(100 * figure.value, (100 * figure.low, 100 * figure.high), "{:+z.1f}")

    @classmethod
    def change(cls, drop: Figure | None) -> "Number | None":
        """The paper prints a drop as a negative change."""
        return drop and cls.signed(Figure(-drop.value, -drop.high, -drop.low))

    @classmethod
    def score(cls, figure: Figure | None) -> "Number | None":
        return figure and cls(figure.value, figure[1:], "{:.2f}")

    @classmethod
    def dollars(cls, amount: float | None) -> "Number | None":
        return None if amount is None else cls(amount, None, "{:.4f}" if 0 < amount < 0.01 else "{:.2f}")

    @property
    def text(self) -> str:
        return self.pattern.format(self.value)

    @property
    def bounds(self) -> list[str]:
        return [self.pattern.format(bound) for bound in self.interval or ()]

    def with_interval(self, gap: str, bold: str = "{}") -> str:
        text = bold.format(self.text) if self.is_bold else self.text
        return f"{text}{gap}[{', '.join(self.bounds)}]" if self.interval else text


Cell = Number | str | int | None


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str  # names the dataset
    header: list[str]
    rows: list[list[Cell]]
    note: str = ""
    legend: Mapping[str, str] = field(default_factory=dict)  # terms that a page defines below it

    def terminal(self) -> str:
        """Columns that do not fit the window go on in a block below."""
        width = shutil.get_terminal_size((120, 24)).columns
        names = list(range(self._naming_columns()))
        blocks, places = [""], [*names]
        for place in range(len(names), len(self.header)):
            places.append(place)
            if len(self._columns(places).partition("\n")[0]) > width and len(places) > len(names) + 1:
                blocks.append("")
                places = [*names, place]
            blocks[-1] = self._columns(places)
        return f"{single_line(self.title)}\n" + "\n\n".join(blocks) + f"\n{self.note}"

    def _naming_columns(self) -> int:
        """Those up to the first text, which names the row. Each part of a wide table repeats them."""
        return next((place for place in range(len(self.header)) if not self.is_numeric(place)), 0) + 1

    def _columns(self, places: list[int]) -> str:
        part = replace(self, rows=[[row[place] for place in places] for row in self.rows])
        return part._laid_out([self.header[place] for place in places], "\n", single_line, "simple", "*{}")

    def markdown(self) -> str:
        body = self._laid_out(self.header, " ", markdown_text, "pipe", "**{}**")
        return "\n\n".join(filter(None, [f"**{markdown_text(self.title)}**", body, markdown_text(self.note)])) + "\n"

    def latex(self) -> str:
        def stacked(cell: Cell) -> latex.Text:
            if isinstance(cell, Number):
                return latex.Text(cell.text, f"[{', '.join(cell.bounds)}]" if cell.bounds else "", cell.is_bold)
            return latex.Text(_plain(cell))

        numeric = [self.is_numeric(place) for place in range(len(self.header))]
        rows = [list(map(stacked, row)) for row in self.rows]
        return latex.tables(self.title, self.note, self.header, rows, numeric, self._naming_columns())

    def csv(self) -> str:
        """A figure takes three columns, so that each holds plain numbers."""
        ranged = [any(isinstance(row[place], Number) for row in self.rows) for place in range(len(self.header))]
        ends = ["", " low", " high"]
        lines = [
            ["Table"]
            + [
                name + end
                for name, wide in zip(self.header, ranged, strict=True)
                for end in (ends if wide else ends[:1])
            ]
        ]
        for row in self.rows:
            lines.append([_inert(self.title)])
            for cell, wide in zip(row, ranged, strict=True):
                texts = [cell.text, *cell.bounds] if isinstance(cell, Number) else [_inert(cell)]
                lines[-1] += [*texts, "", ""][: 3 if wide else 1]
        buffer = io.StringIO()
        csv.writer(buffer).writerows(lines)
        return buffer.getvalue()

    def is_numeric(self, place: int) -> bool:
        return not any(isinstance(row[place], str) for row in self.rows)

    def _laid_out(self, header: list[str], gap: str, escape: Callable[[str], str], style: str, bold: str) -> str:
        def text(cell: Cell) -> str:
            if isinstance(cell, Number):
                return cell.with_interval(gap, bold)
            return escape(_plain(cell))

        sides = ["right" if self.is_numeric(place) else "left" for place in range(len(header))]
        cells = [[text(cell) for cell in row] for row in self.rows]
        return tabulate(cells, header, tablefmt=style, disable_numparse=True, colalign=sides)


def _plain(cell: str | int | None) -> str:
    return cell if isinstance(cell, str) else "" if cell is None else f"{cell:,}"


def _inert(cell: str | int | None) -> str:
    """Text that a spreadsheet will not run as a formula."""
    text = "" if cell is None else single_line(str(cell))
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text
