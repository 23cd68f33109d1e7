"""Every other command, on a small and a large input."""

import json
import os
import sys
import tempfile
from pathlib import Path

import data
from driftbench_core.data.dataset import Dataset
from harnesses import dataset, evaluate
from measure import DRIFTBENCH, measure, server, show

STAND_INS = ["--image-model", "stand-in", "--retriever", "local", "--embedder", "pixels", "--no-fidelity-check"]


def text_model(url):
    return ["--text-model", "m", "--base-url", url.replace("/v1", "/text/v1"), "--concurrency", 64]


def generate():
    table = []
    with server(0) as url:
        for seeds in (500, 5000):
            file = data.seeds(Path(f"seeds{seeds}"), seeds)
            words = ["build", "generate", "--seeds", file, *text_model(url), *STAND_INS, "--out", f"made{seeds}"]
            seconds, peak = measure(DRIFTBENCH, *words)
            table.append([seeds, seconds, seconds / table[0][1] if table else 1.0, round(peak)])
    show("build generate with local retrieval", ["Seeds", "Seconds", "Relative", "Peak MB"], table)


def commands():
    table = {}
    for rows in (64, 16_000):
        os.chdir(Path(tempfile.mkdtemp(dir=".")))
        folder = dataset(rows)
        pairs = [row for row in Dataset(folder).rows() if row.parent_id is None]
        for row in pairs:
            Path(f"{row.image_id}.jpg").write_bytes(row.image)
        listed = [
            {
                "caption": row.caption,
                "label": row.label,
                "article_id": row.article_id,
                "image": f"{row.image_id}.jpg",
                "image_evidence": row.image_evidence,
            }
            for row in pairs
        ]
        Path("pairs.json").write_text(json.dumps(listed))
        on = ["--dataset", folder]
        with server(0) as url:
            model = text_model(url)
            price = ["--price", "input=1,output=4"]
            Path("study.toml").write_text(f'models = ["m", "n"]\nbase_url = "{url}"\nconcurrency = 64')
            steps = {
                "build pairs (a quarter of the rows)": ["build", "pairs", "pairs.json"],
                "build poison": ["build", "poison", *on, *model, "--count", 2, "--out", "poisoned"],
                "build generate (stand-in images)": [
                    "build",
                    "generate",
                    "--seeds",
                    "pairs.json",
                    *model,
                    *STAND_INS,
                    "--out",
                    "made",
                ],
                "eval --dry-run": evaluate(folder, url, "--dry-run")[1:],
                "eval": evaluate(folder, url, "--output_path", "run")[1:],
                "eval, robustness, --dry-run": evaluate(folder, url, "--tasks", "robustness", *price, "--dry-run")[1:],
                "eval, robustness": evaluate(folder, url, "--tasks", "robustness", "--output_path", "attacked")[1:],
                "eval --robust-only": evaluate(folder, url, "--robust-only")[1:],
                "eval --max-cost": evaluate(folder, url, *price, "--max-cost", 1000)[1:],
                "eval --precision 2": evaluate(folder, url, "--precision", 2)[1:],
                "study (two models)": ["study", "study.toml", *on],
                "export": ["export", *on],
                "score": ["score", "run/samples.jsonl", *on, "--output_path", "scored"],
                "submit": ["submit", "run", "--out", "submissions/s.json"],
                "verify": ["verify", "submissions/s.json", *on],
                "leaderboard": ["leaderboard", *on],
                "compare": ["compare", "run", "scored"],
                "report": ["report", "run"],
                "report, robustness": ["report", "attacked"],
                "submit, robustness": ["submit", "attacked", "--out", "r.json"],
                "verify, robustness": ["verify", "r.json", *on],
                "build split": ["build", "split", *on, "--out", "parts"],
                "build filtered": ["build", "filtered", *on, "--no-embeddings", "--out", "filtered"],
                "audit": ["audit", *on, "--no-embeddings"],
                "review": ["review", *on],
            }
            for name, words in steps.items():
                codes = (0, 1) if name == "build filtered" else (0,)  # no filter removes this data's shortcut
                table.setdefault(name, []).append(measure(DRIFTBENCH, *words, codes=codes))
            call = (
                f"import driftbench_harness as d; d.evaluate('m', base_url='{url}', dataset='{folder}', concurrency=64)"
            )
            table.setdefault("evaluate() in Python", []).append(measure(sys.executable, "-c", call))
            call = "import driftbench_harness as d; d.Run.load('attacked').to_pandas()"
            table.setdefault("to_pandas(), robustness", []).append(measure(sys.executable, "-c", call))
        size = Path("run/report.html").stat().st_size / 1e6
        os.chdir("..")
    title = f"Other commands, in seconds. The larger report is {size:.1f} MB"
    show(
        title,
        ["Command", "64 rows", "16,000 rows", "Peak MB"],
        [[name, few.seconds, many.seconds, round(many.megabytes)] for name, (few, many) in table.items()],
    )
