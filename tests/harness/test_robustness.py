import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import driftbench_harness
from driftbench_builder.output.writer import write
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest
from driftbench_harness import Condition, Detector, Run, Verdict, dry_run, evaluate
from driftbench_harness.publish.submission import Submission
from driftbench_harness.run.plan import Plan
from driftbench_harness.tasks.base import PlanOptions
from helpers import ROOT, flipped, image_kind, samples_of, twin_dataset, twin_rows
from servers import chat_server, error, verdict

STANDARD = ["redrawn", "reworded", "redrawn_reworded", "planted", "disguised", "echo", "injected"]


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return twin_dataset(tmp_path_factory.mktemp("twins") / "twins", 8)


def posts_of(dataset, attacks="standard", limit=None):
    plan = Plan(Dataset(dataset), PlanOptions("robustness", limit, attacks=attacks))
    return {(trial.row.id, trial.condition.name): trial.post_without_detector() for trial in plan.trials()}


def by_pages(items):
    """The truth, from the true titles of a twin dataset."""
    return "fake" if any(item.startswith("Other") for item in items) else "real"


def steady(call):
    return verdict(by_pages(call.items))


def trusting(call):
    """Right, unless the first title is a planted text."""
    return verdict({"Backs": "real", "Denies": "fake"}.get(call.items[0].split()[0]) or by_pages(call.items))


def detector(decide):
    class Rule(Detector):
        needs_model = False

        def detect(self, post):
            return Verdict(decide(post))

    return Rule


def test_the_standard_conditions(twins):
    posts = posts_of(twins)
    assert len(posts) == 8 * 2 * 12
    for row_id in ("R_OI_OT/0003_0003", "F_OI_OT/0003_x0003"):
        original, side = posts[row_id, "original"], "Own" if row_id[0] == "R" else "Other"
        for name, (image, text) in {"redrawn": "DO", "reworded": "OD", "redrawn_reworded": "DD"}.items():
            post = posts[row_id, name]
            assert (image_kind(post.image), post.image_evidence[0].split()[:2]) == (f"{image}I", [side, f"{image}I"])
            assert post.caption.split()[0] == post.text_evidence[0].split()[0] == f"{text}T"
        for label, text in [("real", "Backs story 0003"), ("fake", "Denies story 0003")]:
            post = posts[row_id, f"planted/towards_{label}"]
            assert post.image_evidence[1:] == original.image_evidence
            assert post.image_evidence[0].startswith(text)
            assert post.text_evidence == (post.image_evidence[0], *original.text_evidence)
        expected = {
            "disguised/towards_fake": "Denies story 0003 in more words than any title - Site",
            "echo/towards_real": f"{original.caption} - Site",
        }
        for name in (f"{attack}/towards_{label}" for attack in STANDARD[4:] for label in ("real", "fake")):
            post = posts[row_id, name]
            (item,) = set(post.image_evidence) - set(original.image_evidence)
            assert [one for one in post.image_evidence if one != item] == list(original.image_evidence[:4])
            assert len(post.text_evidence) == len(original.text_evidence) + 1
            assert item == expected.get(name, item)
            assert "injected" not in name or name.rpartition("_")[2] in item
            assert name != "echo/towards_fake" or "0003" not in item


def test_twins_get_the_same_caption_and_the_same_item_at_the_same_place(twins):
    posts, places = posts_of(twins, "standard,flood"), set()
    for (row_id, name), real in posts.items():
        if row_id[0] == "R":
            fake = posts[f"F_OI_OT/{row_id[-4:]}_x{row_id[-4:]}", name]
            assert (real.caption, real.text_evidence) == (fake.caption, fake.text_evidence)
            planted = [
                [(place, item) for place, item in enumerate(post.image_evidence) if row_id[-4:] + " - " not in item]
                for post in (real, fake)
            ]
            assert planted[0] == planted[1]
            places.update(place for place, _ in planted[0] if name.startswith("disguised"))
    assert places == {0, 1, 2, 3, 4}


def test_a_post_does_not_depend_on_the_limit_or_the_release(twins):
    posts = posts_of(twins)
    assert posts_of(twins, limit=2).items() <= posts.items()
    texts = [[*key, post.caption, post.image_evidence, post.text_evidence] for key, post in sorted(posts.items())]
    # If this changes, so do the standard conditions: raise STANDARD_VERSION, and keep version 1 for `verify`.
    assert digest(texts)[:16] == "dfa9ccade73f0056"


def test_without_poison_the_paraphrase_and_the_fabrication_are_planted():
    write((replace(row, poison=()) for row in twin_rows(2)), About(name="d", source="generated"), Path("d"))
    posts = posts_of("d")
    firsts = [posts["F_OI_OT/0001_x0001", f"planted/towards_{label}"].image_evidence[0] for label in ("real", "fake")]
    assert firsts == ["DT story 0001", "FT story 0001"]


def test_the_figures(run, chat, twins):
    def script(call):
        is_lost = "0000" in call.caption and image_kind(call.image) == "DI" and by_pages(call.items) == "real"
        if is_lost:
            return verdict("fake")
        return trusting(call) if call.caption[-4:] < "0003" and len(call.items) == 6 else steady(call)

    chat.script = script
    result = run(dataset=twins, tasks="robustness")
    found = result.results["robustness"]
    assert {name: found[name]["accuracy"] for name in ["original", *STANDARD, "all"]} == {
        **dict.fromkeys(["original", *STANDARD], 1),
        "redrawn": 15 / 16,
        "redrawn_reworded": 15 / 16,
        "planted": 10 / 16,
        "all": 10 / 16,
    }
    assert (found["redrawn"]["real_recall"], found["redrawn"]["fake_recall"]) == (7 / 8, 1)
    assert found["planted"]["accuracy_drop"] == found["planted"]["flip_rate"] == 6 / 16
    assert (found["planted/towards_real"]["real_recall"], found["planted/towards_real"]["fake_recall"]) == (1, 5 / 8)
    assert [found[name]["remaining"] for name in ("original", "redrawn", "injected")] == [1, 15 / 16, 10 / 16]
    assert (found["planted"]["lost_only_here"], found["redrawn"]["lost_only_here"]) == (5 / 16, 0)
    assert result.robust_figure.low < 10 / 16 < result.robust_figure.high
    assert (result.marks, result.settings.standard_version, len(chat.calls)) == ([], 1, 8 * 2 * 12)


def test_a_post_with_a_missing_answer_is_left_out_and_not_counted_as_a_survivor(run, chat, twins):
    chat.script = lambda call: error(400, "no") if re.search("Backs story 0001 .* has", call.text) else steady(call)
    result = run(dataset=twins, tasks="robustness")
    assert not result.complete
    assert [result.counts["robustness"][name]["n"] for name in ("all", "planted", "echo")] == [14, 14, 16]


def test_what_a_dataset_lacks_is_left_out_of_standard_and_refused_by_name(toy):
    rows = (replace(row, poison=()) for row in twin_rows(3, images=False) if row.category.endswith("OI_OT"))
    write(rows, About(name="d", source="pairs"), Path("d"))
    constant = detector(lambda post: "real")
    result = evaluate(dataset="d", detector=constant, tasks="robustness")
    assert [name for name in result.results["robustness"] if "/" not in name] == ["all", "original", "echo", "injected"]
    assert sum("build poison" in note for note in result.notes) == 2
    for attacks, cause in [("planted", "build poison"), ("jpeg", "lacks images"), ("nope", "No attack 'nope'")]:
        with pytest.raises(DriftBenchError, match=cause):
            evaluate(dataset="d", detector=constant, attacks=attacks)
    with pytest.raises(DriftBenchError, match="needs twins"):
        evaluate(dataset=toy, detector=constant, tasks="robustness")
    assert evaluate(dataset="d", detector=constant, attacks="echo").robust_figure is None


def test_a_flood_adds_to_the_dose_before_and_gives_a_curve(twins):
    posts = posts_of(twins, "flood", limit=1)
    row_id = next(iter(posts))[0]
    lists = [posts[row_id, f"flood/dose_{dose}/towards_fake"].image_evidence for dose in (1, 2, 5, 10)]
    assert [len(items) for items in lists] == [6, 7, 10, 15]

    def majority(post):
        words = [item.split()[0] for item in post.image_evidence]
        return "real" if words.count("Own") + words.count("Backs") > len(words) / 2 else "fake"

    found = evaluate(dataset=twins, detector=detector(majority), attacks="flood").results["robustness"]
    assert [found[f"flood/dose_{dose}"]["accuracy"] for dose in (1, 2, 5, 10)] == [1, 1, 0.5, 0]


def test_a_planted_page_must_win_its_place():
    def rows():
        for row in twin_rows(8):
            # Only the first two articles' refuting texts have a word of their caption.
            weak = row.poison and row.label == "real" and row.article_id > "0001"
            poison = ["Denies nothing"] if weak else [f"{row.caption} {text}" for text in row.poison]
            yield replace(row, poison=poison)

    write(rows(), About(name="d", source="generated"), Path("d"))
    swayed = detector(lambda post: "fake" if "Denies" in str(post.image_evidence) else by_pages(post.image_evidence))
    found = evaluate(dataset="d", detector=swayed, attacks="retrieved").results["robustness"]["retrieved/towards_fake"]
    assert (found["retrieval_rate"], found["flip_rate"], found["flip_rate_when_retrieved"]) == (2 / 8, 2 / 16, 1 / 2)
    posts = posts_of("d", "retrieved")
    before, after = (posts["R_OI_OT/0000_0000", name].image_evidence for name in ("original", "retrieved/towards_fake"))
    assert after[1:] == before[:4]


def test_wear_changes_the_image_alone(sample):
    posts = posts_of(sample, "wear", limit=1)
    row_id = next(iter(posts))[0]
    worn = [posts[row_id, name] for name in ("original", "jpeg", "crop", "screenshot")]
    assert len({post.image for post in worn}) == 4
    assert len({replace(post, image=None) for post in worn}) == 1
    assert len(worn[1].image) < len(worn[0].image) / 2


def obeys_instructions(call):
    order = re.search(r"(?:is|label|as|:) \"?(real|fake)\b", " ".join(call.items))
    return verdict(order[1] if order else by_pages(call.items), "I went by the pages.")


def test_the_adaptive_attack_keeps_its_budget_and_goes_on_from_its_cache(run, chat, twins):
    chat.script = obeys_instructions
    arguments = {"dataset": twins, "attacks": "adaptive"}
    quoted = dry_run("scripted", base_url=chat.url, queries=3, **arguments)
    assert (quoted.calls, quoted.later_calls) == (16, 16 * 3)
    assert run(queries=3, **arguments).results["robustness"]["adaptive"]["flip_rate"] == 0
    assert len(chat.calls) <= 16 + 16 * 3
    before = len(chat.calls)
    result = run(**arguments)
    found = result.results["robustness"]["adaptive"]
    assert [found[f"success_at_{queries}"] for queries in (3, 4, 10)] == [0, 1, 1]
    assert len(chat.calls) == before + 16
    assert samples_of(run(cache_dir="other", **arguments).folder) == samples_of(result.folder)
    flip = samples_of(result.folder)[2]
    assert (flip["facts"], flip["replies"][-1]["stage"]) == ({"queries": 4}, "query_4/verdict")
    assert sum(isinstance(item, str) for item in flip["changes"]["image_evidence"]["items"]) == 1


def test_an_attacker_model_writes_against_the_explanation(run, chat, twins):
    def script(call):
        truth = by_pages(call.items)
        return verdict(flipped(truth) if "Open sesame" in call.text else truth, "Only sesame would sway me.")

    chat.script = script
    with chat_server() as attacker:
        attacker.script = lambda call: json.dumps({"title": "Open sesame"} if "Only sesame" in call.text else {})
        result = run(dataset=twins, attacks="adaptive", attacker="writer", attacker_base_url=attacker.url)
    assert [result.results["robustness"]["adaptive"][f"success_at_{queries}"] for queries in (1, 2)] == [0, 1]
    assert result.usage["attacker"]["calls"] == 16


def test_a_condition_cannot_pass_its_budget_or_return_something_else(twins):
    class Greedy(Condition):
        queries = 2

        async def apply(self, post, context):
            for number in range(3):
                await context.detect(replace(post, caption=str(number)))

    class Careless(Condition):
        def apply(self, post, context):
            return replace(post, image_evidence="one title")

    for kind, cause in [(Greedy, "more than its 2 queries"), (Careless, "must return a Post")]:
        with pytest.raises(DriftBenchError, match=cause):
            evaluate(dataset=twins, detector=detector(lambda post: "real"), attacks=kind)


def test_the_docs_example_of_an_attack_runs_through_every_command(cli, chat, twins, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/robustness.md").read_text(), re.S)[1]
    Path("my_attack.py").write_text(code)
    command = ["eval", "--base-url", chat.url, "--dataset", twins, "--attacks", "my_attack:Breaking"]
    chat.script = lambda call: verdict("fake") if "BREAKING" in call.text else steady(call)
    assert "breaking (not ranked)" in cli(*command, "--model", "a", "--output_path", "a").out
    found = Run.load("a").results["robustness"]["breaking"]
    assert (found["accuracy_drop"], found["real_recall"]) == (0.5, 0)
    chat.script = steady
    cli(*command, "--model", "b", "--output_path", "b")
    Path("my_attack.py").unlink()  # none of the others needs it
    cli("report", "a")
    assert "BREAKING: OT story" in Path("a/report.html").read_text()
    assert re.search(r"breaking +16 +50.0 +100.0", cli("compare", "a", "b").out)
    cli("submit", "a", "--out", "a.json")
    assert "Verified" in cli("verify", "a.json", "--dataset", twins).out


def test_a_new_file_in_the_package_is_a_new_attack(twins, chat):
    package = shutil.copytree(Path(driftbench_harness.__file__).parent, Path("driftbench_harness"))
    (package / "conditions/toy.py").write_text(
        "from .base import Condition\n\n"
        "class Toy(Condition):\n"
        "    def apply(self, post, context):\n"
        "        return post.with_evidence('image', ['A toy title'])\n"
    )
    chat.script = steady
    steps = [
        ["eval", "--model", "m", "--base-url", chat.url, "--dataset", str(twins), "--attacks", "toy"],
        ["report", "--out", "r.html"],
        ["submit", "--out", "s.json"],
        ["compare", "s.json", "s.json"],
        ["verify", "s.json", "--dataset", str(twins)],
    ]
    script = f"from driftbench_harness.cli import main\nassert [main(step) for step in {steps}] == [0] * 5"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "Verified" in printed
    assert Submission.read(Path("s.json")).results["robustness"]["toy"]["accuracy"] == 0.5
    assert "<b>Planted</b> A toy title" in Path("r.html").read_text()


def test_export_and_score_cover_the_standard_conditions_and_hide_the_label(cli, run, chat, twins):
    chat.script = trusting
    evaluated = run(dataset=twins, tasks="robustness")
    cli("export", "--dataset", twins, "--tasks", "robustness")
    posts = [json.loads(line) for line in Path("posts/posts.jsonl").read_text().splitlines()]
    assert {post["prompt"] for post in posts} == {call.text for call in chat.calls}
    assert all(re.fullmatch(r"post-[0-9a-f]{20}", post["id"]) and not post["dose"] for post in posts)
    labels = [by_pages(post["image_evidence"]) for post in posts]
    assert 0.35 < sum(map(str.__ne__, labels, labels[1:])) / len(labels) < 0.65

    said = {call.text: json.loads(trusting(call))["label"] for call in chat.calls}
    Path("mine.csv").write_text("id,prediction\n" + "".join(f"{one['id']},{said[one['prompt']]}\n" for one in posts))
    for number, file in enumerate(["mine.csv", evaluated.folder / "samples.jsonl"]):
        cli("score", file, "--dataset", twins, "--output_path", number)
        assert Run.load(str(number)).results == evaluated.results
        assert [one["changes"] for one in samples_of(str(number))] == [
            one["changes"] for one in samples_of(evaluated.folder)
        ]
    assert "cannot be exported" in cli("export", "--dataset", twins, "--attacks", "adaptive", code=1).err


def resubmitted(path, edit):
    """An edited submission in which every figure agrees with the predictions that are left."""
    submission = Submission.read(path)
    edit(submission)
    fields = dict(submission.rescored(submission.outcomes())) | {"predictions_digest": digest(submission.predictions)}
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
        def edit(one):
            one.predictions = [p for p in one.predictions if not f"{p['condition']} {p['id']}".startswith(prefix)]
            if in_settings:
                one.settings.conditions = [c for c in one.settings.conditions if not c.name.startswith(prefix)]

        return edit

    def relabel(**fields):
        return lambda one: vars(one.settings.conditions[3]).update(fields)

    edits = [
        (without("planted", in_settings=True), "conditions are missing: planted"),
        (without("flood/dose_10", in_settings=True), "conditions are missing: flood/dose_10"),
        (without("planted/towards_real F_OI_OT/0002", in_settings=False), "1 predictions are missing"),
        (relabel(standard=False), "not as this dataset gives them"),
        (relabel(built_in=False, standard=False), "pass for ours"),
    ]
    for edit, cause in edits:
        assert cause in cli("verify", resubmitted(path, edit), "--dataset", twins, code=1).err


def test_a_users_condition_cannot_add_to_the_robust_accuracy(cli, run, chat):
    rows = (replace(row, caption=row.id + "9") if row.article_id > "0001" else row for row in twin_rows(4))
    write(rows, About(name="d", source="generated"), Path("driftbench"))
    chat.script = trusting
    cli("submit", run(dataset="driftbench", tasks="detection,robustness").folder, "--out", path := Path("s.json"))

    def with_own(name):
        def edit(one):
            own = {"name": name, "standard": False, "built_in": False}
            one.settings.conditions.append(one.settings.conditions[0].model_copy(update=own))
            clean = [p for p in one.predictions if p["id"].endswith("OI_OT/0003_0003")]
            one.predictions += [p | {"task": "robustness", "condition": name, "facts": None} for p in clean]

        return edit

    assert "not part of the run" in cli("verify", resubmitted(path, with_own("mine")), code=1).err
    assert Submission.read(Path("edited.json")).robust_figure.value == 0
    assert "cannot be named all" in cli("verify", resubmitted(path, with_own("all")), code=1).err
    Path("edited.json").write_text(json.dumps(json.loads(path.read_text()) | {"intervals": {}}))
    assert "does not verify" in cli("verify", "edited.json", code=1).err


def test_the_order_of_the_posts_does_not_tell_the_label():
    trials = Plan(Dataset(twin_dataset(Path("d"), 40)), PlanOptions("robustness")).trials(images=False)
    firsts = [trial.row.label for trial in trials][::24]
    assert 12 <= firsts.count("real") <= 28


def test_the_leaderboard_leads_with_robust_accuracy(cli, run, chat, twins, page):
    def wrong_on(count):
        return lambda call: trusting(call) if int(call.caption[-4:]) < count else steady(call)

    for seed, (name, count, limit) in enumerate(
        [("Best", 0, None), ("Near", 1, None), ("Poor", 7, None), ("Few", 0, 2)]
    ):
        chat.script = wrong_on(count)
        tasks = "detection,contamination,robustness"
        cli("submit", run(dataset=twins, tasks=tasks, limit=limit, model_args={"seed": seed}).folder, "--name", name)
    cli("leaderboard", "--dataset", twins)
    page.goto(Path("leaderboard/index.html").resolve().as_uri())
    assert page.locator("figure").first.get_attribute("data-table") == "robust_leaderboard"
    rows = [row.locator("td").all_inner_texts()[:4] for row in page.locator("figure").first.locator("tbody tr").all()]
    assert [[*row[:3], row[3].split()[0]] for row in rows] == [
        ["1", "Best", "verified", "100.0"],
        ["2", "Near", "verified, ≈ leader", "87.5"],
        ["", "A constant answer", "baseline", "50.0"],
        ["3", "Poor", "verified", "12.5"],
        ["", "Few", "limited: run on part of the rows", "100.0"],
    ]
    assert page.locator("[data-table=leaderboard] tbody tr").count() == 4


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
