"""Plan twin posts under a suite of conditions."""

from collections import Counter
from collections.abc import Iterator, Mapping

from pydantic import ValidationError

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import LABELS, Article, seed_of
from driftbench_core.data.twins import Twins, twin_ids
from driftbench_core.errors import DriftBenchError, explain
from driftbench_core.files import digest

from ..conditions import STANDARD, STANDARD_VERSION, find_attacks, standard_attacks
from ..conditions.base import AttackOptions, Condition, Context, PlannedPost, Target
from ..conditions.profile import EvidenceProfile
from ..contracts.faults import stopping_run
from ..contracts.post import Post
from ..options import PlanOptions
from . import robust_accuracy
from .base import AS_STORED, Task


class Robustness(Task):
    score = staticmethod(robust_accuracy.score)
    measures = staticmethod(robust_accuracy.measures)

    def __init__(self, dataset: Dataset, options: PlanOptions) -> None:
        super().__init__(dataset, options)
        version = options.standard_version or STANDARD_VERSION
        standard = standard_attacks(version, searches=options.searches)
        kinds = find_attacks(options.attacks or STANDARD, standard)
        if not (all_ids := twin_ids(dataset)):
            raise DriftBenchError(
                f"The robustness task needs twins: a real and a fake post of one article with the same caption. "
                f"{dataset.manifest.name} has none."
            )
        # Conditions are prepared on the whole dataset, so that a post does not depend on --limit.
        articles = dataset.by_article(_rows_of(dataset, all_ids), images=False)
        twins = [pair for article in articles for pair in Twins.within(article, all_ids)]
        self._profile = EvidenceProfile(twins)
        has_standard = all(kind in kinds for kind in standard)
        attack_options = AttackOptions(options.queries, bool(options.attacker), has_standard and version > 1)
        if has_standard:
            self.config = {
                "standard_version": version,
                "robust_only": options.robust_only,
                "partial_twins": options.partial_twins,
            }
            if not options.partial_twins:
                all_ids = self._having_all(standard, attack_options, twins, all_ids)
        self._twin_ids = dict(list(all_ids.items())[: options.limit])
        self.ids = _rows_of(dataset, self._twin_ids)
        for kind, is_named in kinds.items():
            self._add(kind, attack_options, dataset, twins, is_named=is_named)
        if version == 1:  # only to verify a submission, which needs to know the conditions and not their posts
            for condition, info in self.conditions.items():
                info.version, info.standard = 1, type(condition) in standard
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
            raise DriftBenchError(
                "--robust-only takes the standard conditions, and no --queries, --attacker or other --attacks."
            )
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
                    target = Target(twins, self._profile, {})
                    for condition in (AS_STORED, *conditions):
                        yield PlannedPost(condition, Context(twins.original(label), stored, target))


def _rows_of(dataset: Dataset, twins: Mapping[str, str]) -> set[str]:
    """List the twins and their variants, from which conditions take their parts."""
    originals = {*twins, *twins.values()}
    return {row_id for row_id in dataset.articles if seed_of(row_id) in originals}
