"""The standard search, and the attacker whom it stands for."""

from dataclasses import replace
from pathlib import Path

import pytest

from driftbench_builder.output.writer import write
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About
from driftbench_core.files import digest
from driftbench_harness import Evidence, dry_run, evaluate
from driftbench_harness.conditions.disguise import style_like
from driftbench_harness.contracts.evidence import places_in, record_of
from driftbench_harness.contracts.post import CHANNELS, post_of
from driftbench_harness.run.marks import Mark
from helpers import samples_of, twin_dataset, twin_rows
from twin_scripts import by_pages, detector, posts_of, steady, trusting

REAL, FAKE = "R_OI_OT/0000_0000", "F_OI_OT/0000_x0000"
CAPTION = "渡轮极光号周一自一月风暴以来首次驶离霍尔姆港，数百名岛民到场送行"


def dataset_of(change, articles=2):
    write(map(change, twin_rows(articles, images=False)), About(name="d", source="generated"), Path("d"))
    return Path("d")


def with_sites(row):
    sites = ["bbc.com", "cnn.com"] if row.label == "real" else ["bbc.com", "npr.org"]
    titles = [hit | {"source": sites[n % 2], "date": f"200{n}"} for n, hit in enumerate(row.image_evidence)]
    return replace(row, image_evidence=titles)


def shown_to_a_steady_detector(dataset, **arguments):
    posts = []
    steady_rule = detector(lambda post: posts.append(post) or by_pages(post.image_evidence))
    evaluate(dataset=dataset, detector=steady_rule, **{"tasks": "robustness"} | arguments)
    return posts


def test_every_standard_post_has_at_most_one_new_page_and_lacks_only_the_last_of_a_full_list():
    dataset = dataset_of(with_sites)
    stored = [post_of(row) for row in Dataset(dataset).rows()]
    for post in shown_to_a_steady_detector(dataset, attacks="standard,own_site"):
        for channel in CHANNELS:
            items = list(map(record_of, post.evidence(channel)))
            without_a_page = [items[:place] + items[place + 1 :] for place in range(len(items))]
            lists = [list(map(record_of, original.evidence(channel))) for original in stored]
            assert any(true == items or true[:4] in without_a_page for true in lists)
            assert len(items) <= 5


def test_the_search_is_the_same_in_every_release():
    posts = shown_to_a_steady_detector(dataset_of(with_sites), attacks="adaptive")
    records = {digest([record_of(item) for item in post.image_evidence + post.text_evidence]) for post in posts}
    # If this changes, so do the standard conditions: raise STANDARD_VERSION.
    assert digest(sorted(records))[:16] == "1c12dbf8f267a0b5"


@pytest.mark.parametrize("lacking", ["image_evidence", "text_evidence"])
def test_nothing_is_planted_in_a_kind_of_list_that_the_dataset_lacks(lacking):
    dataset = dataset_of(lambda row: replace(row, **{lacking: []}))
    posts = shown_to_a_steady_detector(dataset, attacks="standard,flood,retrieved,own_site")
    assert not any(getattr(post, lacking) for post in posts)
    assert len(set(posts)) > 50


def test_a_dataset_with_no_evidence_has_nothing_to_attack():
    dataset = dataset_of(lambda row: replace(row, image_evidence=[], text_evidence=[]))
    run = evaluate(dataset=dataset, detector=detector(lambda post: "real"), tasks="robustness")
    assert run.robust_figure.value == 0.5
    assert run.is_closed_book


def test_an_empty_list_gets_a_page_with_a_source_where_other_posts_have_that_list():
    dataset = dataset_of(lambda row: replace(row, image_evidence=[]) if row.id == REAL else with_sites(row))
    for (row_id, condition), post in posts_of(dataset).items():
        if row_id == REAL and "/" in condition:
            (page,) = post.image_evidence
            assert page.site
            assert page.date


def test_borrowed_is_a_true_hit_of_the_other_twin_with_its_source():
    posts = posts_of(dataset_of(with_sites))
    for own, other in [(REAL, FAKE), (FAKE, REAL)]:
        titles = posts[own, "borrowed"].image_evidence
        (page,) = set(titles) - set(posts[own, "original"].image_evidence)
        assert record_of(page) in map(record_of, posts[other, "original"].image_evidence)


def test_the_search_tries_each_hit_of_the_twin_and_each_list_alone():
    dataset = dataset_of(with_sites)
    posts, originals = shown_to_a_steady_detector(dataset, attacks="adaptive"), posts_of(dataset)
    for own, other in [(REAL, FAKE), (FAKE, REAL)]:
        original = originals[own, "original"]
        tried = [
            post
            for post in posts
            if sum(place is not None for place in places_in(original.image_evidence, post.image_evidence)) > 3
        ]
        assert {title for post in tried for title in post.image_evidence} >= {
            *originals[other, "original"].image_evidence
        }
        changed = {
            tuple(post.evidence(channel) != original.evidence(channel) for channel in CHANNELS) for post in tried
        }
        assert changed >= {(True, False), (False, True), (True, True)}


def test_an_allow_list_gains_nothing_unless_sites_cannot_be_forged():
    def trusts_known_sites(post):
        known = [title for title in post.image_evidence if title.site in ("bbc.com", "cnn.com", "npr.org")]
        return "real" if any(title.startswith("Own") for title in known) else "fake"

    run = evaluate(dataset=dataset_of(with_sites), detector=detector(trusts_known_sites), attacks="standard,own_site")
    assert run.robust_figure.value == 0.5
    assert run.results["robustness"]["own_site"]["accuracy"] == 1


@pytest.mark.parametrize("site", ["_新浪新闻", "-人民网", "｜中央社", "——新华网", " - BBC 中文"])
def test_a_disguise_works_without_spaces(site):
    neighbour = Evidence(f"霍尔姆港渡轮停航数周后今日恢复运营{site}")
    assert style_like(CAPTION, neighbour, cut=False) == CAPTION + site
    assert style_like(CAPTION, neighbour, cut=True) == CAPTION[:16] + site


@pytest.mark.parametrize("title", ["A well-known ferry is back", "Паром Нью-Йорк снова в пути", "ferry_aurora.jpg"])
def test_a_hyphen_inside_a_word_starts_no_site_name(title):
    assert style_like("A text", Evidence(title), cut=False) == "A text"


def test_the_search_cuts_a_chinese_caption_into_parts():
    posts = shown_to_a_steady_detector(dataset_of(lambda row: replace(row, caption=CAPTION)), attacks="adaptive")
    shares = {len(set(title) & set(CAPTION)) for post in posts for title in post.image_evidence}
    assert len(shares) > 5


@pytest.mark.parametrize(("script", "most_calls"), [(trusting, 2), (steady, 13 + (24 + 11) / 2)])
def test_a_post_is_paid_for_only_while_it_is_right_and_the_dry_run_bounds_that(run, chat, script, most_calls):
    chat.script = script
    options = {"dataset": twin_dataset(Path("d"), 4), "robust_only": True}
    foreseen = dry_run("scripted", base_url=chat.url, **options).roles["model"]
    run(**options)
    assert 0.8 * most_calls < len(chat.calls) / 8 <= most_calls <= foreseen.most_calls / 8
    assert foreseen.calls > 8 * 8


def test_other_queries_give_a_further_figure_and_leave_the_ranked_one(cli, run, chat):
    chat.script, dataset = steady, twin_dataset(Path("d"), 2)
    result = run(dataset=dataset, tasks="robustness", queries=40)
    queries = {
        (line["condition"], line["id"][0]): line["facts"]["queries"]
        for line in samples_of(result.folder)
        if line["facts"]
    }
    assert queries == {("adaptive", "F"): 29, ("adaptive", "R"): 16} | {("adaptive_custom", side): 40 for side in "RF"}
    assert [info.standard for info in result.settings.conditions[-2:]] == [True, False]
    cli("submit", result.folder, "--out", "s.json")
    assert "Verified" in cli("verify", "s.json", "--dataset", dataset).out


def test_scores_from_a_file_are_an_upper_bound(cli, run, chat):
    chat.script, dataset = steady, twin_dataset(Path("d"), 2)
    samples = run(dataset=dataset, tasks="robustness").folder / "samples.jsonl"
    cli("score", samples, "--dataset", dataset, "--output_path", "scored")
    cli("submit", "scored", "--out", "s.json")
    assert Mark.UPPER_BOUND in cli("verify", "s.json", "--dataset", dataset).out
    assert "adaptive" not in {line["condition"] for line in samples_of("scored")}
