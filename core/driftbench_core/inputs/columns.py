"""Match the columns of a user's table to those that a reader wants."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import DriftBenchError
from ..text import plain_name

HEADER_WITHIN = 50  # rows


class Record(NamedTuple):
    place: str  # such as "line 4"
    fields: dict[str, Any]  # by column, under the caller's names


class Columns:
    """`spellings` gives each wanted column its other names."""

    def __init__(self, path: Path, spellings: Mapping[str, Sequence[str]], required: Sequence[str]) -> None:
        self.path = path
        self.required = required
        self.names = {plain_name(name): column for column, others in spellings.items() for name in (column, *others)}
        self.ignored: dict[str, None] = {}  # an ordered set
        self._fewest_missing = list(required)

    def wants(self, cell: Any) -> bool:
        return plain_name(str(cell)) in self.names

    def is_header(self, cells: Iterable[Any]) -> bool:
        found = {self.names.get(plain_name(str(cell))) for cell in cells}
        missing = [name for name in self.required if name not in found]
        self._fewest_missing = min(self._fewest_missing, missing, key=len)
        return not missing

    def no_header(self) -> DriftBenchError:
        return DriftBenchError(
            f"{self.path} needs a header with the columns {', '.join(self.required)}. "
            f"Not found: {', '.join(self._fewest_missing)}."
        )

    def positions(self, header: Iterable[Any], place: str) -> dict[str, int]:
        """Where each wanted column is. The others go into `ignored`, but for the index that pandas adds."""
        found = []
        for position, cell in enumerate(map(str, header)):
            if (name := plain_name(cell)) in self.names:
                found.append((self.names[name], position))
            elif name and not cell.startswith(("Unnamed: ", "__index_level_")):
                self.ignored[cell.strip()] = None
        if len(positions := dict(found)) < len(found):
            [(repeated, _)] = Counter(name for name, _ in found).most_common(1)
            raise DriftBenchError(f"{self.path}, {place}: more than one column gives the {repeated}. Keep one.")
        return positions


def pick(positions: Mapping[str, int], cells: Sequence[Any]) -> dict[str, Any]:
    """A row may end before the header does."""
    return {name: cells[position] if position < len(cells) else None for name, position in positions.items()}
