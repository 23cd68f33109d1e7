"""Twin posts under a suite of conditions. A post counts only if it is right under every one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from pydantic import ValidationError

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import LABELS, ORIGINALS, Article, label_of, seed_of
from driftbench_core.data.twins import Twins, twin_ids
from driftbench_core.errors import DriftBenchError, explain
from driftbench_core.files import digest

from ..conditions import ATTACKS, STANDARD, STANDARD_VERSION, find_attacks
from ..conditions.base import DEFAULT_QUERIES, AttackOptions, Condition, ConditionInfo, Context, PlannedPost
from ..contracts.faults import stopping_run
from ..contracts.post import Post
from ..contracts.sample import ORIGINAL, ScoredSample
from ..options import PlanOptions
from ..scoring.intervals import Figure
from ..scoring.metrics import GroupScores, SampleIndex
from .base import AS_STORED, Measure, PlanConfig, Task

TASK = "robustness"
ROBUST_ACCURACY = "Robust accuracy"
ALL = "all"  # the group of the robust accuracy
_COUNTED = ("accuracy", "real_recall", "fake_recall", "flip_rate")
_METRICS = (*_COUNTED, "auroc", "brier", "calibration_error")


class Robustness(Task):
    def __init__(self, dataset: Dataset, options: PlanOptions) -> None:
        super().__init__(dataset, options)
        kinds = find_attacks(options.attacks or STANDARD)
        if not (all_ids := twin_ids(dataset)):
            raise DriftBenchError(
                f"The robustness task needs twins: a real and a fake post of one article with the same caption. "
                f"{dataset.manifest.name} has none."
            )
        # Conditions are prepared on the whole dataset, so that a post does not depend on --limit.
        articles = dataset.by_article(_rows_of(dataset, all_ids), images=False)
        twins = [pair for article in articles for pair in Twins.within(article, all_ids)]
        attack_options = AttackOptions(options.queries or DEFAULT_QUERIES, bool(options.attacker))
        standard = [kind for kind in ATTACKS.built_in.values() if kind.standard]
        if all(kind in kinds for kind in standard):
            self.config = {
                "standard_version": STANDARD_VERSION,
                "robust_only": options.robust_only,
                "partial_twins": options.partial_twins,
            }
            if not options.partial_twins:
                all_ids = self._having_all(standard, attack_options, twins, all_ids)
        self._twin_ids = dict(list(all_ids.items())[: options.limit])
        self.ids = _rows_of(dataset, self._twin_ids)
        for kind, is_named in kinds.items():
            self._add(kind, attack_options, dataset, twins, is_named=is_named)
        self._check(options)

    def _having_all(
        self, kinds: list[type[Condition]], options: AttackOptions, twins: list[Twins], ids: dict[str, str]
    ) -> dict[str, str]:
        """Keep the twins that have each of these conditions which any twins have. The others would pass untested."""
        lacking: dict[str, set[str]] = {}
        for kind in kinds:
            conditions = kind.variants(options)
            without = {pair.original("real").id for pair in twins if not all(c.covers(pair) for c in conditions)}
            if 0 < len(without) < len(twins):
                lacking[kind.needs] = without
        left_out = set[str]().union(*lacking.values())
        lack = f"{len(left_out):,} of {len(ids):,} pairs of twins lack {'; or '.join(lacking)}."
        if len(left_out) == len(ids):
            raise DriftBenchError(f"No twins have every standard condition: {lack} Or name some with --attacks.")
        if left_out:
            self.notes.append(f"Robustness leaves out twins that lack a standard condition: {lack}")
        return {real: fake for real, fake in ids.items() if real not in left_out}

    def _add(
        self, kind: type[Condition], options: AttackOptions, dataset: Dataset, twins: list[Twins], *, is_named: bool
    ) -> None:
        with stopping_run(f"Preparing the condition {kind.name}"):
            definitions = {condition: condition.prepare(dataset, twins) for condition in kind.variants(options)}
            chosen = [pair for pair in twins if pair.original("real").id in self._twin_ids]
            left_out = sum(not all(condition.covers(pair) for condition in definitions) for pair in chosen)
        if left_out == len(chosen):
            lack = f"{dataset.manifest.name} lacks {kind.needs}"
            if is_named:
                raise DriftBenchError(f"The condition {kind.name} cannot run: {lack}.")
            self.notes.append(f"The condition {kind.name} is left out: {lack}.")
            return
        if left_out:
            self.notes.append(f"{left_out:,} pairs of twins lack the parts for {kind.name}, and are left out of it.")
        try:
            self.conditions |= {condition: condition.info(recorded) for condition, recorded in definitions.items()}
        except ValidationError as error:
            raise DriftBenchError(f"Bad attribute of the condition {kind.__name__}: {explain(error)}.") from None

    def _check(self, options: PlanOptions) -> None:
        if options.robust_only and not (self.config and all(info.standard for info in self.conditions.values())):
            raise DriftBenchError("--robust-only takes the standard conditions, and no other --attacks.")
        if not self.conditions:
            raise DriftBenchError(" ".join(["No condition is left to run beside the original.", *self.notes]))
        if repeated := [
            name for name, count in Counter(info.name for info in self.conditions.values()).items() if count > 1
        ]:
            raise DriftBenchError(f"Two conditions are named {repeated[0]}. Rename one.")
        if (options.queries or options.attacker) and not any(condition.queries for condition in self.conditions):
            raise DriftBenchError("--queries and --attacker need an attack that asks the detector: --attacks adaptive.")

    def posts(self, article: Article, stored: Mapping[str, Post]) -> Iterator[PlannedPost]:
        for twins in Twins.within(article, self._twin_ids):
            if conditions := [condition for condition in self.conditions if condition.covers(twins)]:
                # In a seeded order, or a detector could tell the label by counting its calls.
                for label in sorted(LABELS, key=lambda label: digest(twins.original(label).id)):
                    for condition in (AS_STORED, *conditions):
                        yield PlannedPost(condition, Context(twins.original(label), stored, twins))

    @staticmethod
    def score(index: SampleIndex, config: PlanConfig) -> dict[str, GroupScores]:
        groups = _groups(index, config)
        by_group = {name: _group_scores(index, samples, is_paired=name != ORIGINAL) for name, samples in groups.items()}
        if config.robust_only:  # all else about a post's worst verdict depends on the ones that were skipped
            by_group[ALL].figures = _only(by_group[ALL].figures, _COUNTED)
            return by_group
        for condition in config.conditions_of(TASK):
            _add_search_figures(by_group[condition.name], index, groups[condition.name], condition.queries)
        for name, samples in groups.items():
            _add_retrieval_figures(by_group[name], index, [] if name == ALL else samples)
            _add_defence_figures(by_group[name], index, samples)
        if ALL in groups:
            _add_losses(by_group, index, groups, config)
        return by_group

    @staticmethod
    def measures(index: SampleIndex, config: PlanConfig) -> list[Measure]:
        """List the accuracy under each attack, and at each of its doses, but not in each direction."""
        if TASK not in config.tasks:
            return []
        conditions, measures = config.conditions_of(TASK), []
        for name, samples in _groups(index, config).items():
            under = [
                info
                for info in conditions
                if (info.standard if name == ALL else f"{info.name}/".startswith(f"{name}/"))
            ]
            if "/" not in name or re.fullmatch(r"\w+/dose_\d+", name):
                dose_of = name.partition("/")[0] if "/" in name else None
                title = ROBUST_ACCURACY if name == ALL else name.replace("/dose_", ", dose ")
                measures.append(Measure(title, [worst_of_each(samples)], name == ALL, under, dose_of))
        return measures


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


def _rows_of(dataset: Dataset, twins: Mapping[str, str]) -> set[str]:
    """List the twins and their variants, from which conditions take their parts."""
    originals = {*twins, *twins.values()}
    return {row_id for row_id in dataset.articles if seed_of(row_id) in originals}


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
    times_lost = Counter(row_id for ids in lost.values() for row_id in ids)
    is_complete = all(sample.status != "failed" for sample in groups[ALL])
    gone: set[str] = set()
    for name, ids in lost.items():
        gone |= ids
        index.add_share(by_group[name], "remaining", posts, (post.id not in gone for post in posts))
        if is_complete:  # a missing answer can move it either way
            only_here = (post.id in ids and times_lost[post.id] == 1 for post in posts)
            index.add_share(by_group[name], "lost_only_here", posts, only_here)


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
