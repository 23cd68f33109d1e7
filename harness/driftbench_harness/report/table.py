"""A table of figures, and its forms for the terminal, Markdown, CSV and LaTeX."""

import csv
import io
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from tabulate import tabulate

from driftbench_core.text import markdown_text, single_line

from ..scoring.intervals import Figure
from . import latex


@dataclass(frozen=True)
class Number:
    """A figure as it is shown: in percent, as a signed change in points, as a decimal or in dollars."""

    value: float
    interval: tuple[float, float] | None = None
    pattern: str = "{:.1f}"
    is_bold: bool = False

    @classmethod
    def percent(cls, figure: Figure | None) -> Number | None:
        return figure and cls(100 * figure.value, (100 * figure.low, 100 * figure.high))

    @classmethod
    def signed(cls, figure: Figure) -> Number:
        return cls(100 * figure.value, (100 * figure.low, 100 * figure.high), "{:+z.1f}")

    @classmethod
    def change(cls, drop: Figure | None) -> Number | None:
        """Show a drop as a negative change, as the paper does."""
        return drop and cls.signed(Figure(-drop.value, -drop.high, -drop.low))

    @classmethod
    def decimal(cls, figure: Figure | None, digits: int) -> Number | None:
        return figure and cls(figure.value, figure[1:], f"{{:.{digits}f}}")

    @classmethod
    def dollars(cls, amount: float | None) -> Number | None:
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


class Remarked(str):
    """A name with a remark, which a page sets below it and every other form in brackets."""

    __slots__ = ("name", "remark")
    name: str
    remark: str

    def __new__(cls, name: str, remark: str) -> Self:
        cell = super().__new__(cls, f"{name} ({remark})" if remark else name)
        cell.name, cell.remark = name, remark
        return cell


class ChangeRow(list[Cell]):
    """A row of paired changes, which a page sets apart from the figures above it."""


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str  # names the dataset
    header: list[str]
    rows: list[list[Cell]]
    note: str = ""
    legend: Mapping[str, str] = field(default_factory=dict)  # terms that a page defines below it
    naming_columns: int | None = None  # by default, those up to the first text

    def terminal(self) -> str:
        """Lay the table out as text. Columns that do not fit the window go on in a block below."""
        width = shutil.get_terminal_size((120, 24)).columns
        names = range(self._naming_columns())
        lay_out = partial(self._tabulate, gap="\n", escape=single_line, style="simple", bold="*{}")
        blocks, columns = [""], [*names]
        for column in range(len(names), len(self.header)):
            columns.append(column)
            if len(lay_out(columns).partition("\n")[0]) > width and len(columns) > len(names) + 1:
                blocks.append("")
                columns = [*names, column]
            blocks[-1] = lay_out(columns)
        return f"{single_line(self.title)}\n" + "\n\n".join(blocks) + f"\n{self.note}"

    def markdown(self, lead: str = "") -> str:
        body = self._tabulate(range(len(self.header)), gap=" ", escape=markdown_text, style="pipe", bold="**{}**")
        parts = [f"**{markdown_text(self.title)}**", markdown_text(lead), body, markdown_text(self.note)]
        return "\n\n".join(filter(None, parts)) + "\n"

    def latex(self) -> str:
        def stacked(cell: Cell) -> latex.Text:
            if isinstance(cell, Number):
                return latex.Text(cell.text, f"[{', '.join(cell.bounds)}]" if cell.bounds else "", cell.is_bold)
            return latex.Text(_plain(cell))

        numeric = [self.is_numeric(column) for column in range(len(self.header))]
        rows = [list(map(stacked, row)) for row in self.rows]
        return latex.tables(self.title, self.note, self.header, rows, numeric, self._naming_columns())

    def csv(self) -> str:
        """Write the table as CSV. A figure takes three columns, so that each holds plain numbers."""
        header, lines = ["Table"], [[_without_formula(self.title)] for _ in self.rows]
        for column, name in enumerate(self.header):
            cells = [row[column] for row in self.rows]
            names = [name, f"{name} low", f"{name} high"] if any(isinstance(cell, Number) for cell in cells) else [name]
            header += names
            for line, cell in zip(lines, cells, strict=True):
                texts = [cell.text, *cell.bounds] if isinstance(cell, Number) else [_without_formula(cell)]
                line += [*texts, "", ""][: len(names)]
        csv.writer(buffer := io.StringIO()).writerows([header, *lines])
        return buffer.getvalue()

    def is_numeric(self, column: int) -> bool:
        return not any(isinstance(row[column], str) for row in self.rows)

    @staticmethod
    def is_change(row: list[Cell]) -> bool:
        return isinstance(row, ChangeRow)

    def _naming_columns(self) -> int:
        """Count the columns that name a row. Each part of a wide table repeats them."""
        first_text = next((column for column in range(len(self.header)) if not self.is_numeric(column)), 0)
        return self.naming_columns or first_text + 1

    def _tabulate(
        self, columns: Sequence[int], *, gap: str, escape: Callable[[str], str], style: str, bold: str
    ) -> str:
        def text(cell: Cell) -> str:
            return cell.with_interval(gap, bold) if isinstance(cell, Number) else escape(_plain(cell))

        header = [self.header[column] for column in columns]
        alignments = ["right" if self.is_numeric(column) else "left" for column in columns]
        cells = [[text(row[column]) for column in columns] for row in self.rows]
        return tabulate(cells, header, tablefmt=style, disable_numparse=True, colalign=alignments)


def _plain(cell: str | int | None) -> str:
    return cell if isinstance(cell, str) else "" if cell is None else f"{cell:,}"


def _without_formula(cell: str | int | None) -> str:
    """Quote a text that a spreadsheet would run as a formula."""
    text = "" if cell is None else single_line(str(cell))
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text
