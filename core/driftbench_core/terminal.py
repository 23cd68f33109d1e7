"""Print text that may come from outside: names, captions and servers' messages."""

import re
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

# A terminal obeys these: they move the cursor, hide text, set the clipboard or reverse the line.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(" ", text)


def echo(*lines: object) -> None:
    """A command's output, each on a line of its own."""
    print(printable("\n".join(map(str, lines))))  # noqa: T201


def progress(title: str, total: int, unit: str = "it") -> "tqdm[Any]":
    from tqdm import tqdm

    return tqdm(total=total, desc=printable(title), unit=unit, disable=None)


def warn(text: str) -> None:
    """A message beside the output. It does not break a progress bar."""
    from tqdm import tqdm

    tqdm.write(printable(text), sys.stderr)
