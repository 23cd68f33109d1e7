from pathlib import Path

import pytest

from driftbench_core.models import ModelSpec, Reply, Request
from driftbench_core.models.cost.prices import find_price
from driftbench_core.models.cost.tokens import input_tokens, rule_for
from driftbench_harness import dry_run
from helpers import any_stage, grader, picture, twin_dataset
from servers import completion


@pytest.mark.parametrize(
    ("model", "size", "tokens"),
    [  # the services' own worked examples
        ("gpt-4o", (1024, 1024), 765),
        ("gpt-4o", (2048, 4096), 1105),
        ("gpt-4o-mini", (1024, 1024), 25_501),
        ("gpt-4.1-mini", (1024, 1024), 1024 * 1.62),
        ("claude-sonnet-5", (1000, 1000), 1334),
        ("gemini-2.5-flash", (300, 300), 258),
    ],
)
def test_image_tokens(model, size, tokens):
    with_image, without = (
        input_tokens(Request("", image), rule_for(model), 8000) for image in (picture(size=size), None)
    )
    assert with_image.expected - without.expected == pytest.approx(tokens, rel=0.03)
    assert with_image.bound > tokens


def test_listed_prices_are_those_of_the_library():
    from genai_prices import Usage, calc_price

    price = find_price(ModelSpec.parse("gpt-6-luna"))
    for given, tier in [(1500, None), (400_000, None), (1500, "flex"), (1500, "priority")]:
        counts = {"input_tokens": given, "output_tokens": 70, "cache_read_tokens": 300, "cache_write_tokens": 500}
        listed = calc_price(Usage(**counts), "gpt-6-luna", price_context={"service_tier": tier}).total_price
        assert price.of_reply(Reply("", tier=tier, **counts)) == pytest.approx(float(listed))
    assert all(find_price(ModelSpec.parse(name)) for name in ("claude-sonnet-5", "gemini-3-pro-preview"))


def test_an_unknown_price_is_said(cli, run, toy):
    counted = dry_run("qwen-vl-plus", dataset=toy)
    assert (counted.dollars, counted.most_dollars, counted.roles["model"].calls) == (None, None, 40)
    printed = cli("eval", "--model", "qwen-vl-plus", "--dataset", toy, "--dry-run").out
    assert "The price is not known" in printed
    assert "$0" not in printed
    assert run().cost is None
    full, half = (dry_run("gpt-6-luna", dataset=toy, batch_api=batched) for batched in (False, True))
    assert 0 < full.dollars == pytest.approx(2 * half.dollars)


@pytest.mark.parametrize("detector", ["vanilla", "sniffer", "cmie"])
def test_every_role_and_stage_is_forecast_from_a_small_run(run, chat, detector):
    """The server counts a token for three characters and 500 for an image, which only its replies show."""

    def script(call):
        text = grader(call) if call.body["model"] == "judge" else any_stage(call)
        return completion(text, tokens=(len(call.text) // 3 + 500 * bool(call.image), len(text) // 4))

    chat.script = script
    options = {"dataset": twin_dataset(Path("d"), 12), "detector": detector, "tasks": "detection,judge"}
    options |= {"judge": "judge", "judge_base_url": chat.url, "price": "input=2,output=8,judge.input=1,judge.output=4"}
    run(limit=2, **options)
    calls, counted = len(chat.calls), dry_run("scripted", base_url=chat.url, **options)
    assert len(chat.calls) == calls
    for role, used in run(**options).usage.items():
        cost = counted.roles[role]
        error = 0.15 if role == "judge" else 0.02  # it is called for each wrong verdict, which no dry run can know
        assert cost.input_tokens == pytest.approx(used["paid_input_tokens"], rel=error)
        assert cost.dollars == pytest.approx(used["paid_dollars"], rel=max(error, 0.1))
        assert cost.most_calls >= used["paid_calls"]
        assert cost.most_dollars > used["paid_dollars"]
