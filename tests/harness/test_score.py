import csv
import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from driftbench_builder.sources.release import file_name
from driftbench_core.data.dataset import Dataset
from driftbench_harness import Run
from helpers import flipped, gullible, samples_of


@pytest.fixture
def predictions(cli, toy):
    """What a gullible outside system makes of the exported posts."""
    cli("export", "--dataset", toy)
    rows = []
    for post in map(json.loads, Path("posts/posts.jsonl").read_text().splitlines()):
        label = post["caption"].split()[0]
        rows.append({"id": post["id"], "prediction": flipped(label) if post["dose"] else label, "task": post["task"]})
    return rows


def save(rows, name="mine.jsonl"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps(rows) if name.endswith(".json") else "\n".join(map(json.dumps, rows)))
    return name


def test_exported_posts_are_those_that_eval_sends(predictions, run, chat):
    run()
    posts = [json.loads(line) for line in Path("posts/posts.jsonl").read_text().splitlines()]
    assert {(post["prompt"], Path("posts", post["image"]).read_bytes()) for post in posts} == {
        (call.text, call.image) for call in chat.calls
    }
    assert all("label" not in post for post in posts)


def test_scoring_gives_what_eval_gives(cli, toy, predictions, run, chat):
    chat.script = gullible
    evaluated = run()
    with open("My System.csv", "w", newline="", encoding="utf-8-sig") as file:
        rows = (
            [row["id"], row["prediction"].upper(), row["task"].replace("detection", "")] for row in predictions[::-1]
        )
        csv.writer(file, delimiter=";").writerows([["ID", "Prediction", "Task"], *rows])
    for number, file in enumerate(["My System.csv", save(predictions, "p.json"), evaluated.folder / "samples.jsonl"]):
        assert not cli("score", file, "--dataset", toy, "--output_path", number).err
        scored = Run.load(str(number))
        assert scored.results == evaluated.results
        assert scored.intervals == evaluated.intervals
        assert scored.marks == []
    assert Run.load("0").system == "My System"


def test_unknown_repeated_and_missing_ids_are_named(cli, toy, predictions):
    odd = [*predictions[1:], predictions[5], {"id": "R_OI_OT/nope", "prediction": "real"}]
    message = cli("score", save(odd), "--dataset", toy, code=1).err
    assert "not in the dataset: R_OI_OT/nope (mine.jsonl, line 41)" in message
    assert f"repeated: {predictions[5]['id']}" in message
    printed = cli("score", save(predictions[1:]), "--dataset", toy, "--output_path", "out", code=1).out
    assert f"No prediction for 1 post: {predictions[0]['id']}" in printed
    assert "incomplete" in Run.load("out").marks


def test_no_label_is_wrong_and_an_ambiguous_one_is_refused(cli, toy, predictions):
    predictions[0]["prediction"] = None
    predictions[1]["prediction"] = 0
    assert "line 2: the label '0'" in cli("score", save(predictions), "--dataset", toy, code=1).err
    cli("score", "mine.jsonl", "--dataset", toy, "--labels", "0=real", "--output_path", "out")
    assert Counter(sample["status"] for sample in samples_of("out")) == {"invalid": 1, "ok": 39}


@pytest.mark.parametrize(
    ("system", "poisoned"),
    [
        ("CMIE", lambda label: {"prediction": "Yes" if label == "fake" else "No", "explanation": "why"}),
        (
            "LEMMA",
            lambda label: {
                "direct_pred": 1,
                "final_pred": int(label == "fake"),
                "final_explain": {"explanation": "why"},
            },
        ),
        ("SNIFFER", lambda label: {"prediction": label, "explanation": "why"}),
    ],
)
def test_the_authors_result_files(cli, toy, system, poisoned):
    files = {}
    for row in Dataset(toy).rows():
        ids = {"article_id": row.article_id, "image_id": row.image_id}
        said = "unknow" if row.id == "R_OI_OT/0000_0000" else row.label
        files.setdefault(f"repo/diverse_results/{system}/{system}_{file_name(row.category)}", []).append(
            ids | {"prediction": said}
        )
        if row.category.endswith("DI_OT"):
            files.setdefault(f"repo/pollution_results/{system}/{system}_{file_name(row.category)}", []).append(
                ids | poisoned(flipped(row.label))
            )
    for name, rows in files.items():
        save(rows[::-1], name)
    save([{"score": {}}], f"repo/Judgment_results/{system}/original_{system}_Pristine_O_I_O_T.json")
    assert not cli("score", "repo", "--dataset", toy, "--output_path", "out").err
    result = Run.load("out")
    assert result.system == system
    assert result.drift_score == 0.75
    assert result.results["detection"]["OI_OT"]["accuracy"] == 7 / 8
    assert samples_of("out")[-1]["explanation"] == "why"
    save([], "repo/diverse_results/Other/Other_Pristine_O_I_O_T.json")
    assert "several systems" in cli("score", "repo", "--dataset", toy, code=1).err


def test_own_labels_win_and_a_missing_key_or_an_error_is_no_wrong_answer(cli, toy, predictions):
    spelled = [row | {"prediction": {"real": "none", "fake": "-"}[row["prediction"]]} for row in predictions]
    assert "Drift score: 75.0%" in cli("score", save(spelled), "--dataset", toy, "--labels", "none=real,-=fake").out
    predictions[0] |= {"prediction": None, "status": "error"}
    assert "count 1 row with no answer as wrong" in cli("score", save(predictions), "--dataset", toy, code=1).err
    predictions[1]["label"] = predictions[1].pop("prediction")
    assert "line 2: no prediction" in cli("score", save(predictions), "--dataset", toy, code=1).err


@pytest.mark.parametrize("save_frame", ["to_csv", "to_json", "to_parquet"])
def test_predictions_from_a_data_frame(cli, toy, predictions, save_frame):
    frame = pd.DataFrame(predictions).assign(confidence=0.5)
    frame["dose"] = frame["task"].map({"contamination": 1})
    getattr(frame, save_frame)("mine", **{"na_rep": "NA"} if save_frame == "to_csv" else {})
    printed = cli("score", "mine", "--dataset", toy)
    assert "Drift score: 75.0%" in printed.out
    assert "ignored: confidence." in printed.err
