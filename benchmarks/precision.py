"""Simulate `--precision 2` on 2,000 articles: python benchmarks/precision.py [RUN_DIR ...]

The articles of a run that is named are drawn with replacement, so that its own figure is the true one.
"""

import sys

import numpy as np
from scipy.stats import norm

from driftbench_harness import Run
from driftbench_harness.run.precision import StoppingRule
from driftbench_harness.scoring.intervals import Clusters
from driftbench_harness.scoring.metrics import SampleIndex
from driftbench_harness.tasks.scores import measures
from measure import show

ARTICLES, POINTS, DRAWS = 2000, 2, 10_000
random = np.random.default_rng(0)


def stopped(shares):
    """The number of articles at which the rule stops, and the interval there."""
    rule = StoppingRule(POINTS)
    while True:
        articles = min(rule.next_look, ARTICLES)
        value, low, high = Clusters(np.arange(articles), articles).ratio(shares[:articles]).share()
        if articles == ARTICLES or rule.is_met(articles, max(value - low, high - value)):
            return articles, low, high


def simulated(draw, truth):
    articles, low, high = np.transpose([stopped(draw()) for _ in range(DRAWS)])
    return [
        round(100 * truth),
        100 * np.mean((low <= truth) & (truth <= high)),
        round(articles.mean()),
        ARTICLES / articles.mean(),
    ]


def correlated(accuracy, correlation, posts):
    """Each side of an article, real and fake, has `posts` verdicts that share a difficulty."""
    difficulty = random.normal(size=(ARTICLES, 2))
    chance = norm.cdf((norm.ppf(accuracy) - correlation**0.5 * difficulty) / (1 - correlation) ** 0.5)
    return random.binomial(posts, chance).mean(axis=1) / posts


table = []
for accuracy in (0.5, 0.65, 0.8, 0.95, 0.99):
    for name, correlation, posts in [("drift", 0.3, 4), ("drift", 0.7, 4), ("robust", 0, 1)]:
        cells = simulated(lambda: correlated(accuracy, correlation, posts), accuracy)  # noqa: B023
        table.append([f"{name}, correlation {correlation}" if correlation else name, *cells])
for run in map(Run.load, sys.argv[1:]):
    index = SampleIndex(run.samples())
    headline = measures(index, run.settings)[0]
    posts = [post for part in headline.parts for post in part]
    counts, right = (index.clusters(posts).sums(values) for values in (None, [post.correct for post in posts]))
    shares = right[counts > 0] / counts[counts > 0]
    cells = simulated(lambda: random.choice(shares, ARTICLES), shares.mean())  # noqa: B023
    table.append([f"{headline.name} of {run.system}", *cells])
show(f"--precision {POINTS}, {DRAWS:,} draws", ["Headline", "True, %", "Covered, %", "Articles", "Times fewer"], table)
