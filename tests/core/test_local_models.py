import asyncio
import json
import socket
import subprocess
import sys
from collections import deque
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import requests

from driftbench_builder.sources.pairs import build_pairs
from driftbench_core.calls.batches import cached_vectors
from driftbench_core.calls.cache import Cache
from driftbench_core.calls.failures import CallFailed
from driftbench_core.calls.ledger import Ledger
from driftbench_core.errors import DriftBenchError
from driftbench_core.models import Field, ModelSpec, Request, open_model
from driftbench_core.models.local import weights
from driftbench_core.models.local.embedding import DEFAULT_EMBEDDER, SentenceEncoder, unit
from driftbench_core.models.local.weights import revision_of
from driftbench_harness import Run, dry_run, evaluate, study
from driftbench_harness.contracts.verdict import VERDICT_FORM
from helpers import SHARED, SMOLVLM, needs_shared, picture, real_weights, samples_of, wait_until, write_seeds

pytestmark = real_weights

SMOLVLM2 = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"  # its processor needs torchvision
TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def answers(name, requests_, cache="cache", batch_size=None, **args):
    async def ask():
        async with open_model(ModelSpec("hf", name, args=args), Ledger(Cache(cache)), batch_size=batch_size) as model:
            return await asyncio.gather(*map(model.ask, requests_), return_exceptions=True)

    return asyncio.run(ask())


def texts(replies):
    return [(reply.text, reply.input_tokens, round(reply.fake_probability or 0, 3)) for reply in replies]


@pytest.mark.parametrize("pairs", ["own", pytest.param("verite", marks=needs_shared)])
def test_smolvlm_gives_verdicts(cli, pairs):
    cli("build", "pairs", write_seeds(1) if pairs == "own" else SHARED / "verite/twins.jsonl")
    cli("eval", "--model", SMOLVLM, "--limit", 1, "--model_args", "max_tokens=4", "--output_path", "out")
    samples = samples_of("out")
    assert [sample["status"] for sample in samples] == ["ok"] * 2
    assert all(sample["explanation"] for sample in samples)
    model = Run.load("out").settings.models["model"]
    assert model["parameters"]["image_splitting"] is False
    assert len(model["revision"]) == 40


@pytest.fixture(scope="module")
def tiny_vision(tmp_path_factory):
    from tiny_chat_models import save_vision_model

    save_vision_model(folder := tmp_path_factory.mktemp("tiny"), SMOLVLM)
    return str(folder)


def user(*parts):
    content = [{"type": "text", "text": p} if isinstance(p, str) else {"type": "image", "image": p} for p in parts]
    return {"role": "user", "content": content}


def test_smolvlm_tells_images_apart():
    red, blue = picture("red"), picture("blue", (20, 60))
    replies = answers(SMOLVLM, [Request("What colour is this?", image) for image in (red, blue)], max_tokens=6)
    assert "red" in replies[0].text.lower()
    assert "blue" in replies[1].text.lower()


@pytest.mark.parametrize("image_splitting", [False, True])
def test_batching_order_and_reused_image_features_change_no_reply(monkeypatch, tiny_vision, image_splitting):
    from driftbench_core.models.local import vision
    from driftbench_core.models.local.continuous_batch import ContinuousBatch

    red, blue = picture("red"), picture("blue", (20, 60))
    history = [{"role": "system", "content": "Be brief."}, user("This?", red), {"role": "assistant", "content": "Red."}]
    asked = [
        Request("What colour is this?", red),
        Request("Name the colour of this picture, in a few words. <image><end_of_utterance>", blue),
        Request("Is this post real or fake? A cat is elected mayor.", red, VERDICT_FORM),
        Request("Say hello."),
        Request("What colour is this?", blue),
        *(Request([user(*images, "Same?")], form=VERDICT_FORM) for images in [(red, blue), (red, red), (blue, red)]),
        *(Request([*history, user("And this?", image)], form=VERDICT_FORM) for image in (red, blue)),
    ]
    options = {"dtype": "float32", "max_tokens": 6, "image_splitting": image_splitting}
    expected = texts(answers(tiny_vision, asked, "a", **options))
    assert len(set(expected)) == len(asked)  # so every image and its place matter
    assert texts(answers(tiny_vision, asked[::-1], "b", batch_size=1, **options)) == expected[::-1]
    monkeypatch.setattr(ContinuousBatch, "suits", lambda model: False)  # as on a GPU
    assert texts(answers(tiny_vision, asked, "static", **options)) == expected
    monkeypatch.setattr(vision, "REUSABLE", set())  # the path that other architectures take
    assert texts(answers(tiny_vision, asked, "c", **options)) == expected


def test_the_prompt_has_the_start_token_that_transformers_gives_it():
    from tokenizers.processors import TemplateProcessing

    from driftbench_core.models.local.engine import Engine
    from driftbench_core.models.local.options import Job, LocalOptions

    engine = Engine(SMOLVLM2, LocalOptions(dtype="float32", device="cpu", revision="main", constrain=False))
    processor, start = engine._prompter.processor, engine._tokenizer.bos_token
    processor.tokenizer.backend_tokenizer.post_processor = TemplateProcessing(  # as in Llama's tokenizers
        f"{start} $A", special_tokens=[(start, processor.tokenizer.bos_token_id)]
    )
    messages = [{"role": "user", "content": [{"type": "text", "text": "Hello."}]}]
    for template in (processor.chat_template.replace(start, ""), processor.chat_template):
        processor.chat_template = template
        (expected,) = processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=True)
        assert expected.count(processor.tokenizer.bos_token_id) == 1
        assert engine._inputs([Request("Hello.")])["input_ids"].tolist() == [expected]
    assert "red" in engine.advance(deque([Job(Request("What colour is this?", picture("red")), 8)]))[0][1].text.lower()


def test_bfloat16_image_features_match_float32_to_rounding():
    from transformers import AutoModelForImageTextToText, AutoProcessor

    from driftbench_core.models.local.vision import ImageEncoder

    processor = AutoProcessor.from_pretrained(SMOLVLM, do_image_splitting=False)
    photo = (files("skimage") / "data" / "rocket.jpg").read_bytes()
    exact, fast = (
        ImageEncoder(AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype=dtype).requires_grad_(False), processor)
        .encode(photo)
        .features
        for dtype in ("float32", "bfloat16")
    )
    assert (fast - exact).norm() < 0.03 * exact.norm()


def test_a_text_model_fills_any_form_and_one_bad_row_fails_alone():
    form = (Field("why"), Field("score", tuple(range(11))), Field("animal", ("cat", "cattle", "dog")))
    asked = [Request("Rate cats from 0 to 10, as JSON.", form=form), Request("word " * 9000)]
    asked += [Request("Invent a name.", attempt=attempt) for attempt in (0, 1)]
    filled, too_long, first, again = answers(TEXT_MODEL, asked, max_tokens=8)
    values = json.loads(filled.text)
    assert values["why"]
    assert values["score"] in range(11)
    assert values["animal"] in form[2].choices
    assert isinstance(too_long, CallFailed)
    assert first.text != again.text


def test_a_local_model_gives_the_odds_of_its_label():
    asked = [Request(f'Repeat this exactly: {{"label": "{label}"}}', form=VERDICT_FORM) for label in ("real", "fake")]
    real, fake = answers(TEXT_MODEL, asked, max_tokens=1)
    assert [json.loads(reply.text)["label"] for reply in (real, fake)] == ["real", "fake"]
    assert 0 < real.fake_probability < 0.5 < fake.fake_probability < 1


def test_a_continuous_batch_gives_the_replies_of_transformers_own_loop(monkeypatch):
    import transformers

    from driftbench_core.models.local import continuous_batch

    opening = "Name one thing, in a few words. It must be "
    ends = ["red.", "red and round.", "an animal of the sea.", "red. Be brief.", "no. " * 40 + "Say only yes."]
    asked = [Request(opening + end) for end in ends] + [Request("What is 2+2? Answer with a digit.")]
    monkeypatch.setattr(continuous_batch, "_SPARE_TOKENS", 2)
    replies = answers(TEXT_MODEL, asked, batch_size=3, dtype="float32", max_tokens=14)
    assert len({reply.output_tokens for reply in replies}) > 1  # so rows left and joined
    chat = transformers.pipeline("text-generation", TEXT_MODEL, dtype="float32", device="cpu")
    for request, reply in zip(asked, replies, strict=True):
        (output,) = chat([{"role": "user", "content": request.text}], max_new_tokens=14, do_sample=False)
        assert output["generated_text"][-1]["content"].strip() == reply.text


@pytest.mark.parametrize("kind", ["qwen2", "qwen3", "phi3", "gpt_neox", "granite", "mixtral"])
def test_other_architectures_get_their_own_scores_in_a_continuous_batch(kind):
    import torch
    import transformers

    from driftbench_core.models.local import attention
    from driftbench_core.models.local.continuous_batch import ContinuousBatch
    from driftbench_core.models.local.prefix_cache import PrefixCache

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "vocab_size": 50, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(kind, num_attention_heads=4, num_key_value_heads=2, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config).requires_grad_(False).eval()
    prompts = [[1, 2, 3, 4, 5, 6], [1, 2, 3, 9], [7, 8]]
    expected = torch.stack([model(torch.tensor([[*tokens, 11]])).logits[0, -1] for tokens in prompts])
    assert ContinuousBatch.suits(model)
    model.set_attn_implementation(attention.FOR_TEXT)
    prefixes, batch = PrefixCache(model), ContinuousBatch(model, 4)
    for tokens in prompts:
        batch.add(prefixes.read(tokens, [])[1])
    assert torch.allclose(batch.step([11] * 3), expected, atol=1e-5)


def test_attention_keeps_large_scores_exact_in_bfloat16():
    import torch

    from driftbench_core.models.local.attention import _for_text

    torch.manual_seed(0)
    query, (key, value) = torch.randn(2, 6, 1, 64).bfloat16(), torch.randn(2, 2, 2, 50, 64).bfloat16()
    key += 30  # a bias, as in Qwen2
    output, _ = _for_text(None, query, key, value, torch.full((2, 1, 1, 50), True), scaling=0.125)
    exact = torch.nn.functional.scaled_dot_product_attention(query.float(), key.float(), value.float(), enable_gqa=True)
    assert (output.transpose(1, 2) - exact).norm() < 0.01 * exact.norm()


def test_unloading_a_model_lets_its_rows_finish():
    async def ask():
        async with open_model(ModelSpec("hf", TEXT_MODEL, args={"max_tokens": 20}), Ledger(Cache("cache"))) as model:
            long = asyncio.create_task(model.ask(Request("Tell a long story.")))
            await model.ask(Request("Real or fake?", form=VERDICT_FORM[:1]))
            await model.client.backend.close()
            return await long

    assert asyncio.run(ask()).output_tokens == 20


def test_labels_alone_are_those_of_a_full_run(toy, tiny_vision):
    options = {"dataset": toy, "limit": 1, "tasks": "contamination"}
    brief = evaluate(tiny_vision, model_args="max_tokens=0", **options)
    full = evaluate(tiny_vision, model_args="max_tokens=5", **options)
    assert brief.results == full.results
    assert brief.usage["model"]["output_tokens"] == 4
    assert [{bool(sample["explanation"]) for sample in samples_of(run.folder)} for run in (brief, full)] == [
        {False},
        {True},
    ]


def test_a_text_model_does_not_pass_over_images(toy):
    with pytest.raises(DriftBenchError, match="takes no images"):
        evaluate(TEXT_MODEL, dataset=toy)


def test_a_sentence_embedder_has_its_own_pooling_and_no_vector_of_another(monkeypatch):
    import transformers
    from sentence_transformers import SentenceTransformer

    from tiny_pipelines import save_text_encoder

    monkeypatch.setattr(weights, "best_dtype", lambda device: "float32")
    save_text_encoder("bert")
    SentenceTransformer("bert", device="cpu").save("cls", create_model_card=False)
    pooling = Path("cls/1_Pooling/config.json")
    pooling.write_text(pooling.read_text().replace('"mean"', '"cls"'))
    inputs = transformers.AutoTokenizer.from_pretrained("cls")("false story", return_tensors="pt")
    first_token = transformers.AutoModel.from_pretrained("cls")(**inputs).last_hidden_state[0, 0].detach().numpy()

    cache, texts = Cache("cache"), ["false story"]
    mean_pooled = [{"name": "cls", "revision": revision_of("cls"), "dtype": "float32"}, "text"]
    cached_vectors(cache, mean_pooled, texts, lambda _: np.full((1, 8), 1.0), 1)
    assert SentenceEncoder("cls", cache).texts(texts)[0] == pytest.approx(unit(first_token), abs=1e-5)


def test_the_default_sentence_embedder_keeps_its_cached_vectors(monkeypatch):
    name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    identity = {"name": name, "revision": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42", "dtype": "float32"}
    monkeypatch.setattr(weights, "best_dtype", lambda device: identity["dtype"])
    monkeypatch.setattr(weights, "revision_of", lambda name: identity["revision"])
    cached_vectors(cache := Cache("cache"), [identity, "text"], ["A text"], lambda _: np.full((1, 2), 1.0), 1)
    assert SentenceEncoder(name, cache).texts(["A text"]).tolist() == [[1, 1]]


def test_offline_a_sentence_embedders_pooling_is_not_guessed(monkeypatch):
    from huggingface_hub import constants

    snapshot = Path("hub/models--org--embedder/snapshots", revision := "0" * 40)
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text('{"model_type": "bert"}')
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").resolve()))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(weights, "revision_of", lambda name: revision)
    with pytest.raises(DriftBenchError, match=r"modules\.json of 'org/embedder' is not downloaded"):
        SentenceEncoder("org/embedder", Cache("cache")).texts(["A text"])


def test_an_image_model_is_no_sentence_embedder():
    with pytest.raises(DriftBenchError, match="not a sentence embedder"):
        SentenceEncoder(DEFAULT_EMBEDDER, Cache("cache")).texts(["A text"])


def test_a_folder_is_known_by_its_content():
    Path("m").mkdir()
    Path("m/config.json").write_text("{}")
    Path("m/model.safetensors").write_text("one")
    before = revision_of("m")
    Path("m/model.safetensors").write_text("two")
    assert revision_of("m") != before


def test_the_api_path_against_transformers_serve():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", SMOLVLM, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--dtype", weights.best_dtype("cpu")]  # emulated bfloat16 would take minutes
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def is_up():
        assert server.poll() is None
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/health", timeout=60).ok

    try:
        wait_until(is_up)
        # One row: this server splits each image into tiles, which is slow.
        Path("pairs.csv").write_text("caption,image,label\nA red square.,a.jpg,real\n")
        Path("a.jpg").write_bytes(picture(size=(400, 90)))
        build_pairs(Path("pairs.csv"), Path("one"))
        options = {"base_url": f"http://127.0.0.1:{port}/v1", "dataset": "one", "model_args": "max_tokens=8"}
        forecast = dry_run(SMOLVLM, **options).roles["model"]
        result = evaluate(SMOLVLM, allow_unreadable=True, **options)
        assert result.complete
        assert result.usage["model"]["input_tokens"] > 300
        assert forecast.input_tokens == pytest.approx(result.usage["model"]["input_tokens"], rel=0.02)
        assert samples_of(result.folder)[0]["replies"][0]["text"]
        with pytest.raises(DriftBenchError, match="model name"):
            evaluate("org/other", **options)
    finally:
        server.kill()
        server.wait()


def test_a_study_loads_local_weights_once(monkeypatch, tiny_vision):
    loaded, load = [], weights.load
    monkeypatch.setattr(
        weights, "load", lambda kind, *more, **options: loaded.append(kind) or load(kind, *more, **options)
    )
    Path("pairs.csv").write_text("caption,label\nA red square.,real\n")
    build_pairs(Path("pairs.csv"), Path("driftbench"), no_images=True)
    models = ", ".join(f'{{ model = "{tiny_vision}", model_args = "max_tokens=2,temperature={n}" }}' for n in (0, 1))
    Path("s.toml").write_text(f'models = [{models}]\ndetectors = ["vanilla", "sniffer"]\nmax_cost = 0')
    assert [run.cost for run in study("s.toml").runs] == [0] * 4
    assert sum("AutoModel" in kind.__name__ for kind in loaded) == 1
