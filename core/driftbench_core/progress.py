"""Progress on standard error: a bar in a terminal, and plain lines in a pipe or a log."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm import tqdm

from .terminal import printable, warn

FIRST_LINE_SECONDS, LAST_LINE_SECONDS = 3.0, 600.0


class _Lines(tqdm):  # type: ignore[type-arg]
    """Progress as plain lines, further and further apart, so that a long run does not fill a log."""

    def __iter__(self) -> Iterator[Any]:
        """Yield and count the items. tqdm's own loop miscounts once the interval has changed."""
        for item in self.iterable:
            yield item
            self.update()

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None and self.n:
            warn(str(self))
            self.mininterval = min(1.5 * self.mininterval, LAST_LINE_SECONDS)


def progress(
    title: str, total: int | None, unit: str, items: Iterable[Any] | None = None, *, leave: bool = True
) -> tqdm[Any]:
    """Show progress in `unit`, a plural. Loop over the result if `items` are given, else call its `update`."""
    title = printable(title)
    if sys.stderr.isatty():
        return tqdm(items, title, total, leave, unit=f" {unit}")
    line = "{desc}: {n_fmt} of {total_fmt} {unit}, {remaining} to go" if total else "{desc}: {n:,} {unit}"
    return _Lines(items, title, total, False, mininterval=FIRST_LINE_SECONDS, miniters=1, unit=unit, bar_format=line)
