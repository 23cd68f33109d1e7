import base64
import re
from pathlib import Path

import pytest

from driftbench_core.data.dataset import Dataset


def test_evidence_from_both_services(cli, generate, search):
    assert "and 9 images" in cli(*generate, "--retriever", "web").out
    row = next(Dataset().rows())
    assert [(hit["query"], hit["title"]) for hit in row.text_evidence][:3] == [
        ("Headline A story of topic0", "Headline A story of topic0 0"),
        ("Who?", "Who? 0"),
        ("Where?", "Where? 0"),
    ]
    assert len(row.text_evidence) == 5
    assert row.image_evidence == [{"title": "Cats & dogs", "source": "a.org", "url": "https://a.org/1", "date": None}]
    assert row.image in [base64.b64decode(body["requests"][0]["image"]["content"]) for body in search.bodies["/vision"]]
    assert len(search.bodies["/vision"]) == 15
    assert not any(b"key-of-" in path.read_bytes() for path in Path().rglob("*") if path.is_file())
    search.bodies.clear()
    cli(*generate, "--retriever", "web")
    assert not search.bodies


@pytest.mark.parametrize(
    ("path", "status", "body", "cause"),
    [
        ("/serper", 400, {"message": "Not enough credits", "statusCode": 400}, "out of credit"),
        ("/serper", 403, {"message": "Unauthorized.", "statusCode": 403}, "SERPER_API_KEY"),
        ("/serper", 200, {"message": "odd"}, "got no answer"),
        ("/serper", 500, {}, "got no answer"),
        ("/vision", 400, {"error": {"message": "API key not valid."}}, "GOOGLE_VISION_API_KEY"),
        ("/vision", 200, {"responses": [{"error": {"code": 3, "message": "Bad image data."}}]}, "Bad image data"),
    ],
)
def test_a_failed_search_is_never_stored_as_an_empty_result(cli, generate, search, path, status, body, cause):
    search.faults[path] = [(status, body)] * 1000
    assert cause in cli(*generate, "--retriever", "web", code=1).err
    assert not Path("driftbench").exists()
    search.faults.clear()
    cli(*generate, "--retriever", "web")
    assert all(row.text_evidence and row.image_evidence for row in Dataset().rows())


def test_rate_limits_are_waited_out_and_empty_results_are_results(cli, generate, search):
    search.faults["/serper"] = [(429, {"message": "Too many requests"}), (200, {"searchParameters": {}})]
    search.faults["/vision"] = [(200, {"responses": [{"error": {"code": 8}}]}), (200, {"responses": [{}]})]
    cli(*generate, "--retriever", "web")
    assert len({row.image for row in Dataset().rows() if not row.image_evidence}) == 1


def test_searches_are_in_the_estimate_and_under_the_cap(cli, generate, search):
    words = [*generate, "--retriever", "web", "--price", "input=0,output=0"]
    printed = cli(*words, "--max-cost", 0.02, code=1)
    estimate = float(re.search(r"Searches: \$(\d+\.\d+)", printed.out)[1])

    def spent():
        return 0.001 * len(search.bodies["/serper"]) + 0.0035 * len(search.bodies.get("/vision", ()))

    assert "higher --max-cost" in printed.err
    assert 0.015 < spent() <= 0.02
    cli(*words, "--max-cost", 1)
    assert 0.75 * estimate < spent() <= estimate  # the scripted captions share their questions, and real ones do not
