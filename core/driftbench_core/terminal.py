"""Print text that may come from outside: names, captions and servers' messages."""

import re
import sys

# A terminal obeys these: they move the cursor, hide text, set the clipboard or reverse the line.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(" ", text)


def echo(*lines: object) -> None:
    """Print a command's output, each argument on a line of its own."""
    print(printable("\n".join(map(str, lines))))  # noqa: T201


def warn(text: str) -> None:
    """Print a message to standard error, without breaking a progress bar."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.write(printable(text), sys.stderr)
    else:
        print(printable(text), file=sys.stderr)  # noqa: T201
