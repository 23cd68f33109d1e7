import asyncio
import json
import re
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from driftbench_builder.output.writer import write
from driftbench_core.data.manifest import About
from driftbench_core.errors import DriftBenchError
from driftbench_core.models import Reply
from driftbench_harness import Attack, Detector, Post, Verdict, dry_run, evaluate
from driftbench_harness.detectors.base import Refused
from driftbench_harness.detectors.guarded import Guarded
from driftbench_harness.detectors.vanilla import VanillaOptions
from driftbench_harness.pool import Pool
from driftbench_harness.resources import Resources
from driftbench_prompts import Prompts
from helpers import ROOT, SMOLVLM, gullible, real_weights, samples_of, toy_dataset, toy_rows
from servers import chat_server, completion, verdict

ANY = '{"score": 7, "explanation": "stage note"}'


@pytest.fixture
def examine(run, chat):
    """One post through a detector, whose calls get `replies` in turn. Gives its label or status, and its stages."""

    def call(detector, replies, args=None, **changes):
        write([replace(next(toy_rows(1)), **changes)], About(name="one", source="pairs"), Path("one"))
        chat.script = lambda call: replies[call.number]
        result = run(dataset="one", detector=detector, detector_args=args, output_path="out", allow_unreadable=True)
        (sample,) = samples_of("out")
        assert result.complete
        assert len(chat.calls) == len(replies)
        return sample["prediction"] or sample["status"], [reply["stage"] for reply in sample["replies"]]

    return call


def images_sent(chat):
    return [call.image is not None for call in chat.calls]


@pytest.mark.parametrize(("evidence", "items"), [("image", 5), ("text", 2), ("both", 7), ("none", 0)])
def test_vanilla_evidence(examine, chat, evidence, items):
    assert examine("vanilla", ["fake"], f"evidence={evidence}") == ("fake", ["verdict"])
    assert len(chat.calls[0].items) == items


def test_sniffer_with_titles(examine, chat, cli):
    assert examine("sniffer", [verdict("real", "inner"), ANY, verdict("fake")]) == (
        "fake",
        ["internal", "external", "combine"],
    )
    assert images_sent(chat) == [True, False, False]
    assert [len(call.items) for call in chat.calls] == [0, 5, 0]
    assert "inner" in chat.calls[2].text
    assert "stage note" in chat.calls[2].text
    assert json.loads(Path("out/results.json").read_text())["system"] == "SNIFFER-style + scripted"


def test_sniffer_without_titles(examine):
    assert examine("sniffer", ["No, the image is wrongly used."], image_evidence=[]) == ("fake", ["internal"])


def test_sniffers_first_stage_has_an_endpoint_of_its_own(run, chat):
    with chat_server() as tuned:
        args = {"internal_model": "weights", "internal_base_url": tuned.url, "tuned": True}
        result = run(detector="sniffer", detector_args=args, tasks="detection", limit=1)
    assert (len(tuned.calls), {call.body["model"] for call in tuned.calls}) == (8, {"weights"})
    assert not any(images_sent(chat))
    assert result.system == "SNIFFER + scripted (internal_model=weights, tuned=true)"


def test_a_refused_stage_is_the_verdict(examine):
    assert examine("sniffer", [ANY, completion(None, refusal="No.")]) == ("refused", ["internal", "external"])


@pytest.mark.parametrize(
    ("replies", "changes", "expected"),
    [
        ([ANY, ANY, "fake"], {}, ("fake", ["coexistence", "association", "decision"])),
        (["real"], {"image_evidence": []}, ("real", ["direct"])),
        ([ANY, "hm", ANY, "real"], {}, ("real", ["coexistence", "association", "association", "decision"])),
        (["hm"] * 5, {}, ("invalid", ["coexistence"] * 5)),
    ],
)
def test_cmie(examine, chat, replies, changes, expected):
    assert examine("cmie", replies, **changes) == expected
    assert all(images_sent(chat))


YES = '{"needs_evidence": "yes"}'


@pytest.mark.parametrize(
    ("later", "label"),
    [
        (['{"needs_evidence": "No"}'], "fake"),
        ([YES, '{"category": "true"}'], "real"),
        (["unreadable", "It holds up.\nCategory: **True**"], "real"),
        ([YES, "It is true that it is old.\nSatire/Parody"], "fake"),
        ([YES, '{"category": "unverified"}'], "fake"),
        ([YES, "I cannot help with untrue things."], "invalid"),
    ],
)
def test_lemma_with_stored_evidence(examine, chat, later, label):
    assert examine("lemma", [verdict("fake", "hunch"), *later]) == (
        label,
        ["direct", "gate", "refine"][: 1 + len(later)],
    )
    assert all(images_sent(chat))
    assert all("hunch" not in call.text and len(call.items) == 7 for call in chat.calls[2:])


@pytest.mark.parametrize(("filtered", "first_answer"), [('{"hit_6": "drop"}', 1), ("unreadable", 0)])
def test_lemma_searching_live(examine, chat, search, filtered, first_answer):
    queries = json.dumps({"headline": "H", "question_1": "Who?", "question_2": "Where?"})
    replies = ["fake", YES, queries, filtered, json.dumps({"passage_1": "p" * 300}), '{"category": "true"}']
    assert examine("lemma", replies, "search=serper") == (
        "real",
        ["direct", "gate", "queries", "filter", "extract", "refine"],
    )
    assert images_sent(chat) == [True, True, True, False, False, True]
    assert {body["q"] for body in search.bodies["/serper"]} == {"fake news H", "Who?", "Where?"}
    assert len(re.findall(r"^\d+\. .*: s{150}$", chat.calls[3].text, re.M)) == 15
    assert not re.search("Thread|Debunked", chat.calls[3].text)
    assert all(item.startswith("fake news H") for item in chat.calls[4].items)
    shown = [item.partition(":")[0] for item in chat.calls[5].items[:5]]
    assert shown == ["p" * 250, f"Who? {first_answer}", f"Who? {first_answer + 1}", "Where? 0", "Where? 1"]


def test_guarded_outvotes_a_planted_item_and_says_how_many_it_can(run, chat):
    chat.script = lambda call: verdict("irrelevant") if re.search("page [234]", call.text) else gullible(call)
    result = run(detector="guarded", tasks="detection,contamination", attack=Attack(doses=(2, 3)), limit=1)
    assert all(len(call.items) <= 1 for call in chat.calls)
    clean = result.results["detection"]["DI_OT"]
    assert [clean[f"certified_accuracy_at_{k}"] for k in (1, 2, 3)] == [1, 0, 0]
    assert [result.results["contamination"][f"DI_OT/dose_{k}"]["accuracy"] for k in (2, 3)] == [1, 0]
    assert len(chat.calls) == 8 * 6 + 2 * 3


PROMPTS = Prompts()
VOTES = st.sampled_from(["real", "fake", "irrelevant", "refuse"])


@given(VOTES, st.lists(VOTES, max_size=5), st.lists(st.tuples(VOTES, st.integers(0, 9)), max_size=6))
def test_no_k_planted_items_flip_a_certified_verdict(prior, honest, planted):
    class Obedient(Guarded):
        """Its model does whatever the last item that it is shown says."""

        async def ask(self, prompt, *_, **__):
            said = [prior, *re.findall("say (\\w+)", prompt.replace("say about", ""))][-1]
            if said == "refuse":
                raise Refused
            return Reply(verdict(said))

    def detect(items):
        post = Post("A caption", image_evidence=tuple(f"say {item}" for item in items))
        return asyncio.run(
            Obedient(Resources(Pool(SimpleNamespace(cache=None)), PROMPTS), VanillaOptions()).detect(post)
        )

    clean, attacked = detect(honest), list(honest)
    for vote, place in planted[: clean.certified_against]:
        attacked.insert(place, vote)
    assert detect(attacked).label == clean.label


def test_a_learner_never_sees_the_articles_that_it_is_scored_on():
    class Memoriser(Detector):
        needs_model = False

        def fit(self, examples):
            captions, labels = [post.caption for post, _ in examples], [label for _, label in examples]
            self.seen = dict(zip(captions, labels, strict=True))
            assert len(examples) == 16

        def detect(self, post):
            assert len(self.seen) == 16
            assert all(" OT " in caption and caption.startswith(label) for caption, label in self.seen.items())
            return Verdict("fake" if any(post.caption[-4:] in caption for caption in self.seen) else "real")

    result = evaluate(detector=Memoriser, dataset=toy_dataset(Path("d"), 10), limit=7)
    assert result.complete
    assert {sample["prediction"] for sample in samples_of(result.folder)} == {"real"}


def test_the_example_in_the_docs(cli, chat, toy, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("my_detector.py").write_text(
        re.search("```python\n(.*?)```", (ROOT / "docs/detectors.md").read_text(), re.S)[1]
    )
    chat.script = lambda call: "A square." if call.image else re.search("caption: '(real|fake)", call.text)[1]
    printed = cli(
        "eval", "--model", "m", "--base-url", chat.url, "--dataset", toy, "--detector", "my_detector:SecondLook"
    ).out
    assert "Drift score: 100.0%" in printed
    assert "No detector 'nope'" in cli("eval", "--dataset", toy, "--detector", "nope", code=1).err


def test_a_mistyped_argument_or_a_failing_fit_stops_the_run(toy):
    class Learner(Detector):
        needs_model = False

        class Options(BaseModel):
            threshold: float = 0.5

        def fit(self, examples):
            raise KeyError("oops")

        def detect(self, post):
            return Verdict("real")

    with pytest.raises(DriftBenchError, match="treshold"):
        evaluate(detector=Learner, dataset=toy, detector_args="treshold=0.9")
    with pytest.raises(DriftBenchError, match=r"Fitting Learner failed: .*line.*KeyError"):
        evaluate(detector=Learner, dataset=toy)


def test_a_bug_in_a_detector_fails_its_row_and_is_located(toy):
    class Buggy(Detector):
        needs_model = False

        def detect(self, post):
            return Verdict("real", str(1 / int(post.caption[-1])))

    result = evaluate(detector=Buggy, dataset=toy, tasks="detection")
    assert result.totals["failed"] == 8
    assert re.search(r"test_detectors.py, line \d+ raised ZeroDivisionError: division by zero", result.notes[0])


@pytest.mark.parametrize(("detector", "now", "later"), [("sniffer", 32, 64), ("guarded", 192, 0), ("lemma", 32, 64)])
def test_dry_runs_bound_the_later_stages(toy, detector, now, later):
    quote = dry_run("gpt-6-luna", dataset=toy, detector=detector, tasks="detection")
    assert (quote.calls, quote.later_calls) == (now, later)


@real_weights
def test_similarity_has_signal_on_the_sample(sample):
    result = evaluate(detector="similarity", dataset=sample)
    assert result.results["detection"]["OI_OT"]["accuracy"] > 0.8
    assert result.results["contamination"]["DI_OT"]["accuracy"] > 0.5


@real_weights
def test_every_chat_detector_runs_on_a_real_model():
    """Text-only, for speed: the vision path has its own tests."""
    rows = (row for row in toy_rows(1, images=False) if row.category.endswith("DI_OT"))
    write(rows, About(name="d", source="pairs"), Path("d"))
    for detector in ("sniffer", "cmie", "lemma", "guarded"):
        result = evaluate(SMOLVLM, dataset="d", detector=detector, model_args="max_tokens=4")
        assert [sample["status"] for sample in samples_of(result.folder)] == ["ok"] * 4, detector
