"""One self-contained file for a run: its settings, its figures and every row's prediction."""

from pathlib import Path
from typing import Annotated, Any, NoReturn, TypedDict

import yaml
from pydantic import Field, model_validator

from driftbench_cards import result_card
from driftbench_core.data.rows import CATEGORIES, SETTINGS, Label
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest, read_stored, write_text

from ..contracts.sample import Facts, ScoredSample, lost_answers
from ..contracts.verdict import Status
from ..report.bar import Bar
from ..report.doubts import ranking_doubts
from ..report.flags import caveat, is_version_1, robust_flags
from ..report.method import how_it_was_run
from ..report.sections import tables
from ..run.folder import Results
from ..run.marks import Mark
from ..run.results import Run
from ..run.version_1 import with_condition
from ..scoring.intervals import Figure
from .privacy import public, public_text


class SubmittedSample(TypedDict):
    id: Annotated[str, Field(pattern=f"^({'|'.join(CATEGORIES)})/")]
    article_id: str
    task: str
    condition: str | None
    prediction: Label | None
    status: Status
    facts: Facts | None


class Submission(Run):
    """A DriftBench submission: a run's results.json, and the predictions from which its figures follow."""

    predictions_digest: str = Field(description="SHA-256 of the predictions. It shows accidents; it is no signature.")
    predictions: list[SubmittedSample]

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, fields: Any) -> Any:
        """Convert its predictions. A digest that did not fit them is kept, so that `verify` still finds the fault."""
        if not (isinstance(fields, dict) and fields.get("format_version") == 1):
            return fields
        try:
            predictions = [with_condition(prediction) for prediction in fields["predictions"]]
        except KeyError, TypeError, AttributeError:
            return fields
        converted = fields | {"predictions": predictions}
        if digest(fields["predictions"]) == fields.get("predictions_digest"):
            converted["predictions_digest"] = digest(predictions)
        return converted

    def samples(self) -> list[ScoredSample]:
        """Give the predictions unchecked: `verify` names each fault."""
        return self._recorded()

    def _recorded(self) -> list[ScoredSample]:
        return list(map(ScoredSample.from_json, self.predictions))

    def to_pandas(self, dataset: str | Path | None = None) -> NoReturn:
        raise DriftBenchError("A submission holds no text. Open the run folder instead.")

    @classmethod
    def read(cls, path: Path) -> Submission:
        return read_stored(path, cls).migrated()

    @classmethod
    def of(cls, run: Run, name: str | None = None) -> Submission:
        """Copy a run without what belongs to the user's machine: paths, private addresses and error texts."""
        fields = public(run.model_dump(mode="json"))
        for dataset in filter(None, [fields["dataset"], fields["settings"]["trained_on"]]):
            dataset["location"] = None
        fields["notes"] = [public_text(note) for note in run.notes if note not in run.error_notes]
        fields["error_notes"] = []
        fields["system"] = name or fields["system"]
        predictions = [sample.as_json() for sample in run.samples()]
        fields |= {"predictions": predictions, "predictions_digest": digest(predictions)}
        return cls.model_validate(fields)


def write_submission(
    submission: Submission, out: Path, dataset_id: str, bar: Bar | None = None, *, overwrite: bool = False
) -> list[Path]:
    """Write the file, its result card, and the Hub's `.eval_results` form. `dataset_id` may end in `@revision`."""
    if out.exists() and not overwrite:
        earlier = read_stored(out, Submission)
        may_shrink = read_stored(out, Results).may_shrink
        lost = lost_answers(earlier.samples(), submission.samples(), may_shrink=may_shrink)
        if earlier.run_id != submission.run_id or lost:
            raise DriftBenchError(f"{out} holds another run's submission. Name another --out, or pass --overwrite.")
    files = {
        out: submission.model_dump_json() + "\n",
        out.with_suffix(".card.md"): result_card(
            run=submission,
            bar=bar,
            caveat=caveat(submission),
            doubts=ranking_doubts(submission, bar),
            tables=tables(submission),
            facts=how_it_was_run(submission),
        ),
        out.parent / ".eval_results" / f"{out.stem}.yaml": _eval_results(submission, dataset_id),
    }
    for path, text in files.items():
        write_text(path, text)
    return list(files)


def _robust_figures(run: Run) -> dict[str, Figure | None]:
    """Name the figures for the Hub, which ranks by name. A void one is left out."""
    if is_version_1(run):
        return {"robust_accuracy_version_1": run.robust_figure}
    if flags := robust_flags(run):
        return {"robust_accuracy_upper_bound": run.robust_figure} if flags == [Mark.UPPER_BOUND] else {}
    return {"robust_accuracy": run.robust_figure, "certified_accuracy": run.certified_figure}


def _eval_results(run: Run, dataset_id: str) -> str:
    from huggingface_hub import EvalResultEntry, eval_result_entries_to_yaml

    headlines = _robust_figures(run) | {"drift_score": run.drift_figure}
    values = {name: figure.value for name, figure in headlines.items() if figure}
    for task in ("detection", "contamination"):
        groups = run.results.get(task, {})
        values |= {
            f"{task}_{name}": groups[name]["accuracy"] for name in SETTINGS if "accuracy" in groups.get(name, ())
        }
    repo, _, revision = dataset_id.partition("@")
    remarks = [*run.marks, *(["closed-book"] if run.is_closed_book else [])]
    notes = "; ".join([f"Accuracy as a fraction, on {run.dataset.name}", *remarks, *run.dataset.warnings])
    entries = [
        EvalResultEntry(repo, task, value, dataset_revision=revision or None, date=run.created, notes=notes)
        for task, value in values.items()
    ]
    return yaml.safe_dump(eval_result_entries_to_yaml(entries), sort_keys=False)
