"""Read another system's predictions: a plain table, or the result files of the paper's authors."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import Any, NamedTuple, get_args

from driftbench_core.data.rows import CATEGORIES
from driftbench_core.errors import DriftBenchError
from driftbench_core.inputs.labels import LabelNames
from driftbench_core.inputs.records import identifier, read_records, report
from driftbench_core.text import plain_name

from ..contracts.verdict import Status, Verdict
from .export import EXPORTED_TASKS

# Not "score" or "confidence", which may as well be about the predicted label or about real.
_PROBABILITY_NAMES = ("fake_probability", "probability_fake", "prob_fake", "p_fake")
_COLUMNS = {
    "id": (),
    "prediction": ("pred",),
    "task": (),
    "dose": (),
    "condition": (),
    "probability": _PROBABILITY_NAMES,
    "explanation": (),
    "status": (),
}
_STATUSES: dict[str, Status] = {"refused": "refused", "truncated": "truncated", "failed": "failed", "error": "failed"}
_STATUSES |= dict.fromkeys(["", "ok", "invalid", "none", "null", "nan", "na", "n/a", "unknown", "unknow"], "invalid")

_AUTHORS_NAME = re.compile(r"(?P<system>.+)_(?P<side>Pristine|Falsified)_(\w)_(\w)_(\w)_(\w)\.json")
_AUTHORS_COLUMNS = ["article_id", "image_id", "prediction", "final_pred", "explanation", "final_explain"]
_AUTHORS_LABELS = LabelNames({"yes": "fake", "no": "real", "1": "fake", "0": "real"})
_AUTHORS_SYSTEMS = {
    "GPT-4o": "GPT-4o-mini",
    "qwen-3": "Qwen-VL",
    "qwen-vl": "Qwen-VL",
    "claude-3-7": "Claude-3.7-Sonnet",
}


class Prediction(NamedTuple):
    id: str
    verdict: Verdict
    origin: str
    # A row's own id needs these. An exported id has them in it.
    task: str = "detection"
    dose: int | None = None
    condition: str | None = None

    @property
    def is_exported(self) -> bool:
        return self.id.startswith("post-")


def read_predictions(
    paths: Sequence[Path], labels: LabelNames, encoding: str, *, is_clean: bool
) -> tuple[str, list[Prediction]]:
    """Read the system's name and its predictions. A folder stands for the authors' result files in it."""
    files = [file for path in paths for file in (_authors_files(path) if path.is_dir() else [path])]
    named = [match for file in files if (match := _AUTHORS_NAME.fullmatch(file.name))]
    systems = sorted({_AUTHORS_SYSTEMS.get(match["system"], match["system"]) for match in named})
    if len(systems) > 1:
        raise DriftBenchError(
            f"These are the results of several systems: {', '.join(systems)}. Name one system's folders, "
            "such as diverse_results/CMIE pollution_results/CMIE."
        )
    predictions: list[Prediction] = []
    for file in files:
        if match := _AUTHORS_NAME.fullmatch(file.name):
            category = "{}_{}{}_{}{}".format("R" if match["side"] == "Pristine" else "F", *match.groups()[2:])
            read = partial(_authors_row, category, _is_polluted(file, category, is_clean))
            predictions += _rows(file, encoding, dict.fromkeys(_AUTHORS_COLUMNS, ()), _AUTHORS_COLUMNS[:2], read)
        else:
            predictions += _rows(file, encoding, _COLUMNS, ["id", "prediction"], partial(_plain_row, labels))
    _check_direction(predictions)
    return systems[0] if systems else files[0].stem, predictions


def _check_direction(predictions: Sequence[Prediction]) -> None:
    """Refuse a confidence in the predicted label, or the probability of real: either would give a wrong AUROC."""
    verdicts = [prediction.verdict for prediction in predictions]
    real, fake = (
        [verdict.probability for verdict in verdicts if verdict.label == label and verdict.probability is not None]
        for label in ("real", "fake")
    )
    # Whatever the threshold, posts called real lie below those called fake.
    if real and fake and median(real) > quantiles(fake * 2, n=10, method="inclusive")[0]:
        raise DriftBenchError(
            "The probability must be that of fake, but posts predicted real have higher ones than posts predicted "
            "fake. Is it the probability of real, or the confidence in the predicted label?"
        )


def _rows(
    path: Path, encoding: str, columns: Any, required: list[str], read: Callable[[dict[str, Any], str], Prediction]
) -> Iterator[Prediction]:
    # A run's own samples and the authors' results have many more columns, and none of them is a user's slip.
    is_known = path.name == "samples.jsonl" or _AUTHORS_NAME.fullmatch(path.name)
    records = read_records(path, columns, required, name_ignored=not is_known, encoding=encoding)
    if not any(record.fields.keys() & {"prediction", "final_pred"} for record in records):
        raise DriftBenchError(f"No row of {path} has a prediction.")
    problems = []
    for place, fields in records:
        try:
            yield read(fields, f"{path.name}, {place}")
        except KeyError as error:
            problems.append(f"{place}: no {error.args[0]}")
        except ValueError as error:
            problems.append(f"{place}: {error}")
    report(path, problems)


def _plain_row(labels: LabelNames, fields: dict[str, Any], origin: str) -> Prediction:
    task = plain_name(str(fields.get("task", "detection")))
    if task not in EXPORTED_TASKS:
        raise ValueError(f"the task must be one of {', '.join(EXPORTED_TASKS)}, not {task!r}")
    dose = identifier(fields.get("dose", ""))
    row_id, condition = str(fields["id"]), str(fields.get("condition", "")) or None
    if dose and not dose.isdecimal():
        raise ValueError(f"the dose {dose!r} is not a whole number")
    prediction = Prediction(row_id, Verdict(None), origin, task, int(dose) if dose else None, condition)
    if not (prediction.is_exported or condition):
        if task == "robustness":
            raise ValueError("a robustness row needs the exported id, or a condition beside the row's id")
        if dose and (int(dose) > 0) != (task == "contamination"):
            raise ValueError(f"a {task} row cannot have the dose {dose!r}")
    said, explanation = fields.get("prediction", ""), fields.get("explanation", "")
    if labels.get(said) or str(said).casefold() not in _STATUSES.keys() - {"ok"}:
        verdict = Verdict(labels.read(said), explanation)
    elif status := _STATUSES.get(str(fields.get("status", said)).casefold()):
        verdict = Verdict(None, explanation, status)
    else:
        raise ValueError(f"there is no label, and the status is not one of {', '.join(get_args(Status)[1:])}")
    return prediction._replace(verdict=replace(verdict, probability=_probability(fields.get("probability"))))


def _probability(value: Any) -> float | None:
    try:
        number = None if value is None else float(str(value).replace(",", "."))
    except ValueError:
        number = math.nan
    if number is not None and not 0 <= number <= 1:
        raise ValueError(f"the probability {str(value)[:40]!r} is not a number from 0 to 1")
    return number


def _authors_row(category: str, polluted: bool, fields: dict[str, Any], origin: str) -> Prediction:
    """Read a row of the authors'. An unreadable prediction is wrong, where their scripts call it real or drop it."""
    explanation = fields.get("explanation", fields.get("final_explain", ""))
    explanation = explanation.get("explanation", "") if isinstance(explanation, dict) else explanation
    try:
        verdict = Verdict(_AUTHORS_LABELS.read(fields.get("final_pred", fields.get("prediction"))), explanation)
    except ValueError:
        verdict = Verdict(None, explanation)
    row_id = f"{category}/{identifier(fields['article_id'])}_{identifier(fields['image_id'])}"
    return Prediction(row_id, verdict, origin, "contamination" if polluted else "detection")


def _authors_files(folder: Path) -> list[Path]:
    files = [path for path in sorted(folder.rglob("*.json")) if _AUTHORS_NAME.fullmatch(path.name)]
    files = [path for path in files if not path.name.startswith(("original_", "diverse_"))]  # the judge's files
    if not files:
        raise DriftBenchError(f"{folder} holds no result file named like CMIE_Pristine_D_I_O_T.json.")
    return files


def _is_polluted(file: Path, category: str, is_clean: bool) -> bool:
    """Tell poisoned results from clean ones by their folder, since their file names are the same."""
    if category not in CATEGORIES:
        raise DriftBenchError(f"{file.name} names no category.")
    hints = [part for part in file.absolute().parts if part in ("diverse_results", "pollution_results")]
    if hints:
        return hints[-1] == "pollution_results"
    if category.endswith("DI_OT") and not is_clean:
        raise DriftBenchError(
            f"Cannot tell whether {file} is clean or poisoned. Keep it in its diverse_results or "
            "pollution_results folder, or pass --tasks detection if it is clean."
        )
    return False
