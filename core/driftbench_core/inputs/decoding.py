"""Turn a file's bytes into text. Nothing is guessed: most bytes are valid in Windows-1252, Mac Roman and GBK alike."""

import json
import re
from pathlib import Path

from ..errors import DriftBenchError
from ..terminal import warn

_COMMON = {"cp1252": "Western Windows", "mac_roman": "Mac", "gbk": "Chinese Windows"}
_NOT_ASCII = re.compile(r"[^\0-\x7f]")


def decode(path: Path, data: bytes, encoding: str | None) -> str:
    """Decode by the byte-order mark, else by `encoding`. None is UTF-8, for a command that has no --encoding."""
    marked = json.detect_encoding(data)  # "utf-8" where there is no mark
    codec = encoding if encoding and marked == "utf-8" else marked
    try:
        text = data.decode(codec)
    except UnicodeDecodeError as error:
        line = len((error.object[: error.start] + b".").splitlines())
        offer = _readings(data, error.start) if encoding and marked == "utf-8" else "."
        name = codec.removesuffix("-sig").upper()
        raise DriftBenchError(f"{path}, line {line} is not {name} text. Save the file as UTF-8{offer}") from None
    if codec != marked and (first := _NOT_ASCII.search(text)):
        if _is_mostly_utf8(data):
            raise DriftBenchError(
                f"{path} holds UTF-8 text, which --encoding {codec} would garble. Save every file that this command "
                "reads as UTF-8 throughout, and leave out --encoding."
            )
        # A wrong encoding seldom fails, so the user is shown its reading.
        warn(f"{path} is read as {codec}: {text[max(0, first.start() - 20) : first.end() + 20]!r}")
    return text


def _readings(data: bytes, position: int) -> str:
    """Show the text around a position in each common encoding, so that the user can see which one is right."""
    before = re.split(rb"[\r\n]", data[max(0, position - 20) : position])[-1]
    excerpt = before + data[position : position + 20].splitlines()[0]
    return ", or pass the --encoding that it was saved in. The common ones read it as:" + "".join(
        f"\n  --encoding {name} ({system}): {excerpt.decode(name, 'replace')}" for name, system in _COMMON.items()
    )


def _is_mostly_utf8(data: bytes) -> bool:
    text = data.decode("utf-8", "replace")
    return len(text) - len(text.encode("ascii", "ignore")) > 2 * text.count("\ufffd")
