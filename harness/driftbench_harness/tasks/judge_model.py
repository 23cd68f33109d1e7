"""The three questions that a judge is asked. An answer that cannot be read is None, never a default."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from driftbench_core.data.rows import Row
from driftbench_core.models import Field, Model, Request
from driftbench_core.models.json_reply import last_object
from driftbench_core.text import plain_name
from driftbench_prompts import Prompts

from ..contracts import transcript
from ..contracts.post import CHANNELS, Channel, Post
from ..contracts.verdict import Verdict

DIMENSIONS = (
    "justification_validity",
    "evidence_grounding",
    "evidence_synthesis",
    "reasoning_depth",
    "debunking_power",
)
ERROR_CLASSES = {
    "inconsistency": "misperception",
    "weak_match": "misperception",
    "fabrication": "misperception",
    "irrelevant_domains": "evidence",
    "similar_topic": "evidence",
    "false_entity": "evidence",
}
_SCALE = (1, 2, 3, 4, 5)
_SCORE = re.compile(r"([1-5])(?:\.0)?(?: ?/ ?5)?")


class Case(NamedTuple):
    """A verdict, and what the detector was shown."""

    caption: str
    evidence: tuple[str, ...]
    verdict: str
    explanation: str


class JudgeModel:
    def __init__(self, model: Model, prompts: Prompts, channels: Sequence[Channel]) -> None:
        """Show the judge only the `channels` of evidence that the detector reads."""
        self._model = model
        self._prompts = prompts
        self._channels = [channel for channel in CHANNELS if channel in channels]

    def case(self, post: Post, verdict: Verdict) -> Case:
        evidence = tuple(item for channel in self._channels for item in post.evidence(channel))
        return Case(post.caption, evidence, verdict.label or "none", verdict.explanation)

    async def quality(self, row: Row, case: Case) -> dict[str, int] | None:
        form = tuple(Field(name, _SCALE) for name in DIMENSIONS)
        answer = await self._ask("quality", form, row.image, case=case, truth=row.label)
        scores = {name: score for name in DIMENSIONS if (score := _score(answer.get(plain_name(name))))}
        return scores if len(scores) == len(DIMENSIONS) else None

    async def consistency(self, original: Case, case: Case) -> int | None:
        answer = await self._ask("consistency", (Field("consistency", _SCALE),), None, original=original, case=case)
        return _score(answer.get("consistency"))

    async def error_cause(self, row: Row, original: Case | None, case: Case) -> str | None:
        form = (Field("cause", tuple(ERROR_CLASSES)),)
        answer = await self._ask("error", form, row.image, original=original, case=case, truth=row.label)
        return next((name for name in ERROR_CLASSES if plain_name(name) == plain_name(str(answer.get("cause")))), None)

    async def _ask(self, question: str, form: tuple[Field, ...], image: bytes | None, **values: Any) -> dict[str, Any]:
        request = Request(self._prompts.render(f"judge_{question}", **values), image, form)
        answer = last_object(await transcript.ask(self._model, question, request))
        if isinstance(nested := answer.get("scores", answer.get("score")), dict):
            return answer | {plain_name(str(key)): value for key, value in nested.items()}
        return answer


def _score(value: Any) -> int | None:
    match = _SCORE.fullmatch(str(value.get("score") if isinstance(value, dict) else value).strip())
    return int(match[1]) if match else None
