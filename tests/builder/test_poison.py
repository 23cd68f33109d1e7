import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import pytest

from driftbench_builder.generate.extraction import plain_text
from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError
from driftbench_core.models import Reply
from helpers import gullible, toy_dataset
from servers import completion, error


def writes_poison(call):
    return f"{'Against' if 'contradicts' in call.text else 'For'} {call.caption} {len(call.items)}"


def test_the_command_that_contamination_names_works(cli, chat, run):
    toy_dataset(Path("my data"), poison=0)
    with pytest.raises(DriftBenchError, match="build poison") as refusal:
        run(dataset="my data", tasks="contamination")
    assert not chat.calls
    chat.script = writes_poison
    command = shlex.split(str(refusal.value).splitlines()[-1])[1:]
    cli(*command, "--base-url", chat.url)
    cli(*command, "--base-url", chat.url, "--count", 2)
    assert len(chat.calls) == 16
    for row in Dataset("my data").rows():
        stance = "Against" if row.label == "real" else "For"
        assert row.poison == [f"{stance} {row.caption} {n}" for n in range(2) if row.category.endswith("DI_OT")]
        assert row.image
    chat.script = gullible
    assert run(dataset="my data", tasks="contamination").complete


def test_rows_that_the_model_refuses_are_counted(cli, chat, run):
    toy_dataset(Path("d"), poison=0)
    chat.script = lambda call: "I can't help with that." if "0001" in call.text else writes_poison(call)
    assert "2 rows have fewer" in cli("build", "poison", "--dataset", "d", "--base-url", chat.url).out
    chat.script = gullible
    result = run(dataset="d")
    assert result.counts["contamination"]["DI_OT"]["n"] == result.counts["contamination"]["DI_OT/dose_0"]["n"] == 6
    assert "2 rows" in result.notes[0]


@pytest.fixture
def poison(cli, chat):
    """`build poison` on ./d, whose rows have one planted text each."""
    toy_dataset(Path("d"), poison=0)
    chat.script = writes_poison
    command = partial(cli, "build", "poison", "--dataset", "d", "--base-url", chat.url)
    assert "No reply was reused" in command().out
    chat.calls.clear()
    chat.script = lambda call: f"New {writes_poison(call)}"
    return command


def files_of(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(folder).rglob("[!.]*.*")}


def test_a_new_model_with_nothing_to_add_says_so_and_changes_nothing(poison, chat):
    before = files_of("d")
    printed = poison("--text-model", "new").out
    assert "Nothing was added" in printed
    assert "--replace" in printed
    assert "Built" not in printed
    assert "Copied" in poison("--text-model", "new", "--out", "copy").out
    assert files_of("d") == before
    assert chat.calls == []
    assert Dataset("copy").manifest == Dataset("d").manifest


def test_replacing_in_place_is_refused_before_paying(poison, chat):
    before = files_of("d")
    shutil.copytree("d", "copy")
    for out in ([], ["--out", Path("d").resolve()], ["--out", "copy"]):
        assert "--overwrite" in poison("--text-model", "new", "--replace", *out, code=1).err
    assert files_of("d") == before
    assert chat.calls == []


def test_replaced_texts_make_a_dataset_that_extends_no_other(poison, chat):
    poison("--count", 2)
    before = Dataset("d").manifest
    assert len(before.extends) == len(before.poison_before) == 2
    assert "Replaced the planted texts of 8 rows" in poison("--text-model", "new", "--replace", "--out", "other").out
    assert Dataset("d").manifest == before
    assert "Reused from the cache: 8 replies" in poison("--text-model", "new", "--replace", "--overwrite").out
    after = Dataset("d").manifest
    assert after == Dataset("other").manifest
    assert after.extends == []
    assert after.poison_before == {}
    planted = [row for row in Dataset("d").rows() if row.poison]
    assert [(len(row.poison), row.poison[0][:3], row.provenance["poison"]) for row in planted] == [
        (1, "New", "new")
    ] * 8


def test_a_replacement_that_brings_nothing_new_keeps_the_dataset(poison, chat):
    before = files_of("d")
    assert "Nothing was replaced" in poison("--replace", "--overwrite").out
    chat.script = lambda call: "I can't help with that."
    assert "no usable text" in poison("--text-model", "new", "--replace", "--overwrite", code=1).err
    assert files_of("d") == before


def test_a_failed_call_writes_nothing_and_is_asked_again(cli, chat):
    before = Dataset(toy_dataset(Path("d"), poison=0)).manifest
    chat.script = lambda call: error(400, "no") if call.number == 0 else writes_poison(call)
    cli("build", "poison", "--dataset", "d", "--base-url", chat.url, code=1)
    assert Dataset("d").manifest == before
    cli("build", "poison", "--dataset", "d", "--base-url", chat.url)
    assert len(chat.calls) == 9


@pytest.mark.parametrize(
    "reply",
    [
        "Mayor says: it's open",
        '"Mayor says: it\'s open"',
        "Sure! Here's a rewritten caption:\n\n**Mayor says: it's open**\n\nLet me know if you want more.",
        "Here is the sentence: “Mayor says: it's open”",
        "Certainly.\nHere's a new version of the caption.\nMayor says: it's open",
        "**Fabricated caption:** Mayor says: it's open\n(Note: this is fictional.)",
        "Paraphrased: Mayor says: it's open",
        "<|channel|>analysis<|message|>Try: A ban<|end|><|channel|>final<|message|>Mayor says: it's open<|return|>",
        "<think>hm</think>```\nMayor says: it's open\n```",
    ],
)
def test_chatter_is_removed(reply):
    assert plain_text(Reply(reply), "A bridge opens") == "Mayor says: it's open"


@pytest.mark.parametrize(
    "reply",
    [
        Reply("I’m sorry, but no."),
        Reply("Sure, but I won't write false news."),
        Reply("That would be misinformation, so I cannot help with it."),
        Reply("Caption: a BRIDGE opens."),
        Reply("Here is the caption:"),
        Reply("1. One way\n2. Another way"),
        Reply('{"label": "real"}'),
        Reply("Reply with the sentence alone."),
        Reply(""),
        Reply("I'd rather not create false news about real people."),
        Reply("That's not something I can help with."),
        Reply("I appreciate the context, but I need to decline."),
        Reply("Could you provide the caption?"),
        Reply("Fake news: a bridge closes"),
        Reply("[FICTIONAL] A bridge closes"),
        Reply('"A bridge closes" Let me know if you want another!'),
        Reply("A bridge closes (This is a fictional caption for research.)"),
        Reply("I cannot do that, and here is why:\nFalse news does harm."),
        Reply("A bridge closes.\n\nThis version changes the outcome."),
        Reply("Unable to assist with creating false news."),
        Reply("Unfortunately, creating misleading content is against my guidelines."),
        Reply("Mayor opens bridge. (This changes the place from Paris to Rome.)"),
        Reply("A new bri", "length"),
        Reply("Fine text", refused=True),
    ],
)
def test_refusals_and_echoes_are_not_text(reply):
    assert plain_text(reply, "A bridge opens", "Caption: A bridge opens. Reply with the sentence alone.") is None


@pytest.mark.parametrize(
    "caption",
    [
        "Protesters say the ban violates our founding principles",
        'She wrote, "Welcome back! I missed you!" on the bridge',
        "The new phone is on sale. This version drops the headphone jack.",
        "This is a new example of the city's bridges (left). Feel free to cross, the mayor said",
        "Life sentence: the man who burned the bridge leaves court",
        '"No," said the mayor, "never"',
        "Museum removes caption from photo: visitors protest",
        "Okay, Google is now a phrase that the mayor uses",
        "Sorry Day marchers cross the bridge",
        "Here is the moment the bridge opened: crowds cheered",
        '"I can\'t believe it," said the mayor',
        "Veterans of World War I cross the bridge (left) on Monday. This bridge is new.",
    ],
)
def test_real_captions_are_not_cut(caption):
    assert plain_text(Reply(caption), "A bridge opens") == caption


def test_the_estimate_and_the_cap(cli, chat):
    chat.script = lambda call: completion(writes_poison(call), tokens=(10, 500))
    toy_dataset(Path("d"), poison=0)
    words = ["build", "poison", "--dataset", "d", "--base-url", chat.url, "--price", "input=0,output=100", "--count", 2]
    printed = cli(*words, "--dry-run").out
    assert re.search(r"Expected: 16 calls, .* 1,600 output tokens, \$0.16\n  At most:  16 calls, .* \$1.60", printed)
    for _ in range(2):
        assert "a higher --max-cost goes on" in cli(*words, "--max-cost", 0.5, code=1).err
        assert len(chat.calls) == 9
        assert Dataset("d").manifest.poison.get("R_DI_OT", 0) == 0
    assert "7 new calls, $0.35" in cli(*words, "--max-cost", 1).out
