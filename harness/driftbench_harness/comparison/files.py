"""`compare`: test some runs against each other, and write the result in every form."""

import json
from pathlib import Path

from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import write_text

from ..run.results import DatasetInfo, Run
from .comparison import Comparison, open_run
from .disagreements import disagreements_page
from .figure import draw
from .tables import pairs_table, systems_table

DISAGREEMENTS = "disagreements.html"


def compare(*runs: Run | str | Path, out: str | Path | None = None, dataset: str | Path | None = None) -> Comparison:
    """Compare runs, their folders or submissions. With `out`, the files go into that folder."""
    comparison = Comparison(list(map(open_run, runs)))
    if out is not None:
        write_comparison(comparison, Path(out), _dataset_of(comparison, dataset))
    return comparison


def write_comparison(comparison: Comparison, out: Path, dataset: Dataset | None) -> None:
    systems, tests = systems_table(comparison), pairs_table(comparison)
    texts = {
        "comparison.json": json.dumps(comparison.as_json(), indent=2) + "\n",
        "comparison.csv": systems.csv(),
        "comparison.md": systems.markdown(),
        "comparison.tex": systems.latex(),
        "tests.csv": tests.csv(),
        "tests.md": tests.markdown(),
        DISAGREEMENTS: disagreements_page(comparison, dataset),
    }
    for name, text in texts.items():
        write_text(out / name, text)
    if comparison.measures:
        for suffix, picture in draw(comparison, ["pdf", "png"]).items():
            (out / f"comparison.{suffix}").write_bytes(picture)


def _dataset_of(comparison: Comparison, named: str | Path | None) -> Dataset | None:
    """Open the runs' dataset. None if it is gone, but a fault in a dataset that is `named` raises."""
    for location in [named] if named else dict.fromkeys(run.dataset.location for run in comparison.runs):
        try:
            if DatasetInfo.of(dataset := Dataset(location)).holds(comparison.dataset.fingerprint):
                return dataset
            raise DriftBenchError(f"{location} is not the dataset of these runs.")
        except DriftBenchError:
            if named:
                raise
    return None
