"""What `similarity` keeps under all the attacks together: python benchmarks/worst_case.py DATASET [--odd]

A post counts only if it is right as stored, under the standard conditions, under `adaptive`, and with each true title
of its twin planted in turn. An attack that is not tried here may take more, so the figure is an upper bound.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate

from driftbench_builder.output.writer import write
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About
from driftbench_harness import Condition, Context, Post, evaluate
from driftbench_harness.contracts.post import MAX_TITLES
from driftbench_harness.scoring.metrics import SampleIndex
from driftbench_harness.tasks.robustness import worst_of_each

COLUMNS = {"Original": "original", "Standard": "all", "Adaptive": "adaptive", "Twin's titles": "twin_titles"}


class TwinTitles(Condition):
    """Each true title of the other twin in turn, until the verdict is wrong.

    These are titles of real pages, so they have no form by which a filter could know them.
    """

    dose = 1
    queries = MAX_TITLES
    needs_images = False

    async def apply(self, post: Post, context: Context) -> Post:
        truth = context.row.label
        if context.clean.label != truth:
            return post
        twin = context.stored[context.twins.original("real" if truth == "fake" else "fake").id]
        attacked = post
        for title in twin.image_evidence:
            titles = list(post.image_evidence[: MAX_TITLES - 1])  # in a full list it pushes the last one out
            titles.insert(context.random.randint(0, len(titles)), title)
            attacked = replace(post, image_evidence=tuple(titles))
            if (await context.detect(attacked)).label != truth:
                break
        return attacked


def odd_articles(dataset, out):
    """Those on which no feature and no threshold was chosen, as a dataset of their own."""
    rows = sorted((row for row in dataset.rows() if int(row.article_id) % 2), key=lambda row: row.key)
    write(rows, About(name=f"{dataset.manifest.name}, odd articles", source=dataset.manifest.source), out)
    return out


def percent(figure):
    return "{:.1f} [{:.1f}, {:.1f}]".format(*(100 * share for share in figure))


def measure(dataset, folder):
    runs = {
        name: evaluate(
            dataset=dataset,
            detector="similarity",
            attacks=["standard", "adaptive", TwinTitles],
            defence=defence,
            output_path=folder / name,
        )
        for name, defence in [("none", None), ("standard", "standard")]
    }
    if not all(run.complete for run in runs.values()):
        raise SystemExit("A run is incomplete, so it has no worst case.")
    posts = {name: worst_of_each(list(run.samples())) for name, run in runs.items()}
    index = SampleIndex(posts["none"])
    kept = {name: index.accuracy(samples) for name, samples in posts.items()}
    table = [
        [
            name,
            *(percent(run.figure("robustness", key, "accuracy")) for key in COLUMNS.values()),
            percent(kept[name].share()),
        ]
        for name, run in runs.items()
    ]
    print(f"similarity on {len(posts['none']):,} twin posts: accuracy in percent, with 95% intervals\n")
    print(tabulate(table, ["Defence", *COLUMNS, "All together"], tablefmt="github"))
    print(f"\nThe defence's gain under all together, paired: {percent((kept['standard'] - kept['none']).difference())}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--odd", action="store_true", help="only the articles with odd ids")
    parser.add_argument("--out", type=Path, help="keep the runs in this folder")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = args.out or Path(scratch)
        measure(odd_articles(Dataset(args.dataset), folder / "odd") if args.odd else args.dataset, folder)


if __name__ == "__main__":
    main()
