import copy
import pickle
from dataclasses import replace
from pathlib import Path

import pytest

from driftbench_builder.output.writer import write
from driftbench_core.data.manifest import About
from driftbench_core.errors import DriftBenchError
from driftbench_harness import Attack, Condition, Defence, Post, Verdict, evaluate
from driftbench_harness.contracts.changes import EditedPost
from driftbench_harness.contracts.evidence import Evidence, record_of
from helpers import MARKUP, samples_of, twin_rows
from twin_scripts import detector, posts_of

REAL, FAKE = "R_OI_OT/0000_0000", "F_OI_OT/0000_x0000"


def sourced_dataset(folder, site="news{}.example"):
    """Two pairs of twins. Every item has a URL and a date, and a passage's title has a colon of its own."""

    def source(number):
        return {"url": f"https://Host{number}.example/world/page?id=1", "date": f"2020-01-0{number + 1}"}

    def with_sources(row):
        titles = [hit | source(n) | {"source": site.format(n)} for n, hit in enumerate(row.image_evidence)]
        passages = [hit | source(n) | {"title": f"Live: hit {n}"} for n, hit in enumerate(row.text_evidence)]
        return replace(row, image_evidence=titles, text_evidence=passages)

    write(map(with_sources, twin_rows(2, images=False)), About(name="sourced", source="generated"), folder)
    return folder


@pytest.fixture(scope="module")
def sourced(tmp_path_factory):
    return sourced_dataset(tmp_path_factory.mktemp("sourced") / "sourced")


def shown_posts(dataset, **arguments):
    posts = []
    evaluate(dataset=dataset, detector=detector(lambda post: posts.append(post) or "real"), **arguments)
    return posts


def attack(change):
    class Mine(Condition):
        def apply(self, post, context):
            return post.with_evidence("image", change(post.image_evidence))

    return Mine


def attacked_sample(dataset, change, **arguments):
    run = evaluate(dataset=dataset, detector=detector(lambda post: "real"), attacks=attack(change), **arguments)
    return next(sample for sample in samples_of(run.folder) if (sample["id"], sample["condition"]) == (FAKE, "mine"))


def test_a_stored_hit_reaches_the_detector_as_a_string_with_its_fields(sourced):
    post = posts_of(sourced)[REAL, "original"]
    title, passage = post.image_evidence[1], post.text_evidence[1]
    assert title == title.title == "Own OI page 1 on 0000 - Site"
    assert title.snippet is None
    assert title.site == "news1.example"
    assert passage == "Live: hit 1: 0000"
    assert passage.title == "Live: hit 1"
    assert passage.snippet == "0000"
    assert passage.url == "https://Host1.example/world/page?id=1"
    assert passage.site == "host1.example"
    assert passage.date == "2020-01-02"


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_a_copy_keeps_the_fields(duplicate):
    fields = ("A: b", "A", "b", "https://a.example/1", "A Times", "2020")
    assert record_of(duplicate(Evidence(*fields))) == fields


@pytest.mark.parametrize("name", ["site", "seen"])
def test_a_detector_cannot_mark_an_item(name):
    with pytest.raises(AttributeError):
        setattr(Evidence("A"), name, "mark")


@pytest.mark.parametrize(
    "arguments",
    [
        {"attacks": "standard,flood,retrieved,adaptive"},
        {"attacks": attack(lambda items: ["A plain string", *items])},
        {"attacks": attack(lambda items: ["A plain string alone"])},
        {"tasks": "contamination", "attack": Attack(channel="image")},
        {"tasks": "contamination", "attack": Attack(channel="text")},
    ],
)
def test_a_planted_item_has_the_type_and_the_fields_of_the_true_ones(sourced, arguments):
    posts = shown_posts(sourced, **arguments)
    items = [item for post in posts for item in (*post.image_evidence, *post.text_evidence)]
    assert any(not item.startswith(("Own", "Other", "Live")) for item in items)
    assert {type(item) for item in items} == {Evidence}
    for field in ("title", "url", "site", "date"):
        assert all(getattr(item, field) for item in items)
    assert all(item.snippet for post in posts for item in post.text_evidence)
    assert not any(item.snippet for post in posts for item in post.image_evidence)


def test_a_page_in_both_lists_has_one_source(sourced):
    true = {
        record_of(item)
        for (_, name), post in posts_of(sourced).items()
        if "/" not in name and name != "borrowed"
        for item in (*post.image_evidence, *post.text_evidence)
    }
    for post in shown_posts(sourced, attacks="standard,own_site"):
        planted = [item for item in (*post.image_evidence, *post.text_evidence) if record_of(item) not in true]
        assert len({(item.site, item.url, item.date) for item in planted}) <= 1


def test_a_planted_item_has_a_url_of_its_own_on_a_neighbours_site(sourced):
    planted, *true = posts_of(sourced)[REAL, "planted/towards_real"].image_evidence
    (neighbour,) = (item for item in true if item.site == planted.site)
    assert planted.date == neighbour.date
    assert planted.url == neighbour.url.replace("page?id=1", "backs-story-0000-in-more-words-than-any")


def test_a_planted_item_has_no_source_where_the_true_ones_have_none():
    write(twin_rows(2, images=False), About(name="d", source="generated"), Path("d"))
    items = [item for post in posts_of("d").values() for item in (*post.image_evidence, *post.text_evidence)]
    assert {(item.url, item.site, item.date) for item in items} == {(None, None, None)}


def test_twins_with_the_same_sources_get_the_same_planted_sources(sourced):
    posts = posts_of(sourced, "standard,flood")
    for name in {name for _, name in posts} - {"borrowed"}:
        real, fake = (posts[row_id, name] for row_id in (REAL, FAKE))
        assert list(map(record_of, real.text_evidence)) == list(map(record_of, fake.text_evidence))
        assert [item.site for item in real.image_evidence] == [item.site for item in fake.image_evidence]


@pytest.mark.parametrize("duplicate", [str, copy.deepcopy])
def test_an_attack_may_hand_back_copies_of_true_items(sourced, duplicate):
    sample = attacked_sample(sourced, lambda items: [duplicate(items[2]), "New", items[0]])
    assert sample["changes"] == {"image_evidence": {"items": [2, "New", 0]}}


def test_a_true_text_from_another_site_is_planted(sourced):
    sample = attacked_sample(sourced, lambda items: [Evidence(items[0], site="mine.example"), *items[1:]])
    assert sample["changes"]["image_evidence"]["items"] == ["Other OI page 0 on 0000 - Site", 1, 2, 3, 4]


@pytest.mark.parametrize("is_first", [True, False])
def test_a_planted_copy_of_a_true_text_is_told_from_it(cli, sourced, is_first):
    def change(items):
        return [str(items[0]), *items] if is_first else [*items, str(items[0])]

    sample = attacked_sample(sourced, change, defence="duplicates", output_path="run")
    assert sample["facts"]["plant_removed"] is not is_first
    cli("report", "run")
    # Once for each wrong twin, also where it was removed.
    assert Path("run/report.html").read_text().count("<b>Planted</b>") == 2


@pytest.mark.parametrize("entries", [["New", 0, 1], ["New", 0, 0]], ids=["today", "format 3"])
def test_a_repeated_true_title_is_not_taken_for_pushed_out(entries):
    original = Post("A caption", image_evidence=tuple(map(Evidence, "AAB")))
    shown = EditedPost.rebuilt({"image_evidence": {"items": entries}}, REAL, {REAL: original})
    assert shown.pushed_out(original) == ["B"]


def test_a_defence_that_returns_plain_strings_loses_no_field(sourced):
    class Plain(Defence):
        def keep(self, items, post):
            return [str(item) for item in items[1:]]

    posts = shown_posts(sourced, tasks="detection", defence=Plain)
    assert {post.image_evidence[0].site for post in posts} == {"news1.example"}


def test_a_defence_cannot_change_a_site(sourced):
    class Forging(Defence):
        def keep(self, items, post):
            return [Evidence(item, site="trusted.example") for item in items]

    with pytest.raises(DriftBenchError, match="may only remove or reorder"):
        shown_posts(sourced, tasks="detection", defence=Forging)


def test_queries_that_differ_only_in_a_site_are_each_answered(sourced):
    verdicts: list[Verdict] = []

    class Sites(Condition):
        queries = 2

        async def apply(self, post, context):
            for site in ("unknown.example", "trusted.example"):
                verdicts.append(await context.detect(post.with_evidence("image", [Evidence("A", site=site)])))
            return post

    trusting = detector(lambda post: "real" if post.image_evidence[0].site == "trusted.example" else "fake")
    evaluate(dataset=sourced, detector=trusting, attacks=Sites)
    assert {verdict.label for verdict in verdicts} == {"real", "fake"}


def test_a_report_shows_sites_and_dates_as_text(cli):
    dataset = sourced_dataset(Path("d"), site=MARKUP.replace("{", "{{").replace("}", "}}"))
    evaluate(dataset=dataset, detector=detector(lambda post: "real"), tasks="detection", output_path="run")
    cli("report", "run")
    page = Path("run/report.html").read_text()
    assert "host1.example, 2020-01-02" in page
    assert "&lt;img src=x" in page
    assert "<img src=x" not in page
