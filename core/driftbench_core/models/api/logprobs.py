"""The probability that a reply's label is `fake`, from the log-probabilities of its tokens."""

import math
import re
from typing import Any

from ...data.rows import LABELS

# An unescaped key or a heading, or the start of the reply. A draft in scratch work comes earlier than the answer.
_BEFORE_THE_LABEL = re.compile(r'(?:(?<!\\)"label"\s*:\s*|(?:^|\n)\W*label\W*:|\A)\W*\Z', re.I)


def fake_probability(tokens: list[dict[str, Any]]) -> float | None:
    """Its share of the probability of the two labels, at the token where the reply chooses between them."""
    text, found = "", None
    for token in tokens:
        if _label_begun_by(token["token"]) and _BEFORE_THE_LABEL.search(text, max(len(text) - 40, 0)):
            found = token
        text += token["token"]
    if found is None:
        return None
    listed = {one["token"]: math.exp(one["logprob"]) for one in [*(found.get("top_logprobs") or []), found]}
    # A label that is not listed has at most what is left over, and no more than the least likely token listed.
    unlisted = min(max(1 - sum(listed.values()), 0), *listed.values())
    real, fake = (sum(p for one, p in listed.items() if _label_begun_by(one) == label) or unlisted for label in LABELS)
    return fake / (real + fake) if real + fake > 0 else None


def _label_begun_by(token: str) -> str | None:
    start = token.strip(' "*\n').lower()
    return next((label for label in LABELS if start and label.startswith(start)), None)
