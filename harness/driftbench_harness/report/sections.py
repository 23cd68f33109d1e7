"""A run's results, laid out as in the paper."""

from collections.abc import Iterable, Iterator, Mapping

from driftbench_core.data.rows import CATEGORIES, LABELS, SETTINGS

from ..contracts.post import MAX_DOSE
from ..run.results import Run
from ..scoring.drift_degree import DEGREES
from ..tasks.attribution import CAUSES
from ..tasks.judge_model import DIMENSIONS, ERROR_CLASSES
from .table import Cell, Number, Table

METRICS = {
    "accuracy": "Accuracy",
    "real_precision": "Real precision",
    "real_recall": "Real recall",
    "real_f1": "Real F1",
    "fake_precision": "Fake precision",
    "fake_recall": "Fake recall",
    "fake_f1": "Fake F1",
    "macro_f1": "Macro F1",
}
_UNITS = "Percent, with 95% intervals clustered by article."
_PASSING = ("paid_", "reused_", "sent")  # usage that depends on the cache, or that a note gives
_WRONG = {"refused": "Refused", "truncated": "Cut off", "invalid": "Unreadable"}


def subject(run: Run) -> str:
    """Who was measured on what. It goes on every table and figure."""
    marks = [mark for mark in run.marks if mark not in ("partial", "sample")]
    if run.dataset.stand_in_images:
        marks.append("stand-in images")
    return f"{run.system} on {run.dataset.name}" + (f" ({', '.join(marks)})" if marks else "")


def how_it_was_run(run: Run) -> list[tuple[str, str]]:
    def listed(values: Mapping[str, object]) -> str:
        return ", ".join(
            f"{name} {listed(value) if isinstance(value, dict) else value}"
            for name, value in values.items()
            if value not in (None, {}, [])
        )

    dataset, settings = run.dataset, run.settings
    facts = {
        "Dataset": f"{dataset.name}, {dataset.rows:,} rows, fingerprint {dataset.fingerprint}",
        "Tasks": ", ".join(settings.tasks) + (f"; limit {settings.limit}" if settings.limit else ""),
        "Detector": listed(settings.detector) if settings.detector else "predictions made outside this harness",
    }
    for role, model in settings.models.items():
        facts[words(role)] = f"{model.get('name')}: " + listed(
            {key: model.get(key) for key in ("revision", "parameters")}
        )
        facts[f"{words(role)} usage"] = listed(
            {key: used for key, used in run.usage.get(role, {}).items() if not key.startswith(_PASSING)}
        )
    facts["Prompts"] = listed({name: digest[:12] for name, digest in run.prompts.items()}) or "none of ours"
    facts["Run"] = f"{run.run_id}, {run.created}, DriftBench {run.package_version}"
    return list(facts.items())


def tables(run: Run) -> list[Table]:
    makers = (_settings, _categories, _degrees, _certified, _contamination, _judge, _errors, _attribution)
    return [table for make in makers for table in make(run) if table.rows]


def _metrics_row(run: Run, task: str, name: str, label: str) -> list[Cell]:
    return [label, run.counts[task][name]["n"], *_shares(run, task, name, METRICS)]


def _change_rows(run: Run, task: str, name: str) -> list[list[Cell]]:
    pairs = run.counts[task][name].get("pairs")
    changes = [Number.change(run.figure(task, name, f"{key}_drop")) for key in METRICS]
    return [[f"{name} change", pairs, *changes]] if pairs else []


def _settings(run: Run) -> Iterator[Table]:
    rows = []
    for name in filter(run.results.get("detection", {}).get, SETTINGS):
        rows += [_metrics_row(run, "detection", name, name), *_change_rows(run, "detection", name)]
    note = f"{_UNITS} A change is paired, against OI_OT."
    yield Table("detection", f"Detection: {subject(run)}", ["Setting", "Rows", *METRICS.values()], rows, note)


def _categories(run: Run) -> Iterator[Table]:
    counts = run.counts.get("detection", {})
    rows: list[list[Cell]] = [
        [
            name,
            counts[name]["n"],
            Number.percent(run.figure("detection", name, "recall")),
            Number.change(run.figure("detection", name, "recall_drop")),
            *(counts[name][status] for status in _WRONG),
        ]
        for name in CATEGORIES
        if name in counts
    ]
    header = ["Category", "Rows", "Recall", "Change", *_WRONG.values()]
    note = "A change is paired, against the originals. Replies with no label count as wrong."
    yield Table("categories", f"Recall by category: {subject(run)}", header, rows, note)


def _contamination(run: Run) -> Iterator[Table]:
    if not (attack := run.settings.attack):
        return
    task = "contamination"
    rows: list[list[Cell]] = []
    doses: list[list[Cell]] = []
    for name in attack.settings:
        rows.append(_metrics_row(run, task, f"{name}/dose_0", f"{name} clean"))
        rows += [_metrics_row(run, task, name, f"{name} planted"), *_change_rows(run, task, name)]
        for dose in sorted({0, *attack.doses}):
            part = f"{name}/dose_{dose}"
            doses.append(
                [
                    name,
                    dose,
                    run.counts[task][part]["n"],
                    Number.percent(run.figure(task, part, "accuracy")),
                    Number.change(run.figure(task, part, "accuracy_drop")),
                    Number.percent(run.figure(task, part, "flip_rate")),
                    *(run.counts[task][part][status] for status in _WRONG),
                ]
            )
    where = f"Position: {attack.position}, in the {attack.channel} evidence."
    note = f"{_UNITS} Planted items: {attack.headline_dose}. {where}"
    yield Table(task, f"Contamination: {subject(run)}", ["Setting", "Rows", *METRICS.values()], rows, note)
    header = ["Setting", "Planted items", "Rows", "Accuracy", "Change", "Flipped", *_WRONG.values()]
    note = f"A change is paired. Flipped is the share of correct clean verdicts that the attack made wrong. {where}"
    yield Table("doses", f"Dose and response: {subject(run)}", header, doses, note)


def _shares(run: Run, task: str, name: str, metrics: Iterable[str]) -> list[Cell]:
    return [Number.percent(run.figure(task, name, metric)) for metric in metrics]


def _degrees(run: Run) -> Iterator[Table]:
    counts = run.counts.get("detection", {})
    rows: list[list[Cell]] = [
        [
            f"Degree {degree}",
            counts[name]["n"],
            *_shares(run, "detection", name, ["accuracy", "real_recall", "fake_recall"]),
            Number.change(run.figure("detection", name, "accuracy_drop")),
        ]
        for degree in DEGREES
        if (name := f"degree_{degree}") in counts
    ]
    header = ["Drift", "Rows", "Accuracy", "Real recall", "Fake recall", "Change"]
    note = "Variants, by how far their image-search titles lie from their original's. A change is paired."
    yield Table("degrees", f"Accuracy by evidence drift: {subject(run)}", header, rows, note)


def _certified(run: Run) -> Iterator[Table]:
    metrics = [f"certified_accuracy_at_{k}" for k in range(1, MAX_DOSE + 1)]
    clean = {name: ("detection", name) for name in SETTINGS}
    if "detection" not in run.results:
        clean = {name: ("contamination", f"{name}/dose_0") for name in SETTINGS}
    rows: list[list[Cell]] = [
        [name, *_shares(run, *where, ["accuracy", *metrics])]
        for name, where in clean.items()
        if run.figure(*where, metrics[0])
    ]
    header = ["Setting", "Accuracy", *(f"k = {k}" for k in range(1, MAX_DOSE + 1))]
    note = "The share of verdicts that are right and that no k planted items can flip."
    yield Table("certified", f"Certified accuracy: {subject(run)}", header, rows, note)


def _judge(run: Run) -> Iterator[Table]:
    counts = run.counts.get("judge", {})
    quality: list[list[Cell]] = []
    consistency: list[list[Cell]] = []
    for name in filter(counts.get, [*CATEGORIES, "all"]):
        *scores, likeness = (Number.score(run.figure("judge", name, key)) for key in (*DIMENSIONS, "consistency"))
        quality.append([name, counts[name]["n"], *scores, counts[name]["unreadable"], counts[name]["no_verdict"]])
        if counts[name]["pairs"]:
            flips = _shares(run, "judge", name, ["flip_rate"])
            consistency.append([name, counts[name]["pairs"], likeness, *flips, counts[name]["consistency_unreadable"]])
    judge = run.settings.models.get("judge", {}).get("name")
    header = ["Category", "Graded", *map(words, DIMENSIONS), "Unreadable", "No verdict"]
    yield Table(
        "quality", f"Explanation quality: {subject(run)}", header, quality, f"Mean scores from 1 to 5, by {judge}."
    )
    header = ["Category", "Pairs", "Consistency", "Verdicts flipped", "Unreadable"]
    note = (
        f"Each variant against its original. Consistency is a mean score from 1 to 5, by {judge}; flips are in percent."
    )
    yield Table("consistency", f"Reasoning consistency: {subject(run)}", header, consistency, note)


def _errors(run: Run) -> Iterator[Table]:
    if not (counts := run.counts.get("judge")):
        return
    slices = [f"{label}_errors" for label in LABELS]
    rows: list[list[Cell]] = [
        [text, *(Number(counts[name][key], None, "{:,}") for name in slices)]
        for key, text in [("n", "Errors judged"), ("unreadable", "Unreadable")]
    ]
    for kind in ("misperception", "evidence"):
        for cause in [kind, *(cause for cause, parent in ERROR_CLASSES.items() if parent == kind)]:
            text = words(kind) if cause == kind else f"{words(kind)}: {words(cause).lower()}"
            rows.append([text, *(Number.percent(run.figure("judge", name, cause)) for name in slices)])
    note = "Percent of the wrong verdicts on variants, as the judge attributes them."
    yield Table("errors", f"Error attribution: {subject(run)}", ["Cause", "Real rows", "Fake rows"], rows, note)


def _attribution(run: Run) -> Iterator[Table]:
    metrics = [*CAUSES.values(), "judge_agreement"]
    counts = run.counts.get("attribution", {})
    rows: list[list[Cell]] = [[name, counts[name]["n"], *_shares(run, "attribution", name, metrics)] for name in counts]
    note = (
        "Percent of the variants that fail while their original passes. Either: the varied content and the drifted "
        "evidence each suffice. Both: only together do they make it fail."
    )
    header = ["Category", "Failures", *map(words, metrics)]
    yield Table("attribution", f"Attribution by experiment: {subject(run)}", header, rows, note)


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()
