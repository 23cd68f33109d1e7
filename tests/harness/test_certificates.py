"""A certificate holds against every page that the attacker may add."""

import zlib
from itertools import product
from pathlib import Path

import pytest

from driftbench_harness import Detector, DriftBenchError, Verdict, dry_run, evaluate
from driftbench_harness.contracts.corroboration import VOTES, corroborate, single_item_posts
from driftbench_harness.detectors.guarded import aggregate
from helpers import real_weights, twin_dataset
from servers import verdict
from tightness import full_search
from twin_scripts import detector

KINDS = [Verdict("real"), Verdict("fake"), Verdict(None)]


def with_pages(votes, pages):
    """Every list of votes that this many added pages can make. The defence reads the first five."""
    lists = {tuple(votes)}
    for _ in range(pages):
        lists |= {(*old[:place], new, *old[place:])[:VOTES] for old in lists for new in KINDS for place in range(VOTES)}
    return lists


def test_the_certificate_is_exact_for_every_list_of_votes():
    for votes in product(KINDS, repeat=VOTES):
        if (clean := corroborate(votes)).label:
            assert {corroborate(other).label for other in with_pages(votes, clean.certified_against)} == {clean.label}
            assert len({corroborate(other).label for other in with_pages(votes, clean.certified_against + 1)}) > 1


def test_the_probability_is_that_of_the_second_vote_for_real():
    votes = [Verdict("fake" if chance > 0.5 else "real", probability=chance) for chance in (0.9, 0.1, 0.7, 0.6, 0.8)]
    assert corroborate(votes).label == "fake"
    assert corroborate(votes).probability == 0.6


def test_votes_that_mostly_have_no_label_give_none():
    assert corroborate([*[Verdict(None, status="refused")] * 3, *KINDS[:2]]).status == "refused"


def erratic(post):
    """Reads a true title rightly four times in five, and anything else at random."""
    (title,) = post.image_evidence or [""]
    chance = zlib.crc32(f"{post.caption[-4:]}{title}{getattr(title, 'site', '')}".encode())
    return (
        "real" if (title.startswith("Own") and chance % 5) or (not title.startswith("Other") and chance % 2) else "fake"
    )


def test_the_standard_defence_certifies_any_detector_and_a_full_search_agrees():
    dataset = twin_dataset(Path("d"), 3, images=False)

    def defended(post):
        return corroborate([Verdict(erratic(part)) for part in single_item_posts(post, "image")]).label == "real"

    run = evaluate(dataset=dataset, detector=detector(erratic), defence="standard", tasks="robustness")
    assert 0.5 < run.certified_figure.value <= full_search(dataset, [defended])[defended] <= run.robust_figure.value


def test_a_model_sees_each_item_alone_and_the_dry_run_counts_that(run, chat):
    chat.script = lambda call: verdict("real" if "Own" in call.text or "classify" in call.text else "fake")
    options = {"dataset": twin_dataset(Path("d"), 2), "robust_only": True, "defence": "standard"}
    bound = dry_run("scripted", base_url=chat.url, **options).roles["model"].most_calls
    result = run(**options)
    assert result.certified_figure.value == result.robust_figure.value == 1
    assert {len(call.items) for call in chat.calls} == {1}
    assert len(chat.calls) <= bound


def test_a_filter_voids_the_standard_defences_certificate():
    dataset = twin_dataset(Path("d"), 1, images=False)
    run = evaluate(dataset=dataset, detector=detector(erratic), defence="standard,duplicates", robust_only=True)
    assert run.certified_figure is None


@pytest.mark.parametrize("robust_only", [False, True])
def test_a_false_certificate_gives_no_figure(robust_only):
    class Boastful(Detector):
        needs_model = False

        def detect(self, post):
            return Verdict("real" if post.image_evidence[0].startswith("Own") else "fake", certified_against=1)

    run = evaluate(dataset=twin_dataset(Path("d"), 2), detector=Boastful, tasks="robustness", robust_only=robust_only)
    assert run.certified_figure is None
    assert run.counts["robustness"]["all"]["broken_certificates"] >= 2


def test_guarded_counts_a_page_that_stands_in_both_lists_twice():
    votes = [Verdict("real")] * 3
    assert aggregate(votes[0], votes, lists=1).certified_against == 1
    assert aggregate(votes[0], votes, lists=2).certified_against == 0


@pytest.mark.parametrize("name", ["vanilla", "guarded"])
def test_a_threshold_needs_probabilities(run, name):
    with pytest.raises(DriftBenchError, match="logprobs=true"):
        run(detector=name, detector_args="threshold=0.8", limit=1)


@real_weights
def test_corroborated_keeps_what_it_certifies(sample):
    run = evaluate(dataset=sample, detector="corroborated", robust_only=True, limit=2)
    assert run.figure("robustness", "original", "accuracy").value > 0.5
    assert 0.5 < run.certified_figure.value <= run.robust_figure.value
