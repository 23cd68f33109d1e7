"""Runs against a scripted loopback server."""

import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import data
from driftbench_harness import Run
from harnesses import FIXED, dataset, evaluate, lm_eval
from measure import DRIFTBENCH, HERE, PEERS, counts, measure, server, show

LM_EVAL_ROWS = 800  # it holds about 9 MB a row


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


def robustness():
    folder, posts, table = dataset(2000), Path("attacked").resolve(), []
    measure(DRIFTBENCH, "export", "--dataset", folder, "--tasks", "robustness", "--out", posts)
    with server(0.2) as url:
        ours = evaluate(folder, url, "--attacks", FIXED)
        for name, command in {
            "bare openai SDK loop": (PEERS / "python", HERE / "peer_sdk.py", posts, url),
            "driftbench eval": ours,
            "the same under a cap": (*ours, "--price", "input=1,output=4", "--max-cost", 100),
        }.items():
            before = counts(url).get("answered", 0)
            seconds, peak = measure(*command, repeats=3)
            relative = seconds / table[0][2] if table else 1.0
            table.append([name, (counts(url)["answered"] - before) // 3, seconds, relative, round(peak)])
    show("Robustness at 200 ms", ["Client", "Calls", "Seconds", "Relative", "Peak MB"], table)


def photos():
    folder, table = data.dataset(Path("photos").resolve(), 512, (4000, 3000), 4_000_000), []
    with server(2) as url:
        for tasks in ("detection,contamination", "robustness"):
            before = counts(url).get("answered", 0)
            seconds, peak = measure(*evaluate(folder, url, "--tasks", tasks, "--concurrency", 256))
            table.append([tasks, counts(url)["answered"] - before, seconds, round(peak)])
    show("12-megapixel photos of 4 MB, concurrency 256, 2 s", ["Tasks", "Calls", "Seconds", "Peak MB"], table)


def study():
    table = []
    with ExitStack() as stack:
        urls = [stack.enter_context(server(latency)) for latency in (0.1, 0.2, 0.4)]
        for rows in (400, 2000):
            models = ", ".join(f'{{ model = "m{n}", base_url = "{url}" }}' for n, url in enumerate(urls))
            Path("study.toml").write_text(f"models = [{models}]")
            alone = measure(DRIFTBENCH, "eval", "--model", "m", "--base-url", urls[-1], "--dataset", dataset(rows))
            all_three = measure(DRIFTBENCH, "study", "study.toml", "--dataset", dataset(rows))
            table.append([rows, alone.seconds, all_three.seconds, all_three.seconds / alone.seconds])
    show(
        "A study on services of 0.1, 0.2 and 0.4 s", ["Rows", "The slowest alone, s", "The study, s", "Relative"], table
    )


def faults():
    """The cap ends the run. A clean run of as many articles must then give the same samples."""
    folder, cap, call_dollars = dataset(16_000), 30, (900 * 1 + 60 * 4) / 1e6
    task = ["--tasks", "robustness", "--price", "input=1,output=4"]
    with server(0, faults=True) as url:
        options = ["--output_path", "faulty", "--cache-dir", "cache-faulty", "--model_args", "timeout=2"]
        command = evaluate(folder, url, *task, *options, "--max-cost", cap)
        start = time.perf_counter()
        for answered in (4000, 9000, 14_000):
            process = subprocess.Popen(map(str, command))
            while counts(url).get("answered", 0) < answered:
                assert process.poll() is None
                time.sleep(0.2)
            process.kill()
            process.wait()
        measure(*command)
        seconds, served, faulty = time.perf_counter() - start, counts(url), Run.load("faulty")
    with server(0) as url:
        measure(*evaluate(folder, url, *task, "--limit", faulty.settings.articles, "--output_path", "clean"))
    clean = Run.load("clean")
    samples = [sorted(Path(name, "samples.jsonl").read_bytes().splitlines()) for name in ("clean", "faulty")]
    same = (clean.results, clean.intervals, samples[0]) == (faulty.results, faulty.intervals, samples[1])
    billed = call_dollars * sum(served[name] for name in ("answered", "dropped", "malformed", "hung"))
    table = [*served.items(), ("used", faulty.usage["model"]["calls"]), ("articles", faulty.settings.articles)]
    table += [("dollars, if lost replies are billed", round(billed)), ("cap", cap), ("seconds", round(seconds))]
    show(f"Robustness through faults and three kills. The same as a clean run: {same}", ["", ""], table)
    assert same
    assert billed <= cap
