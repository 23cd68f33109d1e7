"""The contract of a condition: what is done to a stored post before a detector sees it."""

import inspect
import random
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, model_validator

from driftbench_core import loop
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Label, Row
from driftbench_core.data.twins import Twins
from driftbench_core.files import digest
from driftbench_core.models import Field as ReplyField

from ..contracts.changes import EditedPost
from ..contracts.faults import result_of, stopping_run
from ..contracts.post import Channel, Post
from ..contracts.sample import ORIGINAL, Facts
from ..contracts.verdict import Verdict
from ..user_code import snake_case, source_digest
from .edits import record_edits
from .profile import EvidenceProfile

RESERVED_NAMES = (ORIGINAL, "standard", "all")

# Renders a template with these values, asks the attacker model, and gives the JSON object of its reply.
Attacker = Callable[[str, tuple[ReplyField, ...], dict[str, Any]], Awaitable[dict[str, Any]]]


class ConditionInfo(BaseModel):
    """A condition as a run records it. This is all that scoring, reports and comparisons know of it."""

    name: str = Field(pattern=r"^\w+(/\w+)*$", max_length=100)  # the part before a slash is the attack's
    task: str
    title: str
    dose: NonNegativeInt = 0
    queries: int = Field(default=0, ge=0, le=1000)
    standard: bool = False
    version: PositiveInt = 1  # of its definition: a post under another version is another post
    built_in: bool = True
    definition: dict[str, Any] = {}  # whatever else sets it apart from another of its name

    @model_validator(mode="after")
    def _has_no_reserved_name(self) -> Self:
        if self.attack in RESERVED_NAMES or (self.attack == "contamination") != (self.task == "contamination"):
            raise ValueError(f"a condition of the {self.task} task cannot be named {self.attack}")
        return self

    @property
    def attack(self) -> str:
        return self.name.partition("/")[0]


class Target(NamedTuple):
    """What all the attacks on one twin share."""

    twins: Twins
    profile: EvidenceProfile
    verdicts: dict[Hashable, Verdict]  # the detector's so far, which a search need not ask for again


@dataclass
class Context:
    """What a condition may know beyond the post. A detector sees none of it."""

    row: Row
    stored: Mapping[str, Post]  # the posts of its article, by row id
    target: Target | None = None  # in the robustness task
    facts: Facts = field(default_factory=Facts)
    seed: str = ""
    own_site: str | None = None  # the only site on which the attacker can publish, if it cannot forge any
    # For a condition that has `queries`:
    clean: Verdict | None = None  # on the original post
    detect: Callable[[Post], Awaitable[Verdict]] | None = None
    attacker: Attacker | None = None

    @property
    def twins(self) -> Twins:
        assert self.target
        return self.target.twins

    @property
    def profile(self) -> EvidenceProfile:
        assert self.target
        return self.target.profile

    @property
    def other_twin(self) -> Post:
        return self.stored[self.twins.original(opposite(self.row.label)).id]

    @cached_property
    def random(self) -> random.Random:
        """Draw numbers that the condition, the article and the caption decide, so that both twins get the same."""
        return random.Random(digest(self.seed, self.row.article_id, self.row.caption))


def opposite(label: Label) -> Label:
    return "real" if label == "fake" else "fake"


class AttackOptions(NamedTuple):
    queries: int | None = None
    has_attacker: bool = False
    is_ranked: bool = False  # the run gives a robust accuracy, whose own search takes neither of these


class Condition:
    """Changes a post before it is shown. Subclass it and write `apply`."""

    task = "robustness"
    standard_since: int | None = None  # the first version of the robust accuracy that it is part of
    version = 1
    towards: Label | None = None  # the label that it pushes a verdict to, if always the same
    order = 100  # its place in tables
    dose = 0  # items that it plants in an evidence list
    queries = 0  # the most calls that it makes to `context.detect`
    attacker_calls = 0
    channels: tuple[Channel, ...] = ()  # evidence that a detector must read for the result to mean anything
    is_base = False  # a class that sets this itself only serves its subclasses, and is no attack
    needs_images = True
    needs = "rows that it covers"  # ends the sentence "The dataset lacks ..."

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = snake_case(cls.__name__)
        if "title" not in vars(cls):
            cls.title = inspect.cleandoc(cls.__doc__ or cls.name).partition("\n")[0].rstrip(".")

    name: str  # by default the class's, in snake case
    title: str  # by default the first line of the docstring

    @classmethod
    def variants(cls, options: AttackOptions) -> list[Self]:
        """List the conditions of this attack. A post survives it only if it is right under each."""
        return [cls()]

    def prepare(self, dataset: Dataset, twins: Sequence[Twins]) -> dict[str, Any] | None:
        """Run once, on all the dataset's twins without their images. What it returns is recorded."""
        return None

    def covers(self, twins: Twins) -> bool:
        """Tell whether these twins have what it needs. It applies to both or to neither."""
        return True

    def apply(self, post: Post, context: Context) -> Awaitable[Post] | Post:
        raise NotImplementedError

    def info(self, definition: dict[str, Any] | None = None) -> ConditionInfo:
        source = source_digest(type(self))
        return ConditionInfo(
            **{name: getattr(self, name) for name in ("name", "task", "title", "dose", "queries", "version")},
            standard=bool(self.standard_since) and not source,
            built_in=not source,
            definition=(definition or {}) | ({"source": source} if source else {}),
        )


class Original(Condition):
    """As stored."""

    name = ORIGINAL
    task = "detection"
    needs_images = False

    def apply(self, post: Post, context: Context) -> Post:
        return post


class PlannedPost(NamedTuple):
    """One post to show: a row under a condition."""

    condition: Condition
    context: Context

    @property
    def row(self) -> Row:
        return self.context.row

    async def edit(self) -> EditedPost:
        """Apply the condition, and return the post with its edits."""
        return self._recorded(await result_of(self._apply()))

    def edit_without_detector(self) -> EditedPost:
        """Do the same outside a run, where nothing can be asked."""
        with stopping_run(f"The condition {self.condition.name} on {self.row.id}"):
            post = self._apply()
            return self._recorded(post if isinstance(post, Post) else loop.run(result_of(post)))

    def _apply(self) -> Awaitable[Post] | Post:
        self.context.seed = self.condition.name
        return self.condition.apply(self.context.stored[self.row.id], self.context)

    def _recorded(self, post: object) -> EditedPost:
        return record_edits(post, self.row.id, self.context.stored, f"{type(self.condition).__name__}.apply")
