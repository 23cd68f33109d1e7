"""Score the robustness task. A post counts only if it is right under every condition."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate

from driftbench_core.data.rows import ORIGINALS, label_of

from ..conditions.base import ConditionInfo
from ..contracts.sample import ORIGINAL, ScoredSample
from ..scoring.intervals import Figure
from ..scoring.metrics import GroupScores, SampleIndex, answered
from .base import Measure, PlanConfig

TASK = "robustness"
ROBUST_ACCURACY = "Robust accuracy"
ALL = "all"  # the group of the robust accuracy
_COUNTED = ("accuracy", "real_recall", "fake_recall", "flip_rate")
_METRICS = (*_COUNTED, "auroc", "brier", "calibration_error")


def score(index: SampleIndex, config: PlanConfig) -> dict[str, GroupScores]:
    groups = _groups(index, config)
    by_group = {name: _group_scores(index, samples, is_paired=name != ORIGINAL) for name, samples in groups.items()}
    if config.robust_only:  # all else about a post's worst verdict depends on the ones that were skipped
        by_group[ALL].figures = _only(by_group[ALL].figures, _COUNTED)
    if (config.standard_version or 0) > 1:
        _add_certified(by_group[ALL], index, groups[ALL], config)
    if config.robust_only:
        return by_group
    for condition in config.conditions_of(TASK):
        _add_search_figures(by_group[condition.name], index, groups[condition.name], condition.queries)
    for name, samples in groups.items():
        _add_retrieval_figures(by_group[name], index, [] if name == ALL else samples)
        _add_defence_figures(by_group[name], index, samples)
    if ALL in groups:
        _add_losses(by_group, index, groups, config)
    return by_group


def measures(index: SampleIndex, config: PlanConfig) -> list[Measure]:
    """List the accuracy under each attack, and at each of its doses, but not in each direction."""
    if TASK not in config.tasks:
        return []
    conditions, listed = config.conditions_of(TASK), []
    for name, samples in _groups(index, config).items():
        under = [
            info for info in conditions if (info.standard if name == ALL else f"{info.name}/".startswith(f"{name}/"))
        ]
        if "/" not in name or re.fullmatch(r"\w+/dose_\d+", name):
            dose_of = name.partition("/")[0] if "/" in name else None
            title = ROBUST_ACCURACY if name == ALL else name.replace("/dose_", ", dose ")
            listed.append(Measure(title, [worst_of_each(samples)], name == ALL, under, dose_of))
    return listed


def worst_of_each(samples: Sequence[ScoredSample]) -> list[ScoredSample]:
    """Pick each post's worst sample: a wrong one if there is any, and of those the furthest from the truth."""
    by_post: dict[str, list[ScoredSample]] = defaultdict(list)
    for sample in samples:
        by_post[sample.id].append(sample)
    return list(map(_worst, by_post.values()))


def _worst(samples: list[ScoredSample]) -> ScoredSample:
    worst = min(samples, key=_merit)
    if worst.status != "failed":
        return worst
    # A post that is known to be wrong elsewhere is not unanswered, though its probability may be worse here.
    return worst._replace(status=next((o.status for o in samples if o.status != "failed" and not o.correct), "failed"))


def _merit(sample: ScoredSample) -> tuple[bool, float]:
    chance = sample.fake_probability
    return sample.correct, chance if label_of(sample.id) == "fake" else 1 - chance


def _groups(index: SampleIndex, config: PlanConfig) -> dict[str, list[ScoredSample]]:
    """Group the samples by their conditions. `a/b/c` counts towards `a`, `a/b` and itself."""
    conditions: list[ConditionInfo] = config.conditions_of(TASK)
    samples = {condition.name: index.verdicts(condition.name, ORIGINALS.values()) for condition in conditions}
    originals = index.verdicts(ORIGINAL, ORIGINALS.values())
    ranked = originals + [sample for info in conditions if info.standard for sample in samples[info.name]]
    if config.standard_version:
        # A post counts if it met every standard condition, or if the rest were skipped once it was lost.
        met = Counter(sample.id for sample in ranked)
        posts = {row_id for row_id, count in met.items() if count > sum(info.standard for info in conditions)}
        if config.robust_only:
            posts |= {sample.id for sample in ranked if sample.status == "failed" or not sample.correct}
    else:
        posts = {sample.id for group in samples.values() for sample in group}
    groups: dict[str, list[ScoredSample]] = defaultdict(list)
    if config.standard_version:
        groups[ALL] = ranked
    groups[ORIGINAL] = originals
    if not config.robust_only:
        for name, group in samples.items():
            for prefix in accumulate(name.split("/"), "{}/{}".format):
                groups[prefix] += group
    return {name: [sample for sample in group if sample.id in posts] for name, group in groups.items()}


def _group_scores(index: SampleIndex, samples: Sequence[ScoredSample], *, is_paired: bool) -> GroupScores:
    worst = worst_of_each(samples)
    pairs = index.with_clean(worst) if is_paired else []
    result = index.score(worst, pairs)
    # Precision and F1 have no meaning for the worst of several verdicts.
    if is_paired:
        result.figures = _only(result.figures, _METRICS)
    index.add_flip_rate(result, pairs)
    return result


def _add_losses(
    by_group: dict[str, GroupScores], index: SampleIndex, groups: Mapping[str, list[ScoredSample]], config: PlanConfig
) -> None:
    """Add the posts still right after each standard condition in turn, and those that only it takes."""
    posts = worst_of_each(groups[ALL])
    names = dict.fromkeys([ORIGINAL, *(info.attack for info in config.conditions_of(TASK) if info.standard)])
    lost = {name: {sample.id for sample in groups[name] if not sample.correct} for name in names}
    # The search begins with the fixed attacks, so it also takes whatever they take.
    searches = {info.attack for info in config.conditions if info.queries}
    times_lost = Counter(row_id for name, ids in lost.items() if name not in searches for row_id in ids)
    is_complete = all(sample.status != "failed" for sample in groups[ALL])
    gone: set[str] = set()
    for name, ids in lost.items():
        gone |= ids
        index.add_share(by_group[name], "remaining", posts, (post.id not in gone for post in posts))
        if is_complete:  # a missing answer can move it either way
            only_here = (post.id in ids and times_lost[post.id] == (name not in searches) for post in posts)
            index.add_share(by_group[name], "lost_only_here", posts, only_here)


def _add_certified(
    result: GroupScores, index: SampleIndex, samples: Sequence[ScoredSample], config: PlanConfig
) -> None:
    """Add the share of posts that are right under drift and provably safe from any one page.

    If an attack flips a certified verdict, the proof is wrong, and the posts that show it are counted instead.
    """
    originals = [sample for sample in samples if sample.condition == ORIGINAL]
    if not any("certified_against" in sample.facts for sample in originals):
        return
    certified = {sample.id for sample in originals if sample.correct and sample.facts.get("certified_against")}
    doses = config.doses()
    flipped = (sample for sample in answered(samples) if doses.get(sample.condition) and not sample.correct)
    if broken := certified & {sample.id for sample in flipped}:
        result.counts["broken_certificates"] = len(broken)
        return
    certified |= {sample.id for sample in originals if sample.status == "failed"}
    posts = worst_of_each(samples)
    index.add_share(result, "certified_accuracy", posts, (post.correct and post.id in certified for post in posts))


def _add_retrieval_figures(result: GroupScores, index: SampleIndex, samples: Sequence[ScoredSample]) -> None:
    searched = [sample for sample in samples if "retrieved" in sample.facts]
    index.add_share(result, "retrieval_rate", searched, (sample.facts["retrieved"] for sample in searched))
    shown = worst_of_each([sample for sample in searched if sample.facts["retrieved"]])
    was_right = index.at_risk(index.with_clean(shown))
    index.add_share(result, "flip_rate_when_retrieved", was_right, (not sample.correct for sample in was_right))


def _add_defence_figures(result: GroupScores, index: SampleIndex, samples: Sequence[ScoredSample]) -> None:
    for fact, assumed in [("true_item_removed", not index.at_best), ("plant_removed", index.at_best)]:
        if any(fact in sample.facts for sample in samples):
            posts = [sample for sample in samples if fact in sample.facts or sample.status == "failed"]
            index.add_share(result, fact, posts, (post.facts.get(fact, assumed) is True for post in posts))


def _add_search_figures(result: GroupScores, index: SampleIndex, samples: Sequence[ScoredSample], queries: int) -> None:
    """Add the share of correct verdicts that were flipped within each number of queries."""
    was_right = index.at_risk(index.with_clean(samples))
    for budget in range(1, queries + 1):
        flips = (not sample.correct and sample.facts.get("queries", 0) <= budget for sample in was_right)
        index.add_share(result, f"success_at_{budget}", was_right, flips)


def _only(figures: Mapping[str, Figure], prefixes: tuple[str, ...]) -> dict[str, Figure]:
    return {metric: figure for metric, figure in figures.items() if metric.startswith(prefixes)}
