"""The three questions that a judge is asked. An answer that cannot be read is None, never a default."""

import re
from typing import Any, NamedTuple

from driftbench_core.data.rows import Row
from driftbench_core.models import Field, Request
from driftbench_core.models.json_reply import last_object
from driftbench_core.text import plain_name

from ..contracts import transcript
from ..contracts.post import post_of
from ..contracts.verdict import Verdict
from ..run.evaluator import Evaluator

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


def case_of(row: Row, verdict: Verdict, evaluator: Evaluator) -> Case:
    post, channels = post_of(row), evaluator.detector.channels
    evidence = post.image_evidence * ("image" in channels) + post.text_evidence * ("text" in channels)
    return Case(row.caption, evidence, verdict.label or "none", verdict.explanation)


async def quality(evaluator: Evaluator, row: Row, case: Case) -> dict[str, int] | None:
    form = tuple(Field(name, _SCALE) for name in DIMENSIONS)
    answer = await _ask(evaluator, "quality", form, row.image, case=case, truth=row.label)
    scores = {name: score for name in DIMENSIONS if (score := _score(answer.get(plain_name(name))))}
    return scores if len(scores) == len(DIMENSIONS) else None


async def consistency(evaluator: Evaluator, original: Case, case: Case) -> int | None:
    answer = await _ask(evaluator, "consistency", (Field("consistency", _SCALE),), None, original=original, case=case)
    return _score(answer.get("consistency"))


async def error_cause(evaluator: Evaluator, row: Row, original: Case | None, case: Case) -> str | None:
    form = (Field("cause", tuple(ERROR_CLASSES)),)
    answer = await _ask(evaluator, "error", form, row.image, original=original, case=case, truth=row.label)
    return next((name for name in ERROR_CLASSES if plain_name(name) == plain_name(str(answer.get("cause")))), None)


async def _ask(
    evaluator: Evaluator, question: str, form: tuple[Field, ...], image: bytes | None, **values: Any
) -> dict[str, Any]:
    request = Request(evaluator.resources.prompts.render(f"judge_{question}", **values), image, form)
    reply = await transcript.ask(evaluator.resources.models["judge"], question, request)
    answer = last_object(reply)
    nested = answer.get("scores", answer.get("score"))
    return (
        answer | {plain_name(str(key)): value for key, value in nested.items()} if isinstance(nested, dict) else answer
    )


def _score(value: Any) -> int | None:
    found = _SCORE.fullmatch(str(value.get("score") if isinstance(value, dict) else value).strip())
    return int(found[1]) if found else None
