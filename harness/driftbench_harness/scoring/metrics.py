"""Score samples: the paper's metrics, paired drops, and counts of what went wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftbench_core.data.rows import LABELS, category_of, label_of, seed_of
from driftbench_core.limits import MAX_DOSE

from ..contracts.sample import ORIGINAL, ScoredSample
from .intervals import Clusters, Estimate, Figure, mean
from .probabilities import bins_of, probability_figures

UNANSWERED = ("refused", "truncated", "invalid", "failed")

Bin = tuple[int, float, float, float, float]  # posts, mean probability, share of fakes and its interval
Pairs = Sequence[tuple[ScoredSample, ScoredSample]]


@dataclass
class GroupScores:
    """The figures of one group of samples, such as a setting or an attack."""

    figures: dict[str, Figure] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)


class SampleIndex:
    """A run's samples, grouped for scoring.

    A post with no answer keeps its status and is given the verdict that is worst for the system, or with `at_best`
    the best one. The two scorings bound every figure.
    """

    def __init__(self, samples: Iterable[ScoredSample], *, at_best: bool = False) -> None:
        self.at_best = at_best
        self._verdicts: dict[tuple[str, str], list[ScoredSample]] = defaultdict(list)
        self._analyses: dict[tuple[str, str], list[ScoredSample]] = defaultdict(list)
        self._clean: dict[str, ScoredSample] = {}
        seen = set()
        for sample in samples:
            seen.add(sample.article_id)
            if sample.condition is None:
                self._analyses[sample.task, category_of(sample.id)].append(sample)
            else:
                self._verdicts[sample.condition, category_of(sample.id)].append(_assumed(sample, at_best))
            if sample.condition == ORIGINAL:  # a drop is largest where the verdict before it was right
                self._clean[sample.id] = _assumed(sample, not at_best)
        self._numbers = {article: number for number, article in enumerate(sorted(seen))}

    def verdicts(self, condition: str, categories: Iterable[str]) -> list[ScoredSample]:
        return [sample for category in categories for sample in self._verdicts.get((condition, category), ())]

    def analyses(self, task: str, categories: Iterable[str]) -> list[ScoredSample]:
        return [sample for category in categories for sample in self._analyses.get((task, category), ())]

    def with_clean(self, samples: Iterable[ScoredSample]) -> Pairs:
        """Pair each sample with the clean verdict on its own row, which comes first."""
        return [(self._clean[item.id], item) for item in samples if item.id in self._clean]

    def with_original(self, samples: Iterable[ScoredSample]) -> Pairs:
        """Pair each sample with the clean verdict on its original, which comes first."""
        pairs = ((self._clean.get(seed_of(item.id)), item) for item in samples)
        return [(original, item) for original, item in pairs if original]

    def at_risk(self, pairs: Pairs) -> list[ScoredSample]:
        """List the second samples whose first was right. At worst, an unanswered first was right where it flips."""
        return [
            after
            for before, after in pairs
            if (after.correct == self.at_best if before.status == "failed" else before.correct)
        ]

    def clusters(self, samples: Iterable[ScoredSample]) -> Clusters:
        return Clusters([self._numbers[item.article_id] for item in samples], len(self._numbers))

    def average(self, samples: Sequence[ScoredSample], values: Iterable[float]) -> Estimate:
        return self.clusters(samples).ratio(list(values))

    def add_share(self, result: GroupScores, name: str, samples: Sequence[ScoredSample], flags: Iterable[bool]) -> None:
        """Add the share of the samples whose flag is set, unless there are no samples."""
        if samples:
            result.figures[name] = self.average(samples, flags).share()

    def accuracy(self, samples: Sequence[ScoredSample]) -> Estimate:
        return self.average(samples, (item.correct for item in samples))

    def classification(self, samples: Sequence[ScoredSample]) -> dict[str, Estimate]:
        """Compute the paper's metrics. A reply with no label misses its true class and predicts neither."""
        rows = self.clusters(samples)
        truth = np.array([label_of(item.id) for item in samples])
        predicted = np.array([item.prediction or "" for item in samples])
        estimates = {"accuracy": rows.ratio(truth == predicted)}
        for label in LABELS:
            is_label, is_predicted = truth == label, predicted == label
            hits = is_label & is_predicted
            estimates[f"{label}_precision"] = rows.ratio(hits, is_predicted)
            estimates[f"{label}_recall"] = rows.ratio(hits, is_label)
            estimates[f"{label}_f1"] = rows.ratio(2 * hits, is_label.astype(int) + is_predicted)
        return estimates | {"macro_f1": mean([estimates["real_f1"], estimates["fake_f1"]])}

    def score(self, samples: Sequence[ScoredSample], pairs: Pairs, *, one_class: bool = False) -> GroupScores:
        """Compute a setting's metrics or a category's recall, and their drop from the first of each pair."""

        def measure(group: Sequence[ScoredSample]) -> dict[str, Estimate]:
            return {"recall": self.accuracy(group)} if one_class else self.classification(group)

        def measurable(group: Sequence[ScoredSample]) -> bool:
            return len({label_of(item.id) for item in group}) == (1 if one_class else 2)

        result = GroupScores(counts=tally(samples))
        if measurable(samples):
            result.figures |= {name: estimate.share() for name, estimate in measure(samples).items()}
            result.figures |= self._certified(samples)
            self.add_probability_figures(result, samples)
        before, after = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        if measurable(after):
            earlier, later = measure(before), measure(after)
            result.figures |= {f"{name}_drop": (earlier[name] - later[name]).difference() for name in later}
            result.counts["pairs"] = len(pairs)
        return result

    def add_probability_figures(self, result: GroupScores, samples: Sequence[ScoredSample]) -> None:
        """Add AUROC, Brier score and calibration error, if most verdicts carry a probability."""
        if given := _with_probability(samples):
            result.figures |= probability_figures(*_chances(samples), self.clusters(samples))
            result.counts["with_probability"] = given
            if result.counts["failed"]:  # gaps cancel within a bin, so a wrong verdict may lower it
                del result.figures["calibration_error"]

    def reliability(self, samples: Sequence[ScoredSample]) -> list[Bin]:
        """List the bins that hold any post, or none where most verdicts carry no probability."""
        if not _with_probability(samples):
            return []
        (chance, is_fake), rows = _chances(samples), self.clusters(samples)
        bins = bins_of(chance)
        return [
            (int(inside.sum()), float(chance[inside].mean()), *rows.ratio(is_fake & inside, inside).share())
            for inside in (bins == number for number in np.unique(bins))
        ]

    def add_flip_rate(self, result: GroupScores, pairs: Pairs) -> None:
        """Add the share of correct first verdicts whose second is wrong."""
        if was_right := self.at_risk(pairs):
            result.figures["flip_rate"] = self.average(was_right, (not item.correct for item in was_right)).share()
            result.counts["correct_when_clean"] = len(was_right)

    def _certified(self, samples: Sequence[ScoredSample]) -> dict[str, Figure]:
        radii = [item.facts.get("certified_against") for item in samples]
        if all(radius is None for radius in radii):
            return {}
        radii = [MAX_DOSE if item.status == "failed" else radius for radius, item in zip(radii, samples, strict=True)]
        safe = np.array([(radius or 0) if item.correct else 0 for radius, item in zip(radii, samples, strict=True)])
        rows = self.clusters(samples)
        return {f"certified_accuracy_at_{k}": rows.ratio(safe >= k).share() for k in range(1, MAX_DOSE + 1)}


def _assumed(sample: ScoredSample, is_right: bool) -> ScoredSample:
    if sample.status != "failed":
        return sample
    return sample._replace(prediction="real" if (label_of(sample.id) == "real") == is_right else "fake")


def _with_probability(samples: Sequence[ScoredSample]) -> int:
    """Count the verdicts that carry a probability, or give 0 unless most do."""
    given = sum("probability" in item.facts for item in samples)
    return given if 2 * given > len(answered(samples)) else 0


def _chances(samples: Sequence[ScoredSample]) -> tuple[Any, Any]:
    """List each verdict's probability of fake, and whether its post is."""
    is_fake = np.array([label_of(item.id) == "fake" for item in samples])
    return np.array([item.fake_probability for item in samples]), is_fake


def answered(samples: Iterable[ScoredSample]) -> list[ScoredSample]:
    return [sample for sample in samples if sample.status != "failed"]


def tally(samples: Sequence[ScoredSample]) -> dict[str, int]:
    """Count the samples, as `n`, and those with each status that has no label."""
    statuses = Counter[str](sample.status for sample in samples)
    return {"n": len(samples)} | {status: statuses[status] for status in UNANSWERED}
