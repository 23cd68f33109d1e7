"""Cross a study's models, detectors and defences into the options of each system."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from driftbench_core.errors import DriftBenchError
from driftbench_core.models.arguments import parse_args
from driftbench_core.models.cost.prices import GivenPrice, parse_prices
from driftbench_core.models.spec import check_key_has_one_server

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


def list_systems(study: StudyFile) -> Iterator[ListedSystem]:
    """List each system. A detector that needs no model comes once, and a wrong name raises."""
    for table in study.defences:
        find_defences(replace(study.options, **table).defence)
    for table in study.detectors:
        name = replace(study.options, **table).detector
        if DETECTORS.find(name).needs_model and not study.models:
            raise DriftBenchError(f'{name} needs a model. Add a list such as models = ["gpt-6-luna"].')
    models = [*study.models, {}]
    check_key_has_one_server(spec for model in models for spec in model_specs(_with_model(study, model)).values())
    prices = _prices(study, models)
    for model, detector, defence in product(models, study.detectors, study.defences):
        options = replace(_with_model(study, model), **detector, **defence)
        if DETECTORS.find(options.detector).needs_model == bool(model):
            known = {
                role: prices[spec.address] for role, spec in model_specs(options).items() if spec.address in prices
            }
            by_role = {role: price.model_dump() for role, price in (_stated_prices(study, model) | known).items()}
            yield ListedSystem(replace(options, price=by_role), model.get("name"))


def _with_model(study: StudyFile, model: Values) -> EvalOptions:
    """Put a model's own options over those that the study gives for all."""
    own = {key: value for key, value in model.items() if key != "name"}
    own["model_args"] = parse_args(study.options.model_args) | parse_args(model.get("model_args"))
    if "api_key_env" in own:
        own["model_args"]["api_key_env"] = own.pop("api_key_env")
    return replace(study.options, **own)


def _stated_prices(study: StudyFile, model: Values) -> dict[str, GivenPrice]:
    return parse_prices(study.options.price, ["model"]) | parse_prices(model.get("price"), ["model"])


def _prices(study: StudyFile, models: list[Values]) -> dict[object, GivenPrice]:
    """Find each model's one price, by its address, wherever in the file that is given."""
    own: dict[object, GivenPrice] = {}
    general: dict[object, GivenPrice] = {}
    for model in models:
        stated = _stated_prices(study, model)
        for role, spec in model_specs(_with_model(study, model)).items():
            is_general = role == "model" and role not in parse_prices(model.get("price"), ["model"])
            prices = general if is_general else own
            if role in stated and prices.setdefault(spec.address, stated[role]) != stated[role]:
                raise DriftBenchError(f"The study gives {spec.name} two different prices. Keep one of them.")
    return general | own
