"""Every option of an evaluation. A field here is a flag, a Python keyword and a study's key.

This package imports nothing heavy, so that help is instant.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from driftbench_core.defaults import DEFAULT_CONCURRENCY

from . import values

NamedValues = str | Mapping[str, Any] | None
Plugins = str | Sequence[str | type]


class Option(NamedTuple):
    read: Callable[[Any], Any]
    help: str = ""
    metavar: str | None = None
    alias: str | None = None  # a second name


def option(
    read: Callable[[Any], Any], help: str, metavar: str | None = None, *, default: Any = None, alias: str | None = None
) -> Any:
    """Declare a field that users can set."""
    return field(default=default, metadata={"option": Option(read, help, metavar, alias)})


def switch(help: str) -> Any:
    return option(values.switch, help, default=False)


def options_of(group: type) -> dict[str, Option]:
    return {item.name: item.metadata["option"] for item in fields(group) if item.metadata}


@dataclass(frozen=True)
class PlanOptions:
    """Choose the posts that a run shows."""

    tasks: str | Sequence[str] = option(
        values.names,
        "any of detection, contamination, robustness, judge, attribution (default: the first two)",
        "NAMES",
        default=(),
    )
    limit: int | None = option(values.positive, "keep N real and N fake originals, with all their variants", "N")
    dose: Sequence[int] | None = option(
        values.doses, "planted items, 0 to 5; a list gives a dose-response table (default: 1)", alias="doses"
    )
    position: str | None = option(
        values.choice("first", "last", "random"), "where planted items go (default: first)", "{first,last,random}"
    )
    channel: str | None = option(
        values.choice("image", "text"), "the evidence that they go into (default: image)", "{image,text}"
    )
    setting: Sequence[str] | None = option(
        values.names, "the settings to contaminate (default: DI_OT)", alias="settings"
    )
    attacks: Plugins | None = option(
        values.plugins,
        "for robustness: standard (the default), its parts (redrawn, reworded, redrawn_reworded, planted, disguised, "
        "echo, injected, borrowed, adaptive), own_site, flood, retrieved, "
        "wear (jpeg, crop, screenshot), or my_module:MyAttack",
        "NAMES",
    )
    queries: int | None = option(
        values.positive, "tries for each post in a further search, which is never ranked (default: 29)", "N"
    )
    attacker: str | None = option(values.text, "a model that writes against the detector's explanations", "MODEL")
    robust_only: bool = switch("skip a post's other conditions once it has failed one, for the robust accuracy alone")
    # Users do not set these.
    partial_twins: bool = False  # also take twins that lack a standard condition
    searches: bool = True  # False where no detector can be asked: the standard attacks then lack their search
    standard_version: int | None = None  # an earlier one, to verify a submission of that time
    articles: int | None = None  # only the first of the seeded order, as after a run that stopped early


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """Choose the model and how it is called. In a study, each of the `models` may have its own."""

    model: str | None = option(
        values.text, "openai:NAME, anthropic:NAME, gemini:NAME, dashscope:NAME or hf:REPO_OR_FOLDER"
    )
    name: str | None = option(values.text, "the system's name (default: from its model, detector and options)", "TEXT")
    base_url: str | None = option(values.text, "send this one model to another OpenAI-compatible server", "URL")
    model_args: NamedValues = option(
        values.arguments, "name=value,... such as temperature=none or max_tokens=200", "ARGS"
    )
    price: NamedValues = option(
        values.arguments,
        "input=X,output=Y in dollars per million tokens; for another role, judge.input=X,judge.output=Y",
        "ARGS",
    )
    concurrency: int | None = option(values.positive, f"API requests at a time (default: {DEFAULT_CONCURRENCY})", "N")
    batch_size: int | None = option(
        values.positive_or_auto, "rows at a time for a local model (default: 16 to 64)", "N"
    )
    batch_api: bool = switch("half price, through OpenAI's or Anthropic's batches")


@dataclass(frozen=True, kw_only=True)
class DetectorOptions:
    """Choose the detector. In a study, each of the `detectors` has its own."""

    detector: str | type = option(
        values.plugin,
        "vanilla (the default), sniffer, cmie, lemma, similarity, corroborated, guarded, or my_module:MyDetector",
        "NAME",
        default="vanilla",
    )
    detector_args: NamedValues = option(values.arguments, "name=value,... for the detector", "ARGS")
    train_dataset: str | Path | None = option(
        values.location, "fit a detector that learns on this, not by cross-fitting", "DIR_OR_HUB_ID"
    )


class Role(NamedTuple):
    model: str | None
    base_url: str | None
    args: NamedValues


@dataclass(frozen=True, kw_only=True)
class EvalOptions(DetectorOptions, PlanOptions, ModelOptions):
    """Describe one system on one plan."""

    dataset: str | Path | None = option(
        values.location,
        "a folder, org/name or org/name@revision (default: ./driftbench, else the sample)",
        "DIR_OR_HUB_ID",
    )
    defence: Plugins = option(
        values.plugins,
        "standard (which is corroboration), instructions, duplicates, outliers, contradictions, "
        "or my_module:MyDefence; several are chained",
        "NAMES",
        default=(),
        alias="defense",
    )
    closed_book: bool = switch("show the detector no evidence, for the baseline that a robust accuracy has to beat")
    judge: str | None = option(values.text, "the model that judges explanations", "MODEL")
    judge_base_url: str | None = option(values.text, "--base-url for the judge", "URL")
    judge_args: NamedValues = option(values.arguments, "--model_args for the judge", "ARGS")
    attacker_base_url: str | None = option(values.text, "--base-url for the attacker", "URL")
    attacker_args: NamedValues = option(values.arguments, "--model_args for the attacker", "ARGS")
    prompts: Path | None = option(values.folder, "a folder of Jinja templates that replace ours", "DIR")
    max_cost: float | None = option(
        values.dollars, "never spend more than this, over all commands on the same dataset and models", "DOLLARS"
    )
    precision: float | None = option(
        values.points, "stop once the headline figures are known to this many points, plus or minus", "POINTS"
    )
    cache_dir: Path | None = option(
        values.folder, "where replies and downloads are kept (default: your user cache)", "DIR"
    )
    output_path: Path | None = option(values.folder, "the folder for the results (default: a new one in ./runs)", "DIR")
    allow_unreadable: bool = switch("go on though most replies give no label")
    log_samples: bool = switch("as in lm-eval; samples are always kept")

    @property
    def roles(self) -> dict[str, Role]:
        return {
            "model": Role(self.model, self.base_url, self.model_args),
            "judge": Role(self.judge, self.judge_base_url, self.judge_args),
            "attacker": Role(self.attacker, self.attacker_base_url, self.attacker_args),
        }
