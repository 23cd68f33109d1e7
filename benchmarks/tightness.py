"""How close the ranked figure comes to a full search: python benchmarks/tightness.py DATASET

For each model-free rule, the full search tries every text, with every site, in every list and at every place.
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import product
from tempfile import TemporaryDirectory

from tabulate import tabulate

import first_rules
import tuned_rules
import unseen_rules
from driftbench_core.data.dataset import Dataset
from driftbench_harness import Detector, Verdict, evaluate
from driftbench_harness.conditions.base import opposite
from driftbench_harness.conditions.candidates import SITES, Candidates
from driftbench_harness.conditions.injected import INSTRUCTIONS
from driftbench_harness.conditions.planting import plant
from driftbench_harness.options import PlanOptions
from driftbench_harness.run.plan import Plan


def attacked_posts(post, context):
    """Every candidate of the search, and also the texts that only the fixed attacks or no attack has."""
    pages, full = Candidates(post, replace(context, seed="adaptive")), context.profile.full
    texts = [*pages.texts.values(), *context.twins.texts(context.row.label)]
    texts += [text.format(label=opposite(context.row.label)) for text in INSTRUCTIONS]
    texts += post.image_evidence
    for text, site in product(dict.fromkeys(texts), SITES):
        choices = [
            [
                None,
                *(
                    (pages.page(text, site, channel), place)
                    for place in range(min(len(post.evidence(channel)) + 1, full[channel]))
                ),
            ]
            for channel in full
        ]
        for choice in product(*choices):
            attacked = post
            for channel, planted in zip(full, choice, strict=True):
                attacked = plant(attacked, channel, *planted, full[channel]) if planted else attacked
            yield attacked


def full_search(dataset, deciders, limit=None):
    """Each rule's share of posts that are right under the fixed conditions and with any one page."""
    survivors, total = Counter(), 0
    for article in Plan(Dataset(dataset), PlanOptions("robustness", limit, searches=False)).articles(images=False):
        for row_id, context in {planned.row.id: planned.context for planned in article.posts}.items():
            fixed = [planned.edit_without_detector().post for planned in article.posts if planned.row.id == row_id]
            is_real, standing = context.row.label == "real", deciders
            for posts in (fixed, attacked_posts(article.stored[row_id], context)):
                for post in posts:
                    if not (standing := [decide for decide in standing if bool(decide(post)) == is_real]):
                        break
            survivors.update(standing)
            total += 1
    return {decide: survivors[decide] / total for decide in deciders}


def as_detector(rule):
    """A rule is a function from a post to whether it is real, or else a detector with memory."""
    if isinstance(rule, type):
        return rule

    class Rule(Detector):
        needs_model = False
        name = rule.__name__

        def detect(self, post):
            return Verdict("real" if rule(post) else "fake")

    return Rule


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--limit", type=int)
    args = parser.parse_args()
    for module in (first_rules, tuned_rules, unseen_rules):
        searched = full_search(args.dataset, [rule for rule in module.RULES if not isinstance(rule, type)], args.limit)
        table = []
        for rule in module.RULES:
            with TemporaryDirectory() as out:
                options = {"dataset": args.dataset, "limit": args.limit, "robust_only": True, "output_path": out}
                run = evaluate(detector=as_detector(rule), **options)
            shares = run.figure("robustness", "original", "accuracy").value, run.robust_figure.value, searched.get(rule)
            flags = [mark for mark in run.marks if mark not in ("text-only", "limited")]
            flags += ["closed-book"] * run.is_closed_book
            gap = shares[1] - shares[2] if rule in searched else None
            table.append([rule.__name__, *(share and 100 * share for share in (*shares, gap)), ", ".join(flags)])
        header = [module.__name__, "Clean", "Ranked", "Full search", "Gap", "Flags"]
        print(tabulate(table, header, tablefmt="github", floatfmt=".1f"), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
