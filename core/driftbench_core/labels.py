"""Labels as users' files spell them."""

from collections.abc import Mapping
from typing import Any

from .errors import DriftBenchError
from .rows import LABELS, Label
from .text import plain_name

_KNOWN: dict[str, Label] = {
    "real": "real",
    "pristine": "real",
    "fake": "fake",
    "falsified": "fake",
    "outofcontext": "fake",
    "miscaptioned": "fake",
}


class LabelNames:
    """Datasets disagree on whether 1 and true mean real or fake, so such values are never guessed."""

    def __init__(self, own: Mapping[str, str] | None = None) -> None:
        self._names = dict(_KNOWN)
        for value, label in (own or {}).items():
            if label not in LABELS:
                raise DriftBenchError(f"--labels must map each value to real or fake, not to '{label}'.")
            self._names[_spelling(value)] = "real" if label == "real" else "fake"

    def read(self, value: Any) -> Label:
        try:
            return self._names[_spelling(value)]
        except KeyError:
            raise ValueError(
                f"the label {str(value)[:40]!r} is not real or fake; "
                "say what your values mean, as in --labels 0=real,1=fake"
            ) from None


def _spelling(value: Any) -> str:
    text = str(value).strip()
    return text.removesuffix(".0") if text[-1:].isdigit() else plain_name(text)
