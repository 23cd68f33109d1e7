"""Labels as users' files spell them."""

from collections.abc import Mapping
from typing import Any

from ..data.rows import LABELS, Label
from ..errors import DriftBenchError
from ..text import plain_name
from .records import identifier

_KNOWN: dict[str, Label] = {
    "real": "real",
    "pristine": "real",
    "fake": "fake",
    "falsified": "fake",
    "outofcontext": "fake",
    "miscaptioned": "fake",
}


class LabelNames:
    """Reads labels. Datasets disagree on whether 1 and true mean real or fake, so those are never guessed."""

    def __init__(self, own: Mapping[str, str] | None = None) -> None:
        self._own: dict[str, Label] = {}
        for value, label in (own or {}).items():
            if label not in LABELS or self._own.setdefault(_spelling(value), _KNOWN[label]) != label:
                raise DriftBenchError(f"--labels must map each value to either real or fake: see '{value}'.")

    def get(self, value: Any) -> Label | None:
        return self._own.get(_spelling(value)) or _KNOWN.get(plain_name(str(value)))

    def read(self, value: Any) -> Label:
        if label := self.get(value):
            return label
        raise ValueError(
            f"the label {str(value)[:40]!r} is not real or fake; say what it means, as in --labels 0=real,1=fake"
        )


def _spelling(value: Any) -> str:
    return identifier(str(value).strip()).casefold()
