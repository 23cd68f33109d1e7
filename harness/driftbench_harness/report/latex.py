"""Tables for a paper. They need booktabs and graphicx, and each fits a page."""

import re
import textwrap
from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from driftbench_core.calls.batches import batched
from driftbench_core.text import single_line

_MOST_COLUMNS, _MOST_ROWS = 9, 20  # beside the names; a larger table goes on in another
_NAME_CHARS, _HEADER_CHARS = 28, 11
# The box is shrunk to the line and to the page, and never enlarged.
_FITTED = (
    r"\resizebox*{!}{\ifdim\totalheight>.75\textheight.75\textheight\else\totalheight\fi}{%",
    r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
)
_BEYOND_PDFLATEX = re.compile(r"[^ -~±À-ÿ]|[ÐðÞþ]")
_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "[": "{[}",  # at the start of a row it would be read as an option
    "*": "{*}",
}


class Text(NamedTuple):
    text: str
    below: str = ""  # in small type
    is_bold: bool = False


def tables(
    title: str, note: str, header: Sequence[str], rows: Sequence[Sequence[Text]], numeric: Sequence[bool], names: int
) -> str:
    """The first `names` columns stand in every part."""
    others = range(names, len(header))
    column_sets = list(batched(others, _even_size(len(others), _MOST_COLUMNS))) or [[]]
    parts = ["% Needs \\usepackage{booktabs,graphicx}"]
    for some_rows in batched(rows, _even_size(len(rows), _MOST_ROWS)):
        for places in ([*range(names), *some] for some in column_sets):
            sides = ["r" if numeric[place] else "l" for place in places]
            heads = [_cell(Text(header[place]), side, _HEADER_CHARS) for place, side in zip(places, sides, strict=True)]
            body = [
                " & ".join(_cell(row[place], side, _NAME_CHARS) for place, side in zip(places, sides, strict=True))
                for row in some_rows
            ]
            caption = f"{title}. {note}" if len(parts) == 1 else f"{title}, continued."
            lines = [
                r"\begin{table}",
                r"\centering\small\setlength{\tabcolsep}{4pt}",
                rf"\caption{{{_escaped(caption)}}}",
                r"\smallskip",
                *_FITTED,
            ]
            lines += [rf"\begin{{tabular}}{{@{{}}{''.join(sides)}@{{}}}}", r"\toprule", " & ".join(heads) + r" \\"]
            lines += [r"\midrule", " \\\\ \\addlinespace\n".join(body) + r" \\", r"\bottomrule", r"\end{tabular}}}"]
            parts.append("\n".join([*lines, r"\end{table}"]))
    return "\n".join(parts) + "\n"


def _even_size(count: int, most: int) -> int:
    return ceil(count / ceil(count / most)) if count else 1


def _cell(cell: Text, side: str, width: int) -> str:
    lines = [
        _escaped(line) for line in textwrap.wrap(single_line(cell.text), width, break_long_words=width > _HEADER_CHARS)
    ]
    if cell.is_bold:
        lines = [rf"\textbf{{{line}}}" for line in lines]
    if cell.below:
        lines.append(rf"{{\scriptsize {_escaped(cell.below)}}}")
    if len(lines) < 2:
        return "".join(lines)
    return rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"


def _escaped(text: str) -> str:
    """A character that pdfLaTeX cannot set is given by its code."""
    settable = _BEYOND_PDFLATEX.sub(lambda found: f"(U+{ord(found[0]):04X})", single_line(text))
    return settable.translate(str.maketrans(_ESCAPES))
