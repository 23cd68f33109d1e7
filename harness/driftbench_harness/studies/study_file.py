"""A study's TOML file: the plan, and the models, detectors and defences to cross."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeVar, cast

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, model_validator

from driftbench_core.errors import DriftBenchError
from driftbench_core.inputs.records import read_toml
from driftbench_core.models import ModelSpec
from driftbench_core.models.arguments import parse_args, validated
from driftbench_core.models.cost.prices import GivenPrice, parse_prices
from driftbench_core.models.spec import check_key_has_one_server

from ..conditions.contamination import attack_of
from ..defences import find_defences
from ..detectors import find_detector
from ..run.arguments import Arguments

FORMAT_VERSION = 2

Item = TypeVar("Item")
OneOrMore = Annotated[list[Item], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Args = str | dict[str, Any] | None


class Entry(BaseModel):
    """A table, or a text that stands for its first field."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {next(iter(cls.model_fields)): value} if isinstance(value, str) else value


class ModelEntry(Entry):
    model: str
    name: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    model_args: Args = None
    price: Args = None
    concurrency: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    batch_api: bool | None = None


class DetectorEntry(Entry):
    detector: str
    detector_args: Args = None
    train_dataset: str | None = None


class Cell(NamedTuple):
    """One system of the study."""

    model: str | None
    model_name: str | None
    arguments: Arguments

    def __str__(self) -> str:
        parts = [self.arguments["detector"], self.model_name or self.model, self.arguments["defence"]]
        return " + ".join(str(part) for part in parts if part not in (None, "none"))


class StudyFile(BaseModel):
    """All other keys are the flags of `driftbench eval`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format_version: int = Field(default=FORMAT_VERSION, le=FORMAT_VERSION)
    models: OneOrMore[ModelEntry] = []
    detectors: OneOrMore[DetectorEntry] = Field(default=[DetectorEntry(detector="vanilla")], min_length=1)
    defences: OneOrMore[str] = Field(["none"], min_length=1, validation_alias=AliasChoices("defences", "defenses"))

    dataset: str | None = None
    tasks: OneOrMore[str] = []
    limit: PositiveInt | None = None
    attacks: OneOrMore[str] = []
    robust_only: bool = False
    queries: PositiveInt | None = None
    dose: OneOrMore[int] | None = None
    position: str | None = None
    channel: str | None = None
    setting: OneOrMore[str] | None = None

    max_cost: float | None = Field(default=None, ge=0)
    precision: float | None = None
    batch_api: bool = False
    price: Args = None
    base_url: str | None = None
    model_args: Args = None
    judge: str | None = None
    judge_base_url: str | None = None
    judge_args: Args = None
    attacker: str | None = None
    attacker_base_url: str | None = None
    attacker_args: Args = None
    prompts: str | None = None
    concurrency: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    allow_unreadable: bool = False
    cache_dir: str | None = None
    output_path: str | None = None

    @classmethod
    def read(cls, path: Path, overrides: dict[str, Any]) -> Self:
        """A file or a folder that lies beside the study's file is found from anywhere."""
        values = read_toml(path)
        if isinstance(version := values.get("format_version"), int) and version > FORMAT_VERSION:
            raise DriftBenchError(f"{path} has format version {version}. Upgrade DriftBench to read it.")
        study = validated(cls, {key.replace("-", "_"): value for key, value in values.items()}, str(path))
        study._find_beside(path.parent)
        given = {key: str(one) if isinstance(one, Path) else one for key, one in overrides.items() if one is not None}
        return validated(cls, study.model_dump() | given, "the study")

    def shared_arguments(self) -> Arguments:
        attack = attack_of(doses=self.dose, position=self.position, channel=self.channel, settings=self.setting)
        return cast(
            Arguments,
            self.model_dump(include=set(Arguments.__annotations__))
            | {"tasks": ",".join(self.tasks), "attacks": ",".join(self.attacks)}
            | {"attack": attack},
        )

    def cells(self) -> Iterator[Cell]:
        """A detector that needs no model is run once. A wrong name is found here, before anything is paid for."""
        for detector, defence in product(self.detectors, self.defences):
            find_defences(defence)
            if find_detector(detector.detector).needs_model and not self.models:
                raise DriftBenchError(f'{detector.detector} needs a model. Add a list such as models = ["gpt-6-luna"].')
        check_key_has_one_server(spec for model in [*self.models, None] for spec in self._specs(model).values())
        prices = self._prices()
        for model, detector, defence in product([*self.models, None], self.detectors, self.defences):
            if find_detector(detector.detector).needs_model == (model is not None):
                own = (self._arguments_of(model) if model else {}) | detector.model_dump() | {"defence": defence}
                by_role = self._stated_prices(model) | {
                    role: prices[spec.address] for role, spec in self._specs(model).items() if spec.address in prices
                }
                own["price"] = {role: price.model_dump() for role, price in by_role.items()}
                arguments = cast(Arguments, dict(self.shared_arguments()) | own)
                yield Cell(model.model, model.name, arguments) if model else Cell(None, None, arguments)

    def _arguments_of(self, model: ModelEntry) -> dict[str, Any]:
        """The model's own settings, over those that the study gives for all."""
        own = model.model_dump(exclude={"model", "name", "api_key_env"}, exclude_none=True)
        own["model_args"] = parse_args(self.model_args) | parse_args(model.model_args)
        if model.api_key_env is not None:
            own["model_args"]["api_key_env"] = model.api_key_env
        return own

    def _specs(self, model: ModelEntry | None) -> dict[str, ModelSpec]:
        """By role."""
        named: dict[str, tuple[str | None, str | None, Args]] = {
            "judge": (self.judge, self.judge_base_url, self.judge_args),
            "attacker": (self.attacker, self.attacker_base_url, self.attacker_args),
        }
        if model:
            named["model"] = (model.model, model.base_url or self.base_url, self._arguments_of(model)["model_args"])
        return {role: ModelSpec.parse(name, url, args) for role, (name, url, args) in named.items() if name}

    def _stated_prices(self, model: ModelEntry | None) -> dict[str, GivenPrice]:
        return parse_prices(self.price, ["model"]) | parse_prices(model.price if model else None, ["model"])

    def _prices(self) -> dict[object, GivenPrice]:
        """By a model's address. It has one price, wherever in the file that is given."""
        own: dict[object, GivenPrice] = {}
        general: dict[object, GivenPrice] = {}
        for model in [*self.models, None]:
            stated = self._stated_prices(model)
            for role, spec in self._specs(model).items():
                is_general = role == "model" and role not in parse_prices(model.price if model else None, ["model"])
                found = general if is_general else own
                if role in stated and found.setdefault(spec.address, stated[role]) != stated[role]:
                    raise DriftBenchError(f"The study gives {spec.name} two different prices. Keep one of them.")
        return general | own

    def _find_beside(self, folder: Path) -> None:
        def path(name: str | None) -> str | None:
            return str(folder / name) if name and (folder / name).exists() else name

        def code(names: str) -> str:
            return ",".join(map(one_class, names.split(",")))

        def one_class(name: str) -> str:
            module, _, kind = name.strip().rpartition(":")
            file = folder / f"{module.removesuffix('.py')}.py"
            return f"{file}:{kind}" if module and file.is_file() else name

        self.dataset, self.prompts = path(self.dataset), path(self.prompts)
        self.attacks, self.defences = list(map(code, self.attacks)), list(map(code, self.defences))
        self.detectors = [
            one.model_copy(update={"detector": one_class(one.detector), "train_dataset": path(one.train_dataset)})
            for one in self.detectors
        ]
