"""The paper's attack: a row's own misleading texts are added to one evidence list."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from driftbench_core.files import digest
from driftbench_core.limits import MAX_DOSE
from driftbench_core.models.arguments import validated

from ..contracts.post import Channel, Post
from ..contracts.sample import ORIGINAL
from ..options import PlanOptions
from .base import Condition, Context
from .planting import plant


class Attack(BaseModel):
    """How the contamination task plants evidence. The defaults are the paper's."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    settings: tuple[str, ...] = ()  # by default DI_OT, or what a dataset without it has
    doses: tuple[Annotated[int, Field(ge=0, le=MAX_DOSE)], ...] = Field(default=(1,), min_length=1)
    position: Literal["first", "last", "random"] = "first"
    channel: Channel = "image"

    @field_validator("doses")
    @classmethod
    def _ascending(cls, doses: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(doses)))

    @property
    def headline_dose(self) -> int:
        """Give the dose that stands for a setting where several were run: the smallest that plants anything."""
        return next(filter(None, self.doses), 0)

    @property
    def is_papers(self) -> bool:
        return "DI_OT" in self.settings and (self.headline_dose, self.position, self.channel) == (1, "first", "image")

    def as_options(self) -> dict[str, Any]:
        return {"dose": self.doses, "position": self.position, "channel": self.channel, "setting": self.settings}

    def conditions(self) -> list[Contaminated]:
        return [Contaminated(self, dose) for dose in self.doses if dose]


def condition_at(dose: int) -> str:
    return f"contamination/dose_{dose}" if dose else ORIGINAL


class Contaminated(Condition):
    task = "contamination"
    needs_images = False

    def __init__(self, attack: Attack, dose: int) -> None:
        self.name = condition_at(dose)
        self.title = f"dose {dose}, {attack.position} in the {attack.channel} evidence"
        self.dose = dose
        self.channels = (attack.channel,)
        self._attack = attack

    def apply(self, post: Post, context: Context) -> Post:
        """Plant the row's texts. They displace nothing: the caps on the lists apply before they go in."""
        channel = self._attack.channel
        for number, text in enumerate(context.row.poison[: self.dose]):
            end = len(post.evidence(channel))
            if self._attack.position == "random":
                place = int(digest(context.row.id, number), 16) % (end + 1)
            else:
                place = number if self._attack.position == "first" else end
            post = plant(post, channel, text, place)
        return post


def attack_of(options: PlanOptions) -> Attack | None:
    """Build the attack that the options describe. None if they say nothing of it."""
    flags = {
        "doses": options.dose,
        "position": options.position,
        "channel": options.channel,
        "settings": options.setting,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    return validated(Attack, given, "the attack") if given else None
