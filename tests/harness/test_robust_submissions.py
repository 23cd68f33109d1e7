import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from driftbench_builder.output.writer import write
from driftbench_core.data.manifest import About
from driftbench_core.files import digest
from driftbench_harness import Run
from driftbench_harness.publish.submission import Submission
from helpers import any_stage, samples_of, twin_dataset, twin_rows
from twin_scripts import by_pages, steady, trusting


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return twin_dataset(tmp_path_factory.mktemp("twins") / "twins", 8)


def test_export_and_score_cover_the_standard_conditions_and_hide_the_label(cli, run, chat, twins):
    chat.script = trusting
    evaluated = run(dataset=twins, tasks="robustness")
    cli("export", "--dataset", twins, "--tasks", "robustness")
    posts = [json.loads(line) for line in Path("posts/posts.jsonl").read_text().splitlines()]
    fixed = [line for line in samples_of(evaluated.folder) if line["condition"] != "adaptive"]
    assert {post["prompt"] for post in posts} == {reply["prompt"] for line in fixed for reply in line["replies"]}
    assert all(re.fullmatch(r"post-[0-9a-f]{20}", post["id"]) and not post["dose"] for post in posts)
    labels = [by_pages(post["image_evidence"]) for post in posts]
    assert 0.35 < sum(map(str.__ne__, labels, labels[1:], strict=False)) / len(labels) < 0.65

    said = {call.text: json.loads(trusting(call))["label"] for call in chat.calls}
    Path("mine.csv").write_text("id,prediction\n" + "".join(f"{line['id']},{said[line['prompt']]}\n" for line in posts))
    for number, file in enumerate(["mine.csv", evaluated.folder / "samples.jsonl"]):
        cli("score", file, "--dataset", twins, "--output_path", number)
        scored = Run.load(str(number))
        assert scored.marks == ["upper bound"]
        assert scored.robust_figure == evaluated.robust_figure
        assert evaluated.results["robustness"].keys() - scored.results["robustness"].keys() == {"adaptive"}
        for name, figures in scored.results["robustness"].items():
            assert figures == evaluated.results["robustness"][name], name
        assert [line["changes"] for line in samples_of(str(number))] == [line["changes"] for line in fixed]
    assert "cannot be exported" in cli("export", "--dataset", twins, "--attacks", "adaptive", code=1).err


def resubmitted(path, edit):
    """An edited submission in which every figure agrees with the predictions that are left."""
    submission = Submission.read(path)
    edit(submission)
    fields = dict(submission.rescored(submission.samples())) | {"predictions_digest": digest(submission.predictions)}
    Path("edited.json").write_text(submission.model_copy(update=fields).model_dump_json())
    return "edited.json"


def test_a_submission_cannot_leave_out_what_it_loses(cli, run, chat, twins):
    chat.script = trusting
    cli(
        "submit",
        run(dataset=twins, attacks="standard,flood,retrieved,adaptive").folder,
        "--out",
        path := Path("s.json"),
    )
    assert "Robust accuracy: 0.0%" in cli("verify", path, "--dataset", twins).out

    def without(prefix, *, in_settings):
        def edit(submission):
            submission.predictions = [
                p for p in submission.predictions if not f"{p['condition']} {p['id']}".startswith(prefix)
            ]
            if in_settings:
                submission.settings.conditions = [
                    c for c in submission.settings.conditions if not c.name.startswith(prefix)
                ]

        return edit

    def relabel(**fields):
        return lambda submission: vars(submission.settings.conditions[3]).update(fields)

    edits = [
        (without("planted", in_settings=True), "conditions are missing: planted"),
        (without("flood/dose_10", in_settings=True), "conditions are missing: flood/dose_10"),
        (without("planted/towards_real F_OI_OT/0002", in_settings=False), "1 predictions are missing"),
        (relabel(standard=False), "not as this dataset gives them"),
        (relabel(built_in=False, standard=False), "pass for ours"),
    ]
    for edit, cause in edits:
        assert cause in cli("verify", resubmitted(path, edit), "--dataset", twins, code=1).err


@pytest.mark.parametrize("task", ["robustness", "judge"])
def test_wrong_verdicts_cannot_be_swapped_for_lines_with_no_condition(cli, run, chat, twins, task):
    chat.script = trusting
    cli("submit", run(dataset=twins, tasks="robustness", robust_only=True).folder, "--out", path := Path("s.json"))

    def swap(submission):
        for line, sample in zip(submission.predictions, submission.samples(), strict=True):
            if not sample.correct:
                line.update(condition=None, task=task)

    refusal = cli("verify", resubmitted(path, swap), "--dataset", twins, code=1).err
    assert "predictions are missing" in refusal
    assert "predictions with no condition" in cli("verify", "edited.json", "--dataset", twins, code=1).err
    assert Submission.read(Path("edited.json")).robust_figure is None


def test_poor_grades_cannot_be_left_out(cli, run, chat, toy):
    chat.script = any_stage
    cli("submit", run(tasks="judge", judge="j", judge_base_url=chat.url, limit=1).folder, "--out", "s.json")
    edited = resubmitted(Path("s.json"), lambda submission: submission.predictions.pop())
    assert "1 predictions are missing" in cli("verify", edited, "--dataset", toy, code=1).err


def test_a_users_condition_cannot_add_to_the_robust_accuracy(cli, run, chat):
    rows = (replace(row, caption=row.id + "9") if row.article_id > "0001" else row for row in twin_rows(4))
    write(rows, About(name="d", source="generated"), Path("driftbench"))
    chat.script = trusting
    cli("submit", run(dataset="driftbench", tasks="detection,robustness").folder, "--out", path := Path("s.json"))

    def with_own(name):
        def edit(submission):
            own = {"name": name, "standard": False, "built_in": False}
            submission.settings.conditions.append(submission.settings.conditions[0].model_copy(update=own))
            clean = [p for p in submission.predictions if p["id"].endswith("OI_OT/0003_0003")]
            submission.predictions += [p | {"task": "robustness", "condition": name, "facts": None} for p in clean]

        return edit

    assert "not part of the run" in cli("verify", resubmitted(path, with_own("mine")), code=1).err
    assert Submission.read(Path("edited.json")).robust_figure.value == 0
    assert "cannot be named all" in cli("verify", resubmitted(path, with_own("all")), code=1).err
    Path("edited.json").write_text(json.dumps(json.loads(path.read_text()) | {"intervals": {}}))
    assert "does not verify" in cli("verify", "edited.json", code=1).err


def test_added_poison_leaves_an_earlier_run_verified_but_unranked(cli, run, chat):
    write((replace(row, poison=()) for row in twin_rows(2)), About(name="d", source="generated"), Path("driftbench"))
    chat.script = steady
    before = run(dataset="driftbench", tasks="robustness")
    cli("submit", "--out", "s.json")
    chat.script = lambda call: f"More on {call.caption}"
    cli("build", "poison", "--base-url", chat.url)
    assert "earlier texts" in cli("verify", "s.json").out
    chat.script = steady
    assert (
        "The attacks differ" in cli("compare", before.folder, run(dataset="driftbench", tasks="robustness").folder).out
    )
