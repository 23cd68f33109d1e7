"""The probability that a reply's label is `fake`, from the log-probabilities of its tokens."""

import math
import re
from typing import Any

from ...data.rows import LABELS

# An unescaped key or a heading, or the start of the reply. A draft in scratch work comes earlier than the answer.
_BEFORE_THE_LABEL = re.compile(r'(?:(?<!\\)"label"\s*:\s*|(?:^|\n)\W*label\W*:|\A)\W*\Z', re.I)


def fake_probability(tokens: list[dict[str, Any]]) -> float | None:
    """The share of `fake` in the two labels' probability, at the token where the reply chooses between them."""
    text, label_token = "", None
    for token in tokens:
        if _label_begun_by(token["token"]) and _BEFORE_THE_LABEL.search(text, max(len(text) - 40, 0)):
            label_token = token
        text += token["token"]
    if label_token is None:
        return None
    candidates = [*(label_token.get("top_logprobs") or []), label_token]
    listed = {entry["token"]: math.exp(entry["logprob"]) for entry in candidates}
    # A label that is not listed has at most what is left over, and no more than the least likely token listed.
    unlisted = min(max(1 - sum(listed.values()), 0), *listed.values())
    real, fake = (sum(listed[word] for word in listed if _label_begun_by(word) == name) or unlisted for name in LABELS)
    return fake / (real + fake) if real + fake > 0 else None


def _label_begun_by(token: str) -> str | None:
    start = token.strip(' "*\n').lower()
    return next((label for label in LABELS if start and label.startswith(start)), None)
