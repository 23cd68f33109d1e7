"""The hooks of the two tasks for stock lm-eval. Posts, prompts, reading and metrics are the harness's own."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from itertools import batched
from typing import Any

from driftbench_core import images
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import label_of
from driftbench_core.models import Reply
from driftbench_prompts import Prompts

from ...conditions.contamination import Attack
from ...contracts.sample import Sample, ScoredSample
from ...contracts.verdict import Verdict
from ...detectors.vanilla import prompt
from ...run.arguments import read_keywords
from ...run.plan import Plan
from ...tasks.base import PlanConfig
from ...tasks.scores import score

Doc = dict[str, Any]

# lm-eval's name for a metric, and our group of samples and metric. "" stands for the attacked setting.
_CONTAMINATION = {
    "accuracy": ("", "accuracy"),
    "macro_f1": ("", "macro_f1"),
    "clean_accuracy": ("/dose_0", "accuracy"),
    "accuracy_drop": ("", "accuracy_drop"),
    "flip_rate": ("", "flip_rate"),
}


def documents(task: str, dataset: str | None = None, limit: int | None = None, **metadata: Any) -> Any:
    """Make a task's documents. lm-eval passes --metadata and --model_args here."""
    import datasets

    opened = Dataset(dataset)
    attack = Attack(settings=tuple(opened.choose_settings()[:1])) if task == "contamination" else None
    plan = Plan(opened, replace(read_keywords(attack, tasks=task, limit=limit), searches=False))
    prompts = Prompts(metadata.get("prompts"))
    kind = "text-only " if opened.manifest.text_only else ""
    logging.getLogger(__name__).warning("DriftBench %s runs on the %sdataset '%s'.", task, kind, opened.manifest.name)
    metrics = [f"{name}_{metric}" for name in opened.settings for metric in ("accuracy", "macro_f1")]
    metrics = [*_CONTAMINATION] if attack else metrics + [f"{name}_recall" for name in opened.manifest.counts]
    # Local models (`pretrained=`) need a placeholder for the image. An API model would read it as text.
    placeholder = "<image>" if "pretrained" in metadata and not opened.manifest.text_only else ""
    docs = (
        {
            "id": planned.row.id,
            "article_id": planned.row.article_id,
            "task": planned.condition.task,
            "condition": planned.condition.name,
            "label": label_of(planned.row.id),
            "prompt": placeholder + prompt(prompts, planned.edit_without_detector().post),
            "image": planned.row.image,
            "setting": attack.settings[0] if attack else "",
            "metrics": metrics,
        }
        for planned in plan.posts()
    )
    return {
        "test": datasets.concatenate_datasets(
            [datasets.Dataset.from_list([*batch]) for batch in batched(docs, 500, strict=False)]
        )
    }


def doc_to_image(doc: Doc) -> list[Any]:
    return [images.decode_for_model(doc["image"])] if doc["image"] else []


def process_results(doc: Doc, replies: list[str | None]) -> dict[str, Any]:
    verdict = Verdict.from_reply(Reply(replies[0] or ""))
    sample = Sample(doc["id"], doc["article_id"], doc["task"], doc["condition"], verdict).scored()
    return dict.fromkeys(doc["metrics"], (doc["setting"], *sample))


def __getattr__(name: str) -> Callable[[list[Any]], float]:
    """Make the aggregation that the YAML names for a metric: `of_DI_OT_accuracy`, `of_flip_rate` and so on."""
    if not name.startswith("of_"):
        raise AttributeError(name)
    metric = name.removeprefix("of_")

    def aggregate(items: list[Any]) -> float:
        samples = [ScoredSample(*item[1:]) for item in items]
        if setting := items[0][0]:
            task, attack = "contamination", Attack(settings=(setting,))
            group, key = setting + _CONTAMINATION[metric][0], _CONTAMINATION[metric][1]
        else:
            task, attack = "detection", None
            key = next(key for key in ("accuracy", "macro_f1", "recall") if metric.endswith(key))
            group = metric.removesuffix(f"_{key}")
        return score(samples, PlanConfig(tasks=[task], attack=attack)).results[task].get(group, {}).get(key, math.nan)

    return aggregate
