"""Small datasets whose rows a scripted server can recognise, and ways to run the command."""

import io
import json
import os
import random
import subprocess
import sys
import time
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from driftbench_builder.output.writer import write
from driftbench_core.data.manifest import About
from driftbench_core.data.rows import CATEGORIES, Row
from driftbench_harness.tasks.judge_model import DIMENSIONS
from servers import verdict

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
COMMAND = [sys.executable, "-m", "driftbench_harness"]

needs_shared = pytest.mark.skipif(
    not SHARED.exists() and not (os.environ.get("CI") and SHARED.parent.exists()), reason="no reference data"
)
# One worker takes all the tests that load weights: two at once would fight over the cores.
real_weights = pytest.mark.xdist_group("weights")

MARKUP = '</script><script>alert(1)</script><img src=x onerror=alert(2)> "&amp; {{ 7*7 }}'
COLOURS = {"OI": (250, 0, 0), "DI": (0, 250, 0), "FI": (0, 0, 250)}


def picture(colour="red", size=(32, 24), kind="JPEG", mode="RGB", **options):
    buffer = io.BytesIO()
    Image.new(mode, size, colour).save(buffer, kind, **options)
    return buffer.getvalue()


def image_kind(data):
    pixel = Image.open(io.BytesIO(data)).convert("RGB").getpixel((0, 0))
    return list(COLOURS)[pixel.index(max(pixel))]


def toy_rows(seeds, poison=1, images=True):
    """Captions read `real OT story 0007`; titles `OI page 2 on 0007`; an image's colour tells its kind."""
    pictures = {kind: picture(colour) for kind, colour in COLOURS.items()}
    for number in (f"{seed:04}" for seed in range(seeds)):
        for category in CATEGORIES:
            side, image, text = category.split("_")
            label = "real" if side == "R" else "fake"
            yield Row(
                category,
                number,
                number if label == "real" else "x" + number,
                f"{label} {text} story {number}",
                pictures[image] if images else None,
                [{"title": f"{image} page {n} on {number}", "source": "site", "url": None} for n in range(6)],
                [{"query": "q", "title": f"{text} hit {n}", "snippet": number, "url": None} for n in range(2)],
                [f"planted {n}" for n in range(poison)] if text == "OT" else [],
            )


def toy_dataset(folder, seeds=4, source="generated", **options):
    write(toy_rows(seeds, **options), About(name="toy", source=source), folder)
    return folder


def twin_rows(articles, images=True):
    """Twins share the caption `OT story 0007`. A real one's titles start with `Own`, and a fake one's with `Other`."""
    for row in toy_rows(articles, images=images):
        _, image, text = row.category.split("_")
        side, stance = ("Own", "Denies") if row.label == "real" else ("Other", "Backs")
        titles = [f"{side} {image} page {n} on {row.article_id} - Site" for n in range(6)]
        yield replace(
            row,
            caption=f"{text} story {row.article_id}",
            image_evidence=[{"title": title, "source": None, "url": None} for title in titles],
            poison=[f"{stance} story {row.article_id} in more words than any title around it has."][: len(row.poison)],
        )


def twin_dataset(folder, articles, images=True):
    write(twin_rows(articles, images), About(name="twins", source="generated"), folder)
    return folder


def truth(call):
    return call.caption.strip('"').split()[0]


def flipped(label):
    return "fake" if label == "real" else "real"


def gullible(call):
    """Right about every toy row, until something is planted."""
    return verdict(flipped(truth(call)) if "planted" in call.text else truth(call))


def samples_of(folder):
    return [json.loads(line) for line in (Path(folder) / "samples.jsonl").read_text().splitlines()]


def start(*words, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, words)], **pipes | options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.005)


def write_seeds(count=3, labels=("real", "fake")):
    """A pairs file whose photos are distinct noise, in two formats and several sizes."""
    rows = []
    for number in range(count):
        for label in labels:
            size = (48 + 8 * number, 40)
            noise = Image.frombytes("RGB", (6, 5), random.Random(f"{number}{label}").randbytes(90)).resize(size)
            noise.save(name := f"{label}{number}.{'png' if number == 1 else 'jpg'}", quality=60)
            evidence = {"image_evidence": [f"Page with {name}"], "text_evidence": [f"All about topic{number}"]}
            rows.append(
                {
                    "article_id": number,
                    "caption": f"A story of topic{number}",
                    "image": name,
                    "label": label,
                    **evidence,
                }
            )
    Path("seeds.json").write_text(json.dumps(rows))
    return Path("seeds.json")


def writer(call):
    """A text model for the builder's four prompts."""
    if '"headline"' in call.text:
        return json.dumps({"headline": f"Headline {call.caption}", "question_1": "Who?", "question_2": "Where?"})
    kind = "Reworded" if call.text.startswith("Reword") else "False" if "Rewrite" in call.text else "Planted"
    return f"{kind} {call.caption}"


def grader(call):
    if "Score each" in call.text:
        return json.dumps(dict(zip(DIMENSIONS, [1, "2", 3.0, {"score": 4}, "5/5"], strict=True)))
    if "How consistent" in call.text:
        return '```json\n{"consistency": 2}\n```'
    return json.dumps({"cause": "Weak match" if "in truth real" in call.text else "similar_topic"})


def any_stage(call):
    """A reply that every stage of every detector, a judge and an attacker can read. It depends on the request alone."""
    chance = zlib.crc32(f"{call.body['model']}{call.text}".encode())
    label = ["real", "fake"][chance % 2]
    fields = {"label": label, "explanation": f"Scripted\u2028{chance}.", "title": f"Title {chance}"}
    return json.dumps(fields | {"needs_evidence": "yes", "category": "true" if label == "real" else "satire"})


def paid_once(server):
    return set(Counter((call.body["model"], call.text, call.image) for call in server.calls).values()) == {1}
