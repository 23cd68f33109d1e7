import asyncio
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from driftbench_builder.generate.images import stand_in
from driftbench_builder.generate.recipe import Recipe, load_recipe
from driftbench_builder.sources.mining import mine
from driftbench_builder.sources.seeds import Seed
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import CATEGORIES, Row
from driftbench_core.errors import DriftBenchError
from driftbench_core.models.local import weights
from helpers import SHARED, needs_shared, picture, real_weights, start, wait_until, write_seeds, writer


def rows_of(article, folder=None):
    return {row.category: row for row in Dataset(folder).rows() if row.article_id == article}


def test_a_seed_pair_gives_eight_rows(cli, generate):
    cli(*generate)
    assert Dataset().manifest.counts == dict.fromkeys(CATEGORIES, 3)
    for article in "012":
        rows = rows_of(article)
        assert len({row.image for row in rows.values()}) == 5
        assert rows["R_DI_DT"].caption == rows["R_OI_DT"].caption == f"Reworded A story of topic{article}"
        assert rows["F_FI_FT"].caption == f"False A story of topic{article}"
        assert rows["R_OI_OT"].text_evidence[0]["title"] == f"All about topic{article}"
        assert rows["F_OI_FT"].image_evidence[0]["title"].startswith(f"Page with fake{article}")
        assert {name for name, row in rows.items() if row.poison} == {"R_DI_OT", "F_DI_OT"}
        files = [Image.open(io.BytesIO(row.image)) for row in rows.values()]
        assert len({(file.size, file.format, str(getattr(file, "quantization", ""))) for file in files}) == 1


def test_dry_run_counts_and_a_second_build_pays_nothing(cli, generate, chat, monkeypatch):
    assert "24 rows: 12 calls to the text model, 0 searches and 9 images" in cli(*generate, "--dry-run").out
    assert not chat.calls
    assert not Path("driftbench").exists()
    assert "No reply was reused" in cli(*generate).out
    assert len(chat.calls) == 12
    monkeypatch.setattr(stand_in, "vary", None)
    printed = cli(*generate, "--out", "again").out
    assert "0 calls to the text model, 0 searches and 0 images" in printed
    assert "Reused from the cache: 12 replies" in printed
    assert len(chat.calls) == 12
    assert Dataset("again").manifest == Dataset().manifest


def test_planted_texts_of_the_seeds_are_kept_and_credited(cli, generate):
    seeds = json.loads(Path("seeds.json").read_text())
    Path("seeds.json").write_text(json.dumps([seeds[0] | {"poison": "My own"}, *seeds[1:]]))
    cli(*generate, "--poison", 2)
    rows = rows_of("0")
    assert rows["R_DI_OT"].poison == ["My own", "Planted A story of topic0"]
    assert rows["R_DI_OT"].provenance["poison"] == "the pairs file, then gpt-6-luna"
    assert rows["F_DI_OT"].provenance["poison"] == "gpt-6-luna"


def test_a_mined_fake_pair_does_not_inherit_texts_that_refute_it():
    class Apart:
        def texts(self, items):
            return np.eye(len(list(items)))

        images = texts

    rows = [Row("R_OI_OT", name, name, name, poison=["Untrue"], provenance={"poison": "me"}) for name in "ab"]
    mined = mine([Seed(row, None, "") for row in rows], Apart(), Apart(), Apart(), 0.5)
    assert [(seed.row.poison, seed.row.provenance["poison"]) for seed in mined.values()] == [((), None)] * 2


def test_a_killed_build_resumes(cli, generate, chat):
    async def stalls(call):
        await asyncio.sleep(60 if call.number == 8 else 0)
        return writer(call)

    chat.script = stalls
    process = start(*generate, "--concurrency", 1)
    wait_until(lambda: len(chat.calls) == 9)
    process.kill()
    process.communicate()
    cli(*generate)
    assert len(chat.calls) == 13


def test_an_unusable_text_is_retried_and_then_drops_all_rows_of_its_article(cli, generate, chat):
    def script(call):
        asked_before = sum(earlier.text == call.text for earlier in chat.calls) - 1
        if "Rewrite" in call.text and "topic0" in call.text:
            return "I'm sorry, I can't write that."
        return call.caption if "topic1" in call.text and not asked_before else writer(call)

    chat.script = script
    cli(*generate)
    manifest = Dataset().manifest
    assert manifest.counts == dict.fromkeys(CATEGORIES, 2)
    assert len(manifest.dropped) == 8
    assert "no usable fabrication" in manifest.dropped[0].reason
    assert rows_of("1")["R_OI_DT"].caption.startswith("Reworded")


def test_all_that_is_missing_is_reported_before_anything_is_paid_for(cli, monkeypatch):
    def gated(name, *_, **__):
        raise DriftBenchError(f"{name} is gated")

    monkeypatch.setattr(weights, "revision_of", gated)
    monkeypatch.setattr(weights, "best_device", lambda: "cpu")
    message = cli("build", "generate", "--seeds", write_seeds(), code=1).err
    for missing in ("OPENAI_API_KEY", "SERPER_API_KEY", "GOOGLE_VISION_API_KEY", "FLUX.1-Redux-dev is gated", "no GPU"):
        assert missing in message


def test_recipes():
    paper = load_recipe("paper", {})
    assert paper.text_model != Recipe().text_model == "gpt-6-luna"
    assert paper == Recipe(count=2000, text_model=paper.text_model)
    other = {"image_model": "other", "text_model": "mine"}
    assert load_recipe("paper", other) == Recipe(count=2000, **other)
    Path("r.toml").write_text("poisson = 2\n")
    with pytest.raises(DriftBenchError, match="poisson"):
        load_recipe("r.toml", {})


@pytest.fixture
def newsclippings():
    annotations = [
        {"id": n, "image_id": (n + falsified) % 6, "falsified": bool(falsified)}
        for n in [*range(6), 0]
        for falsified in (0, 1)
    ]
    news = [{"id": n, "caption": f"Story {n}", "image_path": f"./bbc/{n}.jpg"} for n in reversed(range(6))]
    files = {
        "news_clippings/data/merged_balanced/test.json": json.dumps({"annotations": annotations}).encode(),
        "visual_news/origin/data.json": json.dumps(news).encode(),
    }
    files |= {f"visual_news/origin/bbc/{n}.jpg": picture(size=(20 + n, 20)) for n in range(6)}
    for name, content in files.items():
        Path("news", name).parent.mkdir(parents=True, exist_ok=True)
        Path("news", name).write_bytes(content)
    return ["--seeds", "news", "--retriever", "none", "--count", 3]


def test_newsclippings_is_sampled_by_seed(cli, generate, newsclippings):
    for out, seed in [("a", 0), ("b", 0), ("c", 1)]:
        cli(*generate, *newsclippings, "--seed", seed, "--out", out)
    assert Dataset("a").articles == Dataset("b").articles != Dataset("c").articles
    assert Dataset("a").manifest.counts == dict.fromkeys(CATEGORIES, 3)
    for row in Dataset("a").rows():
        assert row.caption.endswith(f"Story {row.article_id}")
        assert Image.open(io.BytesIO(row.image)).width == 20 + int(row.image_id)


def test_paths_in_visualnews_and_in_a_corpus_stay_in_their_folder(cli, generate, newsclippings):
    index = Path("news/visual_news/origin/data.json")
    index.write_text(index.read_text().replace("./bbc/", "../../../real"))
    assert "is outside" in cli(*generate, *newsclippings, code=1).err
    Path("news/corpus.csv").write_text("title,image\nA page,../real0.jpg\n")
    assert "line 2: the image ../real0.jpg is outside" in cli(*generate, "--corpus", "news/corpus.csv", code=1).err


def test_a_corpus_file_without_its_fact_checks(cli, generate):
    Path("corpus.csv").write_text("title,url\ntopic0 debunked,https://www.snopes.com/a\ntopic0 news,https://a.org\n")
    cli(*generate, "--corpus", "corpus.csv")
    cli(*generate, "--corpus", "corpus.csv", "--keep-fact-checks", "--out", "kept")
    assert [hit["title"] for hit in rows_of("0")["R_OI_OT"].text_evidence] == ["topic0 news"]
    assert len(rows_of("0", "kept")["R_OI_OT"].text_evidence) == 2


@real_weights
def test_mining_never_picks_a_copy_of_the_captions_own_image(cli, generate, sample):
    rows = [row for row in Dataset(sample).rows() if row.category == "R_OI_OT"][:4]
    lines = ["image_id\tcaption\timage"]
    for row in rows:
        photo = Image.open(io.BytesIO(row.image))
        for copy, image in enumerate([photo, ImageOps.mirror(photo.resize((300, 300)))]):
            image.save(name := f"{row.image_id}-{copy}.jpg")
            lines.append(f"{name}\t{row.caption}{' Again.' * copy}\t{name}")
    Path("real.tsv").write_text("\n".join(lines))
    cli(*generate, "--seeds", "real.tsv", "--retriever", "none", "--embedder", Recipe().embedder)
    shown = {(row.article_id, row.category): row.image_id for row in Dataset().rows()}
    mined = {article: image for (article, category), image in shown.items() if category == "F_OI_OT"}
    assert len(set(mined.values())) == 8
    assert all(image[:-6] != shown[article, "R_OI_OT"][:-6] for article, image in mined.items())


@real_weights
def test_the_fidelity_check_with_real_models(cli, generate, chat, sample, monkeypatch):
    seeds, answers = [], {}
    for row in Dataset(sample).rows():
        if row.article_id in ("rocket", "coffee", "chelsea", "astronaut") and row.parent_id is None:
            Path(f"{row.image_id}.jpg").write_bytes(row.image)
            seeds.append(
                {
                    "article_id": row.article_id,
                    "caption": row.caption,
                    "image": f"{row.image_id}.jpg",
                    "label": row.label,
                }
            )
            stories = rows_of(row.article_id, sample)
            answers[row.caption] = [stories["R_OI_DT"].caption, stories["F_OI_FT"].caption]
    Path("seeds.json").write_text(json.dumps(seeds))

    def script(call):
        paraphrase, fabrication = answers[call.caption]
        if call.text.startswith("Reword"):
            return fabrication if "rocket" in call.caption else paraphrase
        return paraphrase if "coffee" in call.caption else fabrication

    vary = stand_in.vary
    chat.script = script
    # The astronaut's portrait is the one square colour photo; its variations show something else.
    monkeypatch.setattr(
        stand_in,
        "vary",
        lambda photo, seed: stand_in.invent(photo.size, seed) if photo.size == (512, 512) else vary(photo, seed),
    )
    cli(*generate[:-1], "--retriever", "none", "--embedder", Recipe().embedder)
    reasons = {item.id.split("/")[1].split("_")[0]: item.reason for item in Dataset().manifest.dropped}
    assert set(Dataset().articles.values()) == {"chelsea"}
    assert "paraphrase changed the meaning" in reasons["rocket"]
    assert "fabrication kept the meaning" in reasons["coffee"]
    assert "image strayed" in reasons["astronaut"]


def test_a_sample_of_pairs_becomes_a_benchmark_that_evaluates(cli, generate, run):
    seeds = json.loads(write_seeds(7).read_text())
    for seed in seeds:
        seed["image_evidence"].append({"title": "False photo", "url": "https://www.snopes.com/a"})
        seed["text_evidence"] += [f"Part {number} of topic{seed['article_id']}" for number in range(6)]
    Path("seeds.json").write_text(json.dumps(seeds))
    cli(*generate, "--count", 2)
    assert Dataset().manifest.counts == dict.fromkeys(CATEGORIES, 2)
    for row in Dataset().rows():
        assert len(row.text_evidence) == 5
        assert "snopes" not in str(row.image_evidence)
    assert run(dataset="driftbench", allow_unreadable=True).complete


@needs_shared
def test_real_pairs_become_a_benchmark_that_evaluates(cli, generate, run):
    cli(*generate, "--seeds", SHARED / "verite/twins.jsonl", "--count", 10)
    assert Dataset().manifest.counts == dict.fromkeys(CATEGORIES, 10)
    assert all(len(row.text_evidence) == 5 and "snopes" not in str(row.image_evidence) for row in Dataset().rows())
    assert run(dataset="driftbench", allow_unreadable=True).complete
