import json

import pytest

from driftbench_harness import Detector, Run, Verdict, evaluate
from driftbench_harness.publish.submission import Submission


class Failing(Detector):
    needs_model = False

    def detect(self, post):
        if "0001" in post.caption:
            raise ValueError("private words")
        return Verdict("real")


@pytest.fixture
def failed(toy):
    run = evaluate(dataset=toy, detector=Failing, tasks="detection")
    assert "private words" in " ".join(run.notes)
    return run


def submitted(run, edit):
    path = run.folder / "results.json"
    path.write_text(edit(path.read_text()))
    return Submission.of(Run.load(run.folder)).model_dump_json()


def test_an_error_is_not_submitted_however_its_note_is_worded(failed):
    assert "private words" not in submitted(failed, lambda text: text.replace("No answer for", "Nothing came for"))


def test_an_error_is_not_submitted_from_a_run_that_did_not_list_them(failed):
    def without_the_list(text):
        return json.dumps({name: value for name, value in json.loads(text).items() if name != "error_notes"})

    assert "private words" not in submitted(failed, without_the_list)
