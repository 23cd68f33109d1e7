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
    """The wanted columns. `spellings` gives each its other names, and `renamed` its only name in this file."""

    def __init__(
        self,
        path: Path,
        spellings: Mapping[str, Sequence[str]],
        required: Sequence[str],
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self.path, self.spellings, self.required, self.renamed = path, spellings, required, renamed
        renamed = renamed or {}
        own = {plain_name(name): column for column, name in renamed.items()}
        if unknown := sorted(renamed.keys() - spellings.keys()):
            raise DriftBenchError(f"--columns takes one of {', '.join(spellings)} before each '=', not {unknown[0]}.")
        if len(own) < len(renamed) or "" in own:
            raise DriftBenchError("--columns needs a different column of the file after each '='.")
        usual = {column: (column, *others) for column, others in spellings.items() if column not in renamed}
        self.names = {plain_name(name): column for column, names in usual.items() for name in names} | own
        self.ignored: dict[str, None] = {}  # an ordered set
        self._fewest_missing = list(required)

    def wants(self, cell: Any) -> bool:
        return plain_name(str(cell)) in self.names

    def is_header(self, cells: Iterable[Any]) -> bool:
        present = {self.names.get(plain_name(str(cell))) for cell in cells}
        missing = [name for name in self.required if name not in present]
        self._fewest_missing = min(self._fewest_missing, missing, key=len)
        return not missing

    def missing_error(self, missing: Sequence[str] = ()) -> DriftBenchError:
        """Name the missing columns: by default, those of the row that came nearest to a header."""
        missing, renamed = missing or self._fewest_missing, self.renamed or {}
        needed, lacking = (
            ", ".join(dict.fromkeys(renamed.get(name, name) for name in names))
            for names in ([*self.required, *renamed], missing)
        )
        example = ",".join(f"{name}=NAME" for name in dict.fromkeys(missing))
        remedy = "" if self.renamed is None else f" If the file has another name for it, pass --columns {example}."
        if "image" in missing:
            remedy += " For a text-only dataset, run `build pairs --no-images`."
        return DriftBenchError(f"{self.path} needs the columns {needed}. Not found: {lacking}.{remedy}")

    def positions(self, header: Iterable[Any], place: str) -> dict[str, int]:
        """Where each wanted column is. The others go into `ignored`, but for the index that pandas adds."""
        matches = []
        for position, cell in enumerate(map(str, header)):
            if (name := plain_name(cell)) in self.names:
                matches.append((self.names[name], position))
            elif name and not cell.startswith(("Unnamed: ", "__index_level_")):
                self.ignored[cell.strip()] = None
        if len(positions := dict(matches)) < len(matches):
            [(repeated, _)] = Counter(name for name, _ in matches).most_common(1)
            remedy = "Keep one." if self.renamed is None else f"Keep one, or choose with --columns {repeated}=NAME."
            raise DriftBenchError(f"{self.path}, {place}: more than one column gives the {repeated}. {remedy}")
        return positions


def pick(positions: Mapping[str, int], cells: Sequence[Any]) -> dict[str, Any]:
    """Take the wanted cells of a row, which may end before the header does."""
    return {name: cells[position] if position < len(cells) else None for name, position in positions.items()}
