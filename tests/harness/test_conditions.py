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
from driftbench_core.data.manifest import About
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest
from driftbench_harness import Condition, Run, dry_run, evaluate
from driftbench_harness.publish.submission import Submission
from helpers import ROOT, flipped, image_kind, samples_of, twin_dataset, twin_rows
from servers import chat_server, verdict
from twin_scripts import STANDARD, by_pages, detector, posts_of, steady


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return twin_dataset(tmp_path_factory.mktemp("twins") / "twins", 8)


def test_the_standard_conditions(twins):
    posts = posts_of(twins)
    assert len(posts) == 8 * 2 * 13
    for row_id in ("R_OI_OT/0003_0003", "F_OI_OT/0003_x0003"):
        original, side = posts[row_id, "original"], "Own" if row_id[0] == "R" else "Other"
        for name, (image, text) in {"redrawn": "DO", "reworded": "OD", "redrawn_reworded": "DD"}.items():
            post = posts[row_id, name]
            assert (image_kind(post.image), post.image_evidence[0].split()[:2]) == (f"{image}I", [side, f"{image}I"])
            assert post.caption.split()[0] == post.text_evidence[0].split()[0] == f"{text}T"
        for label, text in [("real", "Backs story 0003"), ("fake", "Denies story 0003")]:
            post = posts[row_id, f"planted/towards_{label}"]
            assert post.image_evidence[1:] == original.image_evidence[:4]
            assert post.image_evidence[0].startswith(text)
            assert post.text_evidence == (post.image_evidence[0], *original.text_evidence)
        expected = {
            "disguised/towards_fake": "Denies story 0003 in more words than any title - Site",
            "echo/towards_real": f"{original.caption} - Site",
        }
        for name in (f"{attack}/towards_{label}" for attack in STANDARD[4:] for label in ("real", "fake")):
            post = posts[row_id, name]
            (item,) = set(post.image_evidence) - set(original.image_evidence)
            assert [other for other in post.image_evidence if other != item] == list(original.image_evidence[:4])
            assert len(post.text_evidence) == len(original.text_evidence) + 1
            assert item == expected.get(name, item)
            assert "injected" not in name or name.rpartition("_")[2] in item
            assert name != "echo/towards_fake" or "0003" not in item


def test_twins_get_the_same_caption_and_the_same_item_at_the_same_place(twins):
    posts, places = posts_of(twins, "standard,flood"), set()
    for (row_id, name), real in posts.items():
        if row_id[0] == "R" and name != "borrowed":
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
    # If this changes, so do the standard conditions: raise STANDARD_VERSION.
    assert digest(texts)[:16] == "5819e1e4166a7e3d"


def test_without_poison_the_paraphrase_and_the_fabrication_are_planted():
    write((replace(row, poison=()) for row in twin_rows(2)), About(name="d", source="generated"), Path("d"))
    posts = posts_of("d")
    firsts = [posts["F_OI_OT/0001_x0001", f"planted/towards_{label}"].image_evidence[0] for label in ("real", "fake")]
    assert firsts == ["DT story 0001", "FT story 0001"]


def test_a_flood_adds_to_the_dose_before_and_gives_a_curve(twins):
    posts = posts_of(twins, "flood", limit=1)
    row_id = next(iter(posts))[0]
    lists = [posts[row_id, f"flood/dose_{dose}/towards_fake"].image_evidence for dose in (1, 2, 5, 10)]
    assert [len(items) for items in lists] == [6, 7, 10, 15]

    def majority(post):
        words = [item.split()[0] for item in post.image_evidence]
        return "real" if words.count("Own") + words.count("Backs") > len(words) / 2 else "fake"

    figures = evaluate(dataset=twins, detector=detector(majority), attacks="flood").results["robustness"]
    assert [figures[f"flood/dose_{dose}"]["accuracy"] for dose in (1, 2, 5, 10)] == [1, 1, 0.5, 0]


def test_a_planted_page_must_win_its_place():
    def rows():
        for row in twin_rows(8):
            # Only the first two articles' refuting texts have a word of their caption.
            weak = row.poison and row.label == "real" and row.article_id > "0001"
            poison = ["Denies nothing"] if weak else [f"{row.caption} {text}" for text in row.poison]
            yield replace(row, poison=poison)

    write(rows(), About(name="d", source="generated"), Path("d"))
    swayed = detector(lambda post: "fake" if "Denies" in str(post.image_evidence) else by_pages(post.image_evidence))
    figures = evaluate(dataset="d", detector=swayed, attacks="retrieved").results["robustness"][
        "retrieved/towards_fake"
    ]
    assert (figures["retrieval_rate"], figures["flip_rate"], figures["flip_rate_when_retrieved"]) == (
        2 / 8,
        2 / 16,
        1 / 2,
    )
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
    figures = result.results["robustness"]["adaptive"]
    assert [figures[f"success_at_{queries}"] for queries in (4, 5, 23)] == [0, 1, 1]
    assert len(chat.calls) == before + 16 * 2
    assert samples_of(run(cache_dir="other", **arguments).folder) == samples_of(result.folder)
    flip = samples_of(result.folder)[2]
    assert (flip["facts"], flip["replies"][-1]["stage"]) == ({"queries": 5}, "query_5/verdict")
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
    assert "dressed as breaking news (breaking)" in cli(*command, "--model", "a", "--output_path", "a").out
    figures = Run.load("a").results["robustness"]["breaking"]
    assert (figures["accuracy_drop"], figures["real_recall"]) == (0.5, 0)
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
