"""`make bench`: python benchmarks/speed.py [api] [scale] [local] [faults] [commands]"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from huggingface_hub import snapshot_download

import data
from driftbench_core.data.dataset import Dataset
from driftbench_harness import Run
from measure import DRIFTBENCH, HERE, PEERS, counts, measure, server, show

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
LM_EVAL_ROWS = 800  # it holds about 9 MB a row


@cache
def dataset(rows, small=False):
    return data.dataset(Path(f"d{rows}-{small}").resolve(), rows, (48, 36) if small else (800, 600))


def evaluate(folder, url, *more):
    return DRIFTBENCH, "eval", "--model", "m", "--base-url", url, "--concurrency", 64, "--dataset", folder, *more


def lm_eval(tasks, folder, *more, **metadata):
    """Its detection task, on the posts of any of our tasks."""
    shipped = Path(subprocess.check_output([DRIFTBENCH, "lm-eval-path"], text=True).strip(), "detection.yaml")
    task = Path(tempfile.mkdtemp(dir="."), "posts.yaml")
    task.write_text(json.dumps({"include": str(shipped), "task": "posts", "dataset_kwargs": {"task": tasks}}))
    options = ["--apply_chat_template", "--metadata", json.dumps({"dataset": str(folder), **metadata})]
    return PEERS / "lm_eval", "--include_path", task.parent, "--tasks", "posts", *options, *more


def api():
    folder, posts, table = dataset(2000), Path("posts").resolve(), []
    measure(DRIFTBENCH, "export", "--dataset", folder, "--tasks", "detection", "--out", posts)
    for latency in (0.2, 0):
        with server(latency) as url:
            model = [
                "--model",
                "local-chat-completions",
                "--model_args",
                f"model=m,base_url={url}/chat/completions,num_concurrent=64",
            ]
            clients = [
                ("driftbench eval", 2000, 3, evaluate(folder, url, "--tasks", "detection")),
                ("bare openai SDK loop", 2000, 3, (PEERS / "python", HERE / "peer_sdk.py", posts, url)),
                ("inspect-ai", 2000, 3, (PEERS / "python", HERE / "peer_inspect.py", posts, url)),
                ("lm-eval", LM_EVAL_ROWS, 1, lm_eval("detection", folder, *model, limit=LM_EVAL_ROWS // 8)),
            ]
            speeds = []
            for name, rows, repeats, command in clients[: 4 if latency else 3]:
                before = counts(url).get("answered", 0)
                cost = measure(*command, repeats=repeats)
                assert counts(url)["answered"] - before == rows * repeats, name
                speeds.append(rows / cost.seconds)
                table.append(
                    [
                        round(1000 * latency),
                        name,
                        rows,
                        cost.seconds,
                        speeds[-1],
                        speeds[0] / speeds[-1],
                        round(cost.megabytes),
                    ]
                )
    show("API model", ["Latency, ms", "Client", "Rows", "Seconds", "Rows/s", "Our speed-up", "Peak MB"], table)
    helps = [
        [f"{program.name} --help", measure(program, "--help", repeats=9).seconds]
        for program in (DRIFTBENCH, PEERS / "lm_eval")
    ]
    show("Start-up", ["Command", "Seconds"], helps)


def scale():
    table = []
    with server(0) as url:
        for rows, small in [(16_000, False), (16_000, True), (160_000, True)]:
            command = evaluate(dataset(rows, small), url, "--cache-dir", f"cache{rows}{small}")
            fresh, again = measure(*command), measure(*command)
            table.append([rows, "1 KB" if small else "90 KB", fresh.seconds, round(fresh.megabytes), again.seconds])
    show(
        "Detection and contamination at 0 ms",
        ["Rows", "Images", "Seconds", "Peak MB", "Rescored from the cache, s"],
        table,
    )


def smolvlm():
    """lm-eval has no switch for image splitting, so both harnesses run a copy of the model that has it off."""
    files = snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    model = shutil.copytree(files, Path("smolvlm").resolve(), dirs_exist_ok=True)
    config = model / "preprocessor_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"do_image_splitting": False}))
    return model


def local():
    """Ours runs with no flags. lm-eval is set to match it, and gets the same plan, so both make the same calls."""
    model, table = smolvlm(), []
    theirs = ["--model", "hf-multimodal", "--model_args", f"pretrained={model},dtype=bfloat16", "--device", "cpu"]
    theirs += ["--gen_kwargs", "max_gen_toks=128", "--batch_size", 8]  # its fastest here
    for number, (tasks, rows) in enumerate([("detection,contamination", 128), ("robustness", 64)]):
        folder = dataset(rows)
        ours = [DRIFTBENCH, "eval", "--model", f"hf:{model}", "--dataset", folder, "--tasks", tasks]
        commands = {
            "driftbench eval": [*ours, "--output_path", full := f"full{number}"],
            "the same, labels only": [
                *ours,
                "--model_args",
                "max_tokens=0",
                "--output_path",
                brief := f"brief{number}",
            ],
            "lm-eval": lm_eval(tasks, folder, *theirs),
        }
        costs = {name: measure(*command) for name, command in commands.items()}
        runs = [Run.load(full), Run.load(brief)]
        assert [one.prediction for one in runs[0].outcomes()] == [one.prediction for one in runs[1].outcomes()]
        calls, first = runs[0].usage["model"]["calls"], costs["driftbench eval"].seconds
        assert calls == runs[0].totals["n"]
        table += [[tasks, calls, name, s, s / first, round(peak)] for name, (s, peak) in costs.items()]
    show("SmolVLM-256M", ["Tasks", "Calls", "Harness", "Seconds", "Relative", "Peak MB"], table)


def faults():
    folder = dataset(16_000)
    with server(0) as url:
        measure(*evaluate(folder, url, "--output_path", "clean"))
    with server(0, faults=True) as url:
        command = evaluate(
            folder, url, "--output_path", "faulty", "--cache-dir", "cache-faulty", "--model_args", "timeout=2"
        )
        start = time.perf_counter()
        for answered in (4000, 9000, 14_000):
            process = subprocess.Popen(map(str, command))
            while counts(url).get("answered", 0) < answered:
                assert process.poll() is None
                time.sleep(0.2)
            process.kill()
            process.wait()
        measure(*command)
        served = counts(url)
    clean, faulty = Run.load("clean"), Run.load("faulty")
    same = (clean.results, clean.intervals) == (faulty.results, faulty.intervals)
    same &= Path("clean/samples.jsonl").read_bytes() == Path("faulty/samples.jsonl").read_bytes()
    table = [*served.items(), ("needed", 20_000), ("seconds", round(time.perf_counter() - start))]
    show(
        f"16,000 rows through faults and three kills. Same results and samples as a clean run: {same}",
        ["Requests", ""],
        table,
    )
    assert same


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
            model = ["--text-model", "m", "--base-url", url.replace("/v1", "/text/v1"), "--concurrency", 64]
            trial = ["--image-model", "stand-in", "--retriever", "local", "--embedder", "pixels", "--no-fidelity-check"]
            steps = {
                "build pairs (a quarter of the rows)": ["build", "pairs", "pairs.json"],
                "build poison": ["build", "poison", *on, *model, "--count", 2, "--out", "poisoned"],
                "build generate (stand-in images)": [
                    "build",
                    "generate",
                    "--seeds",
                    "pairs.json",
                    *model,
                    *trial,
                    "--out",
                    "made",
                ],
                "eval --dry-run": evaluate(folder, url, "--dry-run")[1:],
                "eval": evaluate(folder, url, "--output_path", "run")[1:],
                "export": ["export", *on],
                "score": ["score", "run/samples.jsonl", *on, "--output_path", "scored"],
                "submit": ["submit", "run", "--out", "submissions/s.json"],
                "verify": ["verify", "submissions/s.json", *on],
                "leaderboard": ["leaderboard", *on],
                "compare": ["compare", "run", "scored"],
                "report": ["report", "run"],
                "audit": ["audit", *on, "--no-embeddings"],
                "review": ["review", *on],
            }
            for name, words in steps.items():
                table.setdefault(name, []).append(measure(DRIFTBENCH, *words).seconds)
            call = (
                f"import driftbench_harness as d; d.evaluate('m', base_url='{url}', dataset='{folder}', concurrency=64)"
            )
            table.setdefault("evaluate() in Python", []).append(measure(sys.executable, "-c", call).seconds)
        size = Path("run/report.html").stat().st_size / 1e6
        os.chdir("..")
    title = f"Other commands, in seconds. The larger report is {size:.1f} MB"
    show(title, ["Command", "64 rows", "16,000 rows"], [[name, *seconds] for name, seconds in table.items()])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (api, scale, local, faults, commands)}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in sys.argv[1:] or parts:
            parts[name]()
