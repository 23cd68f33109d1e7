import sys
from pathlib import Path

import pytest

from driftbench_harness import evaluate

DETECTOR = """
from driftbench_harness import Detector, Verdict
from its_settings import WHY

class Mine(Detector):
    needs_model = False

    def detect(self, post):
        return Verdict({label!r}, WHY)
"""


@pytest.mark.parametrize("by_path", [True, False])
def test_files_of_one_name_in_two_folders_are_two_detectors(toy, monkeypatch, tmp_path, by_path):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for label in ("real", "fake", "real"):
        (folder := tmp_path / label).mkdir(exist_ok=True)
        (folder / "detector.py").write_text(DETECTOR.format(label=label))
        (folder / "its_settings.py").write_text(f"WHY = 'from {folder}'")
        monkeypatch.chdir(tmp_path if by_path else folder)
        run = evaluate(dataset=toy, limit=1, detector=f"{label}/detector.py:Mine" if by_path else "detector:Mine")
        assert run.results["detection"]["OI_OT"][f"{label}_recall"] == 1
        assert f"from {folder}" in Path(run.folder / "samples.jsonl").read_text()
