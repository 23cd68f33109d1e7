"""Local models on tiny weights: devices, think blocks, overflow, rotary scaling and memory."""

import asyncio
import json
import math
from collections import deque
from unittest.mock import Mock

import numpy as np
import pytest

from driftbench_core.calls.batches import cached_vectors
from driftbench_core.calls.cache import Cache
from driftbench_core.calls.ledger import Ledger
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest
from driftbench_core.models import Field, ModelSpec, Reply, Request, open_model
from driftbench_core.models.chat import tool_call
from driftbench_core.models.local import weights
from driftbench_core.models.local.embedding import SentenceEncoder
from driftbench_core.models.local.entailment import EntailmentModel
from driftbench_core.models.local.options import Job, LocalOptions
from driftbench_harness.contracts.verdict import VERDICT_FORM, Verdict
from helpers import real_weights

pytestmark = real_weights

QUESTION = Request("Real?", form=VERDICT_FORM)
SEARCH = {"type": "function", "function": {"name": "search", "parameters": {"type": "object", "properties": {}}}}
CALL = '{"name": "search", "arguments": {"query": "ferry"}}'
DRAFT = "Label: fake. That is my first guess."
EMPTY_BLOCK = "<think>\n\n</think>\n\n"
# What each template adds after the assistant's turn has begun.
THINKS_UNLESS_OFF = "{% if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}"
OPENS_UNLESS_OFF = "{{ '<think>\n\n</think>\n\n' if enable_thinking is false else '<think>\n' }}"
ALWAYS_OPENS = "{{ '<think>\n' }}"
LONGROPE = {
    "kind": "phi3",
    "max_position_embeddings": 256,
    "original_max_position_embeddings": 40,
    "rope_parameters": {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [8.0] * 4},
}
DYNAMIC_NTK = {"max_position_embeddings": 40, "rope_parameters": {"rope_type": "dynamic", "factor": 16.0}}


def save(ending="", **settings):
    from tiny_chat_models import TURNS, save_chat_model

    return save_chat_model("tiny", TURNS + ending, **settings)


def ask(requests, cache="cache", **args):
    async def replies():
        async with open_model(ModelSpec("hf", "tiny", args={"dtype": "float32"} | args), Ledger(Cache(cache))) as model:
            return await asyncio.gather(*map(model.ask, requests))

    return asyncio.run(replies())


def prompt_of(request, **options):
    from driftbench_core.models.local.prompting import Prompter

    return Prompter("tiny", "", LocalOptions(**options)).prompt(request)


def cache_as_version_0_2(reply, **args):
    """Store a reply to QUESTION under the key that release 0.2.0 gives it."""
    parameters = {"max_tokens": 128, "temperature": 0, "constrain": True, "image_splitting": False, "dtype": "float32"}
    parameters |= args
    identity = {"name": "tiny", "endpoint": "local", "revision": weights.revision_of("tiny"), "parameters": parameters}
    key = digest(digest(identity), QUESTION.text.encode(), b"", [QUESTION.form if parameters["constrain"] else (), 0])
    Cache("cache").put(key, json.dumps(reply._replace(parameters=parameters)._asdict()).encode())


def script(monkeypatch, text):
    """Make the model write `text` and then stop."""
    import transformers

    from driftbench_core.models.local.decoding import ReplyDecoder

    tokens = iter(transformers.AutoTokenizer.from_pretrained("tiny").encode(text + "<|end|>"))
    monkeypatch.setattr(ReplyDecoder, "_pick", lambda *_: next(tokens))


@pytest.fixture(params=["continuous", "as on a GPU"])
def batching(request, monkeypatch):
    from driftbench_core.models.local.continuous_batch import ContinuousBatch

    if request.param != "continuous":
        monkeypatch.setattr(ContinuousBatch, "suits", lambda model: False)


@pytest.fixture
def encoder():
    """A folder that serves as a sentence embedder and as an entailment model. Returns its model."""
    import transformers

    from tiny_pipelines import save_text_encoder

    save_text_encoder("bert")
    labels = {"id2label": {0: "entailment", 1: "contradiction"}, "label2id": {"entailment": 0, "contradiction": 1}}
    model = transformers.BertForSequenceClassification.from_pretrained("bert", **labels).requires_grad_(False)
    model.save_pretrained("bert")
    return model


VECTOR_MODELS = {
    "embedder": lambda: SentenceEncoder("bert", Cache("cache")).texts(["false story"]),
    "entailment": lambda: EntailmentModel("bert", Cache("cache")).probabilities("entailment", [("story", "false")]),
}


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_verdict_needs_no_float64_on_the_device(batching, temperature):
    import transformers

    from driftbench_core.models.local.engine import Engine
    from no_float64 import NoFloat64

    model, tokenizer = save(), transformers.AutoTokenizer.from_pretrained("tiny")
    engine = Engine("tiny", LocalOptions(dtype="float32", device="cpu", temperature=temperature))
    with NoFloat64():
        ((_, reply),) = engine.advance(deque([Job(QUESTION, 4)]))
    scores = model(**tokenizer(prompt_of(QUESTION), return_tensors="pt")).logits[0, -1, tokenizer.encode("rf")]
    assert reply.fake_probability == pytest.approx(float(scores.softmax(-1)[1]), abs=1e-5)


@pytest.mark.parametrize("kind", VECTOR_MODELS)
def test_vectors_need_no_float64_on_the_device(encoder, kind):
    from no_float64 import NoFloat64

    with NoFloat64():
        assert len(VECTOR_MODELS[kind]()) == 1


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("", ""),
        (THINKS_UNLESS_OFF, EMPTY_BLOCK),
        (OPENS_UNLESS_OFF, EMPTY_BLOCK),
        (ALWAYS_OPENS, EMPTY_BLOCK),
        ("<think></think>", "<think></think>"),
        ("[THINK]Well,", "[THINK]Well,\n[/THINK]\n\n"),
    ],
)
def test_a_constrained_model_answers_directly(ending, expected):
    save(ending)
    assert prompt_of(QUESTION) == f'<|user|>Real?<|end|><|assistant|>{expected}{{"label": "'
    assert prompt_of(Request("Describe it.")) == f"<|user|>Describe it.<|end|><|assistant|>{expected}"


@pytest.mark.parametrize(("ending", "expected"), [(THINKS_UNLESS_OFF, ""), (OPENS_UNLESS_OFF, "<think>\n")])
def test_an_unconstrained_model_keeps_its_thinking(ending, expected):
    save(ending)
    assert prompt_of(QUESTION, constrain=False) == f"<|user|>Real?<|end|><|assistant|>{expected}"


def test_a_template_gets_every_message_and_the_tools():
    from tiny_chat_models import TURNS_WITH_TOOLS, save_chat_model

    save_chat_model("tiny", TURNS_WITH_TOOLS)
    messages = [
        {"role": "system", "content": "Check."},
        {"role": "user", "content": [{"type": "text", "text": "Real?"}]},
        Reply("", tool_calls=(tool_call("c1", "search", {"query": "ferry"}),)).as_message(),
        {"role": "tool", "tool_call_id": "c1", "content": "Sunk.<|end|>"},
    ]
    assert prompt_of(Request(messages, form=VERDICT_FORM, tools=[SEARCH])) == (
        "[search]system: Check.<|end|>user: Real?<|end|>assistant: search(ferry)<|end|>"
        "tool: Sunk.< |end|><|end|><|assistant|>"
    )


def test_a_template_without_tools_stops_a_request_that_has_any():
    save()
    with pytest.raises(DriftBenchError, match="takes no tools"):
        ask([Request("Real?", tools=[SEARCH])])


@pytest.mark.parametrize(
    ("written", "has_template", "is_call"),
    [
        (f"Wait.<tool_call>{CALL}</tool_call>", False, True),
        (f"<think><tool_call>{CALL}</tool_call></think>No need.", False, False),
        ("<tool_call>{oops</tool_call>", False, False),
        (f"Wait.<|call|>{CALL}<|done|>", True, True),
        ("No need.", True, False),
    ],
)
def test_a_local_models_tool_calls_are_read(monkeypatch, batching, written, has_template, is_call):
    import transformers

    from tiny_chat_models import TURNS_WITH_TOOLS, save_chat_model

    save_chat_model("tiny", TURNS_WITH_TOOLS, special_tokens=["<|call|>", "<|done|>"])
    if has_template:
        calls = {"open": "<|call|>", "close": "<|done|>", "repeats": True, "content": "json"}
        fields = {"tool_calls": calls | {"transform": {"function": "{content}"}}, "content": {"content": "text"}}
        tokenizer = transformers.AutoTokenizer.from_pretrained("tiny")
        tokenizer.response_template = {"start_anchor": "<|assistant|>", "fields": fields}
        tokenizer.save_pretrained("tiny")
    script(monkeypatch, written)
    (reply,) = ask([Request("Real?", form=VERDICT_FORM, tools=[SEARCH])])
    assert reply.tool_calls == ((tool_call("call00000", "search", {"query": "ferry"}),) if is_call else ())
    assert reply.text == ("Wait." if is_call else written)


def test_a_tag_in_a_caption_or_a_system_prompt_opens_no_block():
    from tiny_chat_models import save_chat_model

    save_chat_model("tiny", "You may use <think>. User: {{ messages[0].content }} Assistant:")
    assert prompt_of(Request("<think>")) == "You may use <think>. User: <think> Assistant:"


@pytest.mark.parametrize(
    ("ending", "message"),
    [("<|channel|>analysis<|message|>", "constrain=false"), ("{{ raise_exception('No system turn') }}", "No system")],
)
def test_a_template_that_gives_no_direct_answer_stops_the_run(ending, message):
    save(ending)
    with pytest.raises(DriftBenchError, match=message):
        ask([QUESTION])


@pytest.mark.parametrize("special_tokens", [(), ("<think>", "</think>")])
@pytest.mark.parametrize(
    ("ending", "written", "status", "label"),
    [
        (ALWAYS_OPENS, DRAFT + " hm" * 30, "truncated", None),
        (THINKS_UNLESS_OFF, "<think>" + DRAFT + " hm" * 30, "truncated", None),
        (ALWAYS_OPENS, DRAFT + '</think>{"label": "real"}', "ok", "real"),
        (ALWAYS_OPENS, DRAFT + '</think>{"label": "real", "explanation": "' + "so " * 30, "ok", "real"),
    ],
    ids=["cut off", "opened by the model", "finished", "cut off in the answer"],
)
def test_a_draft_label_is_no_verdict(monkeypatch, special_tokens, ending, written, status, label):
    save(ending, special_tokens=special_tokens)
    script(monkeypatch, written)
    verdict = Verdict.from_reply(*ask([QUESTION], constrain=False, max_tokens=100))
    assert verdict.label == label
    assert verdict.status == status


@pytest.mark.parametrize(
    ("settings", "args", "is_reused"),
    [
        ({}, {}, True),
        ({}, {"constrain": False}, True),
        ({}, {"dtype": "bfloat16"}, True),
        ({"ending": "<think></think>"}, {}, True),
        ({"ending": THINKS_UNLESS_OFF}, {"constrain": False}, True),
        ({"ending": THINKS_UNLESS_OFF}, {}, False),
        ({"ending": ALWAYS_OPENS}, {}, False),
        ({"ending": ALWAYS_OPENS}, {"constrain": False}, False),
        ({"special_tokens": ("<think>", "</think>")}, {"constrain": False}, False),
        ({}, {"dtype": "float16"}, False),
        (LONGROPE, {}, False),
    ],
)
def test_an_earlier_releases_reply_is_reused_only_if_it_was_right(settings, args, is_reused):
    save(**settings)
    cache_as_version_0_2(Reply("earlier"), **args)
    (reply,) = ask([QUESTION], max_tokens=2, **args)
    assert (reply.text == "earlier") == is_reused


def test_a_cached_nan_probability_is_asked_for_again():
    save()
    cache_as_version_0_2(Reply('{"label": "real"}', fake_probability=math.nan))
    assert 0 < ask([QUESTION], max_tokens=2)[0].fake_probability < 1


@pytest.mark.parametrize("args", [{}, {"constrain": False}, {"temperature": 1}])
def test_an_overflow_stops_the_run_and_is_not_cached(batching, args):
    model = save()
    model.model.layers[0].mlp.up_proj.weight *= 1e4
    model.model.layers[0].mlp.down_proj.weight *= 1e4
    model.generation_config.remove_invalid_values = True
    model.save_pretrained("tiny")
    for _ in range(2):
        with pytest.raises(DriftBenchError, match="dtype=float32"):
            ask([QUESTION], dtype="float16", max_tokens=2, **args)
    assert ask([QUESTION], dtype="float32", max_tokens=2, **args)[0].output_tokens


def test_an_overflow_after_the_label_stops_the_run(batching):
    import transformers

    model = save()
    (only_in_explanation,) = transformers.AutoTokenizer.from_pretrained("tiny").encode("x")
    model.model.embed_tokens.weight[only_in_explanation] = 1e6
    model.save_pretrained("tiny")
    with pytest.raises(DriftBenchError, match="dtype=float32"):
        ask([QUESTION], dtype="float16", max_tokens=2)


@pytest.mark.parametrize("kind", VECTOR_MODELS)
def test_nan_vectors_stop_the_run(encoder, kind):
    encoder.bert.embeddings.LayerNorm.weight[0] = math.nan
    encoder.save_pretrained("bert")
    with pytest.raises(DriftBenchError, match="bert gave NaN"):
        VECTOR_MODELS[kind]()


def test_a_cached_nan_vector_is_replaced():
    cache = Cache("cache")
    cache.put(digest(digest("model"), "text"), np.array([math.nan, 1], "<f4").tobytes())
    assert cached_vectors(cache, "model", ["text"], lambda _: np.full((1, 2), 1.0), 1).tolist() == [[1, 1]]
    assert cached_vectors(cache, "model", ["text"], lambda _: np.zeros((1, 2)), 1).tolist() == [[1, 1]]


def test_rows_on_both_sides_of_longropes_switch_get_transformers_own_replies(batching):
    import transformers

    model, tokenizer = save(**LONGROPE), transformers.AutoTokenizer.from_pretrained("tiny")
    caption = "A ferry ran aground off the coast, and all were saved by noon."
    requests = [Request(caption[:length]) for length in (10, 60, 20, 30, 36, 37, 38, 50, 15)]
    expected = []
    for request in requests:
        inputs = tokenizer(prompt_of(request), return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=12, do_sample=False)[0, inputs["input_ids"].shape[1] :]
        expected.append(tokenizer.decode(tokens, skip_special_tokens=True).strip())
    assert [reply.text for reply in ask(requests, max_tokens=12)] == expected


def test_a_row_that_outgrows_dynamic_ntks_length_changes_no_other(batching):
    save(**DYNAMIC_NTK)
    form = (Field("a"), Field("b"), Field("label", ("real", "fake")))
    requests = [Request("A ferry ran aground."[:length], form=form) for length in (20, 1, 10)]
    alone = [ask([request], f"alone-{len(request.text)}", max_tokens=4)[0] for request in requests]
    batched = ask(requests, max_tokens=4)
    assert [reply.text for reply in batched] == [reply.text for reply in alone]
    assert [reply.fake_probability for reply in batched] == pytest.approx([reply.fake_probability for reply in alone])


def test_rows_short_of_the_switch_are_still_batched(monkeypatch):
    model = save(**LONGROPE)
    monkeypatch.delattr("transformers.GenerationMixin.generate")
    monkeypatch.setattr(type(model), "can_generate", classmethod(lambda _: True))
    assert [reply.output_tokens for reply in ask([Request("Yes?"), Request("No?")], max_tokens=3)] == [3, 3]


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("MPS backend out of memory"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory"),
        MemoryError(),
    ],
)
def test_a_chat_model_that_does_not_fit_names_the_remedy(monkeypatch, error):
    save()
    monkeypatch.setattr("transformers.AutoModelForCausalLM.from_pretrained", Mock(side_effect=error))
    with pytest.raises(DriftBenchError, match=r"Not enough memory for tiny.*device=cpu"):
        ask([QUESTION])


@pytest.mark.parametrize("kind", VECTOR_MODELS)
def test_vectors_on_a_full_gpu_name_the_remedy(monkeypatch, encoder, kind):
    import torch

    error = torch.OutOfMemoryError("CUDA out of memory.")
    monkeypatch.setattr("transformers.models.bert.modeling_bert.BertEncoder.forward", Mock(side_effect=error))
    with pytest.raises(DriftBenchError, match="Not enough memory for bert"):
        VECTOR_MODELS[kind]()
