"""Tables for a paper. They need booktabs and graphicx, and each fits a page."""

import re
import textwrap
from collections.abc import Sequence
from itertools import batched
from math import ceil
from string import Template
from typing import NamedTuple

from driftbench_core.text import single_line

_MAX_COLUMNS, _MAX_ROWS = 9, 20  # beside the names; a larger table goes on in another
_NAME_CHARS, _HEADER_CHARS = 28, 11
# The box is shrunk to the line and to the page, and never enlarged.
_TABLE = Template(r"""\begin{table}
\centering\small\setlength{\tabcolsep}{4pt}
\caption{$caption}
\smallskip
\resizebox*{!}{\ifdim\totalheight>.75\textheight.75\textheight\else\totalheight\fi}{%
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%
\begin{tabular}{@{}$align@{}}
\toprule
$header \\
\midrule
$body \\
\bottomrule
\end{tabular}}}
\end{table}""")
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
    """Write a table as LaTeX, split into parts that fit a page. The first `names` columns stand in every part."""
    others = range(names, len(header))
    column_sets = list(batched(others, _even_size(len(others), _MAX_COLUMNS), strict=False)) or [()]
    align = ["r" if is_numeric else "l" for is_numeric in numeric]
    parts = ["% Needs \\usepackage{booktabs,graphicx}"]
    for part_rows in batched(rows, _even_size(len(rows), _MAX_ROWS), strict=False):
        for columns in ([*range(names), *column_set] for column_set in column_sets):
            heads = [_cell(Text(header[column]), align[column], _HEADER_CHARS) for column in columns]
            body = [
                " & ".join(_cell(row[column], align[column], _NAME_CHARS) for column in columns) for row in part_rows
            ]
            caption = f"{title}. {note}" if len(parts) == 1 else f"{title}, continued."
            part = _TABLE.substitute(
                caption=_escaped(caption),
                align="".join(align[column] for column in columns),
                header=" & ".join(heads),
                body=" \\\\ \\addlinespace\n".join(body),
            )
            parts.append(part)
    return "\n".join(parts) + "\n"


def _even_size(count: int, max_size: int) -> int:
    return ceil(count / ceil(count / max_size)) if count else 1


def _cell(cell: Text, alignment: str, width: int) -> str:
    lines = [
        _escaped(line) for line in textwrap.wrap(single_line(cell.text), width, break_long_words=width > _HEADER_CHARS)
    ]
    if cell.is_bold:
        lines = [rf"\textbf{{{line}}}" for line in lines]
    if cell.below:
        lines.append(rf"{{\scriptsize {_escaped(cell.below)}}}")
    if len(lines) < 2:
        return "".join(lines)
    return rf"\begin{{tabular}}[t]{{@{{}}{alignment}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"


def _escaped(text: str) -> str:
    """Escape a text. A character that pdfLaTeX cannot set is given by its code."""
    settable = _BEYOND_PDFLATEX.sub(lambda match: f"(U+{ord(match[0]):04X})", single_line(text))
    return settable.translate(str.maketrans(_ESCAPES))
