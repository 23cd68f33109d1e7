"""An image goes into a service's prompt cache only where that saves money, by the service's own count."""

import json
from dataclasses import replace

import pytest

from billing_server import BillingServer
from driftbench_builder.output.writer import write
from driftbench_core.data.manifest import About
from driftbench_core.models.batch import queue
from driftbench_harness import dry_run, evaluate
from helpers import picture, twin_rows
from servers import chat_server, error
from twin_scripts import STANDARD


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setattr(queue, "FIRST_POLL_SECONDS", 0.005)
    monkeypatch.setattr(queue, "LAST_POLL_SECONDS", 0.01)
    with chat_server(BillingServer) as server:
        yield server


@pytest.fixture
def billed(service):
    return lambda model, **arguments: evaluate(model, base_url=service.url, price=service.price, **arguments)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Twins whose images are all different, and large enough for the prompt cache."""
    folder, images = tmp_path_factory.mktemp("photos") / "photos", {}

    def with_photo(row):
        key = row.key, row.category[2:4]
        return replace(row, image=images.setdefault(key, picture((len(images) * 7, 0, 0), (1280, 960))))

    write(map(with_photo, twin_rows(4)), About(name="photos", source="generated"), folder)
    return folder


@pytest.mark.parametrize("robust_only", [False, True])
def test_a_twins_posts_share_its_image_in_the_prompt_cache(billed, service, photos, robust_only):
    # A dry run can only assume which posts the search will find right.
    attacks = "standard" if robust_only else STANDARD
    options = {"dataset": photos, "attacks": attacks, "robust_only": robust_only}
    foreseen = dry_run("gpt-6-luna", base_url=service.url, price={"input": 10, "output": 0}, **options)
    result = billed("gpt-6-luna", max_cost=100, **options)
    assert result.cost == result.spent == pytest.approx(service.dollars)
    if robust_only:
        assert sum(service.prefixes.values()) >= len(service.calls) - 2 * 8
        return
    cached, service.input_dollars = service.input_dollars, 0
    assert min(service.prefixes.values()) >= 1
    assert foreseen.dollars == pytest.approx(cached, rel=0.05)
    billed("gpt-6-luna", model_args={"prompt_cache_options": {"mode": "implicit"}}, **options)
    assert cached < 0.4 * service.input_dollars


@pytest.mark.parametrize("batch_api", [False, True])
def test_nothing_is_written_to_the_prompt_cache_that_is_not_read(billed, service, photos, batch_api):
    billed("gpt-6-luna", dataset=photos, tasks="detection", batch_api=batch_api)
    billed("gpt-6-luna", dataset=photos, tasks="contamination", batch_api=batch_api)
    assert len(service.prefixes) == (0 if batch_api else 12)
    assert 0 not in service.prefixes.values()


def test_a_server_that_knows_no_prompt_cache_is_asked_without_it(billed, service, photos):
    async def script(call):
        is_marked = "prompt_cache" in json.dumps(call.body)
        return error(400, "Unknown parameter: prompt_cache_key") if is_marked else await service.reply(call)

    service.script = script
    result = billed("gpt-6-luna", dataset=photos, tasks="robustness", limit=1)
    assert result.complete
    assert result.settings.models["model"]["parameters"] == {"temperature": 0.1, "max_tokens": 1000}
