"""A detector's answer about one post."""

from dataclasses import dataclass
from typing import Literal, get_args

from driftbench_core.data.rows import LABELS, Label
from driftbench_core.models import Field, Reply
from driftbench_core.text import replace_surrogates

from .extraction import read_reply

# All but "ok" have no label. "failed" is no answer, and makes a run incomplete; the others are wrong answers.
Status = Literal["ok", "refused", "truncated", "invalid", "failed"]

VERDICT_FORM = (Field("label", LABELS), Field("explanation"))


@dataclass(frozen=True, slots=True)
class Verdict:
    label: Label | None
    explanation: str = ""
    status: Status = "ok"
    certified_against: int | None = None  # planted items that provably cannot change the label
    probability: float | None = None  # that the post is fake

    def __post_init__(self) -> None:
        if self.label not in (*LABELS, None):
            raise ValueError(f"a verdict's label is 'real', 'fake' or None, not {self.label!r}")
        if self.status != "ok" and (self.label or self.status not in get_args(Status)):
            raise ValueError(f"a verdict with the label {self.label!r} cannot have the status {self.status!r}")
        if self.probability is not None:
            object.__setattr__(self, "probability", float(self.probability))
            if not 0 <= self.probability <= 1:
                raise ValueError(f"a verdict's probability lies between 0 and 1, and is not {self.probability}")
        if self.label is None and self.status == "ok":
            object.__setattr__(self, "status", "invalid")
        object.__setattr__(self, "explanation", replace_surrogates(str(self.explanation)))

    @classmethod
    def from_reply(cls, reply: Reply) -> Verdict:
        if reply.refused:
            return cls(None, reply.text, "refused")
        label, explanation = read_reply(reply.text, cut_off=reply.cut_off)
        return cls(label, explanation, probability=reply.fake_probability) if label else cls.unreadable(reply)

    @classmethod
    def unreadable(cls, reply: Reply) -> Verdict:
        return cls(None, reply.text or reply.reasoning, "truncated" if reply.cut_off else "invalid")


NO_ANSWER = Verdict(None, status="failed")
