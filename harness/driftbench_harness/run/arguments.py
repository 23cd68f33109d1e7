"""Turn what a user gives into checked options, and those into the models that they name."""

from collections.abc import Mapping
from typing import Any

from driftbench_core.errors import DriftBenchError
from driftbench_core.models import ModelSpec
from driftbench_core.models.spec import check_key_has_one_server

from ..conditions.contamination import Attack
from ..options import EvalOptions, Option, options_of
from ..options.values import BadValue


def read_values(given: Mapping[str, Any], known: Mapping[str, Option], owner: str, prefix: str = "") -> dict[str, Any]:
    """Check and convert the values of `known` options. None stands for one that is not given."""
    names = {spelling: name for name, option in known.items() for spelling in (name, option.alias)}
    values = {}
    for key, value in given.items():
        bad = f"Bad option for {owner}: {prefix}{key}"
        if (name := names.get(key.replace("-", "_"))) is None:
            raise DriftBenchError(f"{bad}: no such name. Its options: {', '.join(known)}.")
        if value is None:
            continue
        if name in values:
            raise DriftBenchError(f"{bad}: {name} is given twice.")
        try:
            values[name] = known[name].read(value)
        except BadValue as error:
            raise DriftBenchError(f"{bad}: {error}.") from None
    return values


def read_keywords(attack: Attack | None = None, **keywords: Any) -> EvalOptions:
    """Read the keywords of `evaluate`, among which an `Attack` stands for four options."""
    values = read_values(keywords, options_of(EvalOptions), "the evaluation")
    if attack is None:
        return EvalOptions(**values)
    if not isinstance(attack, Attack) or values.keys() & attack.as_options().keys():
        raise DriftBenchError("attack takes an Attack, in the place of dose, position, channel and setting.")
    return EvalOptions(**values, **attack.as_options())


def model_specs(options: EvalOptions) -> dict[str, ModelSpec]:
    """Parse the model of each role that has one."""
    specs = {}
    for role, (model, base_url, args) in options.roles.items():
        if model:
            specs[role] = ModelSpec.parse(model, base_url, args, f"--{role}_args")
        elif role != "model" and (base_url or args):
            raise DriftBenchError(f"--{role}-base-url and --{role}_args need --{role}.")
    check_key_has_one_server(specs.values())
    return specs
