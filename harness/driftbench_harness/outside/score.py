"""Turn another system's predictions into the same run folder that `eval` writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import SETTINGS, category_of
from driftbench_core.errors import DriftBenchError, some
from driftbench_core.files import digest
from driftbench_core.inputs.labels import LabelNames

from ..contracts.post import Attack
from ..contracts.sample import Sample
from ..contracts.verdict import Verdict
from ..run.folder import Recorder
from ..run.plan import Plan
from ..run.results import Run
from .predictions import Prediction, read_predictions


def score_files(
    paths: Sequence[Path],
    dataset: Dataset,
    *,
    tasks: str = "",
    limit: int | None = None,
    attack: Attack | None = None,
    labels: Mapping[str, str] | None = None,
    name: str | None = None,
    output_path: Path | None = None,
) -> Run:
    """An unknown or repeated id stops it. A missing one is named, and makes the run incomplete."""
    system, predictions = read_predictions(paths, LabelNames(labels), tasks)
    plan = Plan(dataset, tasks or _tasks_of(predictions, dataset, attack), limit, attack)
    if plan.tasks.keys() - {"detection", "contamination"}:
        raise DriftBenchError("Predictions can be scored on detection and contamination only.")
    expected = plan.blank_outcomes()

    given: dict[tuple[str, int], Prediction] = {}
    faults: dict[str, list[str]] = {
        "not in the dataset": [],
        "not part of these tasks, doses or limit": [],
        "repeated": [],
    }
    for one in predictions:
        key = (one.id, (one.dose or plan.attack.headline_dose) if one.contaminated else 0)
        checks = (one.id not in dataset.articles, key not in expected, key in given)
        if fault := next((fault for fault, failed in zip(faults, checks, strict=True) if failed), None):
            faults[fault].append(f"{one.id} ({one.origin})")
        given[key] = one
    if missing := [
        f"{row_id} (contamination)" if dose else row_id for row_id, dose in expected if (row_id, dose) not in given
    ]:
        plan.notes.append(f"No prediction for {len(missing):,} posts: {some(missing)}.")
    if found := [f"{len(ids):,} ids are {fault}: {some(ids)}." for fault, ids in faults.items() if ids]:
        raise DriftBenchError("\n".join(found + plan.notes))

    verdicts = {key: given[key].verdict if key in given else Verdict(None, status="failed") for key in expected}
    basis = digest([[verdict.label, verdict.status, verdict.explanation] for verdict in verdicts.values()])
    recorder = Recorder(plan, name or system, None, {}, basis)
    with recorder.into(output_path) as keep:
        for key, blank in expected.items():
            keep(Sample(blank.id, blank.article_id, blank.task, verdicts[key], blank.dose, blank.facts or {}))
    return recorder.run


def _tasks_of(predictions: Sequence[Prediction], dataset: Dataset, attack: Attack | None) -> list[str]:
    if not any(one.contaminated for one in predictions):
        return ["detection"]
    settings = dataset.choose_settings(attack.settings if attack else ())
    attacked = {category for name in settings for category in SETTINGS[name]}
    covers_more = any(category_of(one.id) not in attacked for one in predictions) or attacked == {
        *dataset.manifest.counts
    }
    return ["detection", "contamination"] if covers_more else ["contamination"]
