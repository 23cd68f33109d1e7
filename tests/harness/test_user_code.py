import sys
from pathlib import Path

import pytest

from driftbench_harness import DriftBenchError, evaluate, study
from driftbench_harness.defences import DEFENCES
from driftbench_harness.detectors import DETECTORS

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


PLUGINS = """
from driftbench_harness import Condition, Defence, Detector, Verdict

with open("times_run", "a") as file:
    file.write("x")

class Mine(Detector):
    needs_model = False

    def detect(self, post):
        return Verdict("real")

class Blind(Defence):
    def keep(self, items, post):
        return ()

class Same(Condition):
    def apply(self, post, context):
        return post
"""


def test_a_study_runs_a_users_file_once(sample):
    Path("mine.py").write_text(PLUGINS)
    Path("s.toml").write_text('detectors = "mine:Mine"\ndefences = ["none", "mine:Blind"]\nattacks = "mine:Same"')
    assert len(study("s.toml", dataset=sample, limit=1).runs) == 2
    assert Path("times_run").read_text() == "x"


def test_each_evaluation_runs_the_file_once_and_sees_an_edit(sample):
    for label in ("real", "fake"):
        Path("mine.py").write_text(PLUGINS.replace('"real"', repr(label)))
        run = evaluate(dataset=sample, limit=1, detector="mine:Mine", defence="mine:Blind", attacks="mine:Same")
        assert run.results["robustness"]["original"][f"{label}_recall"] == 1
    assert Path("times_run").read_text() == "xx"


def test_our_plugins_are_found_by_their_documented_names():
    assert list(DETECTORS.built_in) == ["cmie", "corroborated", "guarded", "lemma", "similarity", "sniffer", "vanilla"]
    assert list(DEFENCES.built_in) == [
        "contradictions",
        "corroboration",
        "duplicates",
        "instructions",
        "no_evidence",
        "outliers",
    ]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"detector": "base"}, "No detector 'base'. Choose cmie"),
        ({"defence": "text"}, "No defence 'text'. Choose standard"),
        ({"attacks": "planting"}, "No attack 'planting'. Choose standard"),
        ({"detector": dict}, "subclass of driftbench_harness.Detector"),
    ],
)
def test_what_is_no_plugin_is_refused(run, keywords, message):
    with pytest.raises(DriftBenchError, match=message):
        run(**keywords)
