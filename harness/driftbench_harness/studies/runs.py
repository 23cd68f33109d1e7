"""Find the runs that a command is about: a run folder's, or all of a study's."""

import json
from pathlib import Path

from ..run.results import RESULTS, RUNS_FOLDER, Run

_COMPARISON = "comparison.json"


def find_runs(folder: Path | None) -> list[Run]:
    """Load the runs in a folder. By default, the newest run in ./runs, and the others of its study if it has one."""
    if folder:
        return (not (folder / RESULTS).exists() and _study_runs(folder)) or [Run.load(folder)]
    newest = Run.load()
    study = [] if newest.folder.parent == RUNS_FOLDER else _study_runs(newest.folder.parent)
    return study if any(run.run_id == newest.run_id for run in study) else [newest]


def _study_runs(folder: Path) -> list[Run]:
    """Load the runs of a study's last comparison. Its folder also keeps those of earlier versions of its file."""
    try:
        ids = [system["run_id"] for system in json.loads((folder / _COMPARISON).read_bytes())["systems"]]
    except OSError, ValueError, LookupError, TypeError:
        return []
    return [Run.load(path) for run_id in ids for path in folder.glob(f"*-{run_id[:8]}/{RESULTS}")]
