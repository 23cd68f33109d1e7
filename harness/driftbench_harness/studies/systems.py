"""Cross a study's models, detectors and defences into the options of each system."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from driftbench_core.errors import DriftBenchError
from driftbench_core.models.arguments import parse_args
from driftbench_core.models.cost.prices import GivenPrice, parse_prices
from driftbench_core.models.spec import ModelSpec, check_key_has_one_server

from ..defences import find_defences
from ..detectors import DETECTORS
from ..options import EvalOptions
from ..run.arguments import model_specs
from .study_file import StudyFile, Values


class ListedSystem(NamedTuple):
    options: EvalOptions
    model_name: str | None  # stands in for the model and its options in the system's name

    def __str__(self) -> str:
        defences = ",".join(map(str, self.options.defence))
        parts = [self.options.detector, self.model_name or self.options.model, defences]
        return " + ".join(str(part) for part in parts if part and part != "none")


class _ListedModel(NamedTuple):
    name: str | None
    options: EvalOptions
    specs: dict[str, ModelSpec]  # by role
    prices: dict[str, GivenPrice]  # by role, from its own table


def list_systems(study: StudyFile) -> Iterator[ListedSystem]:
    """List each system. A detector that needs no model comes once, and a wrong name raises."""
    for table in study.defences:
        find_defences(replace(study.options, **table).defence)
    for table in study.detectors:
        name = replace(study.options, **table).detector
        if DETECTORS.find(name).needs_model and not study.models:
            raise DriftBenchError(f'{name} needs a model. Add a list such as models = ["gpt-6-luna"].')
    models = [_read_model(study, table) for table in (*study.models, {})]  # the last is for detectors that need none
    check_key_has_one_server(spec for model in models for spec in model.specs.values())
    general = parse_prices(study.options.price, ["model"])
    by_address = _prices_by_address(models, general)
    for model, detector, defence in product(models, study.detectors, study.defences):
        known = {role: by_address[spec.address] for role, spec in model.specs.items() if spec.address in by_address}
        prices = {role: price.model_dump() for role, price in (general | model.prices | known).items()}
        options = replace(model.options, price=prices, **detector, **defence)
        if DETECTORS.find(options.detector).needs_model == (options.model is not None):
            yield ListedSystem(options, model.name)


def _read_model(study: StudyFile, table: Values) -> _ListedModel:
    """Put a model's own options over those that the study gives for all."""
    own: Values = table | {"model_args": parse_args(study.options.model_args) | parse_args(table.get("model_args"))}
    if "api_key_env" in own:
        own["model_args"]["api_key_env"] = own.pop("api_key_env")
    name = own.pop("name", None)
    options = replace(study.options, **own)
    return _ListedModel(name, options, model_specs(options), parse_prices(table.get("price"), ["model"]))


def _prices_by_address(models: list[_ListedModel], general: dict[str, GivenPrice]) -> dict[object, GivenPrice]:
    """Find each model's one price, wherever in the file it is given. The price for all models is only a default."""
    stated: dict[object, GivenPrice] = {}
    defaults: dict[object, GivenPrice] = {}
    for model in models:
        for role, spec in model.specs.items():
            price = model.prices.get(role) or general.get(role)
            prices = defaults if role == "model" and role not in model.prices else stated
            if price and prices.setdefault(spec.address, price) != price:
                raise DriftBenchError(f"The study gives {spec.name} two different prices. Keep one of them.")
    return defaults | stated
