"""A run notices what would make its robust accuracy wrong."""

import json
import sys
from pathlib import Path

import pytest

from driftbench_harness import Detector, Verdict, evaluate, study
from driftbench_harness.run.marks import Mark
from helpers import any_stage, twin_dataset
from servers import verdict
from twin_scripts import by_pages, detector, steady

# Each is right on any post that it has seen clean. `{memory}` names where it keeps what it saw.
REMEMBERING = """
import beside
from driftbench_harness import Defence, Detector, Verdict

in_module = {{}}
in_closure = (lambda seen: lambda: seen)({{}})


class Helper:
    def __init__(self):
        self.seen = {{}}


class Keeps:
    in_class = {{}}

    def set_up(self):
        self.in_instance, self.helper = {{}}, Helper()

    def known(self, post):
        return {memory}.setdefault((post.caption, post.image_evidence[-2].split()[0]), post.image_evidence)


def decide(titles):
    return Verdict("fake" if any(title.startswith(("Other", "Denies")) for title in titles) else "real")


class Remembers(Keeps, Detector):
    needs_model = False

    def detect(self, post):
        return decide(self.known(post))


class Forgets(Detector):
    needs_model = False

    def detect(self, post):
        return decide(post.image_evidence)


class KnownOnly(Keeps, Defence):
    def apply(self, post):
        return post.with_evidence("image", [title for title in post.image_evidence if title in self.known(post)])
"""


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return twin_dataset(tmp_path_factory.mktemp("twins") / "twins", 4)


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])


@pytest.mark.parametrize(
    "memory",
    [
        "self.in_instance",
        "Keeps.in_class",
        "in_module",
        "in_closure()",
        "beside.seen",
        "self.helper.seen",
        "vars(self).setdefault('late', {})",
    ],
)
@pytest.mark.parametrize(
    "system", [{"detector": "mine:Remembers"}, {"detector": "mine:Forgets", "defence": "mine:KnownOnly"}]
)
def test_memory_is_flagged_wherever_it_is_kept(twins, memory, system):
    Path("beside.py").write_text("seen = {}")
    Path("mine.py").write_text(REMEMBERING.format(memory=memory))
    assert Mark.REMEMBERS in evaluate(dataset=twins, attacks="planted", **system).marks


def test_a_cache_and_a_late_model_are_no_memory_and_are_left_as_they_were(twins):
    class Caching(Detector):
        needs_model = False
        model, labels, shown = None, None, []

        def detect(self, post):
            if self.model is None:
                self.model, self.labels = by_pages, {}
            self.shown.append(post)
            return Verdict(self.labels.setdefault(post.image_evidence, self.model(post.image_evidence)))

    assert evaluate(dataset=twins, detector=Caching, attacks="planted").marks == [Mark.PARTIAL]
    assert len(Caching.shown) == 4 * 2 * 3


def test_the_check_copies_no_object_of_the_users(twins):
    closed = []

    class Index:
        def __getattr__(self, name):
            return getattr(self.inner, name)

        def __del__(self):
            closed.append(self)

    class Sentinel:
        pass

    missing = Sentinel()

    class Honest(Detector):
        needs_model = False
        index, default = Index(), missing

        def detect(self, post):
            return Verdict(by_pages(post.image_evidence) if self.default is missing else None)

    assert evaluate(dataset=twins, detector=Honest, robust_only=True).marks == []
    assert closed == []


def test_the_check_waits_for_the_other_systems_that_share_a_file(chat, twins):
    Path("mine.py").write_text(
        "from driftbench_harness import Detector, Verdict\n"
        "pending = {}\n"
        "class Mine(Detector):\n"
        "    async def detect(self, post):\n"
        "        pending[ticket := object()] = post\n"
        "        reply = await self.ask(str(post.image_evidence))\n"
        "        del pending[ticket]\n"
        "        return Verdict.from_reply(reply)\n"
    )
    Path("study.toml").write_text('models = ["m"]\ndetectors = ["mine:Mine"]\ndefences = ["no_evidence", "standard"]')
    chat.script = lambda call: verdict("real")
    runs = study("study.toml", dataset=twins, tasks="robustness", base_url=chat.url).runs
    assert [run.marks for run in runs] == [[], []]


@pytest.mark.parametrize("quotes_earlier_posts", [False, True])
def test_the_check_pays_for_nothing(run, chat, twins, quotes_earlier_posts):
    class Asking(Detector):
        count = 0

        async def detect(self, post):
            self.count += quotes_earlier_posts
            return Verdict.from_reply(await self.ask(f"Post {self.count}: {post.image_evidence}"))

    chat.script = lambda call: verdict("real")
    result = run(dataset=twins, detector=Asking, attacks="planted")
    assert (Mark.REMEMBERS in result.marks) == quotes_earlier_posts
    assert len(chat.calls) == result.usage["model"]["calls"] == 4 * 2 * 3


def test_a_search_that_no_attack_reaches_is_flagged(cli, run, chat, twins, search):
    chat.script = any_stage
    assert run(dataset=twins, detector="lemma", robust_only=True, limit=1).marks == [Mark.LIMITED]
    result = run(dataset=twins, detector="lemma", detector_args="search=serper", robust_only=True, limit=1)
    assert Mark.SEARCHES_ELSEWHERE in result.marks
    cli("submit", result.folder, "--out", "s.json")
    assert Mark.SEARCHES_ELSEWHERE in cli("verify", "s.json", "--dataset", twins).out


@pytest.mark.parametrize(
    ("options", "is_closed_book"),
    [({}, False), ({"detector_args": "evidence=none"}, True), ({"closed_book": True}, True)],
)
def test_a_model_that_is_shown_nothing_planted_is_closed_book_and_ranked(run, chat, twins, options, is_closed_book):
    chat.script = steady
    result = run(dataset=twins, robust_only=True, allow_unreadable=True, **options)
    assert result.is_closed_book == is_closed_book
    assert result.marks == []


def test_a_probability_that_moves_shows_that_the_evidence_is_read(twins):
    class Nudged(Detector):
        needs_model = False

        def detect(self, post):
            return Verdict("real", probability=len(post.text_evidence) / 100)

    assert not evaluate(dataset=twins, detector=Nudged, robust_only=True).is_closed_book
    assert evaluate(dataset=twins, detector=detector(lambda post: "real"), robust_only=True).is_closed_book


def test_a_vote_that_changes_shows_that_the_evidence_is_read(twins):
    own_title = detector(lambda post: "real" if "Own" in str(post.image_evidence) else "fake")
    run = evaluate(dataset=twins, detector=own_title, defence="standard", robust_only=True)
    assert run.robust_figure.value == 1
    assert not run.is_closed_book


def test_closed_book_fits_and_asks_without_evidence_whatever_the_defence(twins):
    seen = []

    class Learner(Detector):
        needs_model = False

        def fit(self, examples):
            seen.extend(post for post, _ in examples)

        def detect(self, post):
            seen.append(post)
            return Verdict("real")

    run = evaluate(dataset=twins, detector=Learner, tasks="robustness", defence="standard", closed_book=True)
    assert run.system == "Learner with no evidence"
    assert run.certified_figure.value == run.robust_figure.value == 0.5
    assert {post.image_evidence + post.text_evidence for post in seen} == {()}


def test_a_submission_cannot_claim_to_be_closed_book_against_its_predictions(cli, twins):
    first_title = detector(lambda post: "real" if post.image_evidence[0].startswith("Own") else "fake")
    cli("submit", evaluate(dataset=twins, detector=first_title, robust_only=True).folder, "--out", "s.json")
    Path("s.json").write_text(json.dumps(json.loads(Path("s.json").read_text()) | {"is_closed_book": True}))
    assert "stated to ignore the evidence" in cli("verify", "s.json", "--dataset", twins, code=1).err
