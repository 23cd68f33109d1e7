"""Models that think first: separate their reasoning from their answer, and detect when it used up the token cap."""

import re
import zlib

from .chat import Reply

_MARKER = re.compile(
    r"""
      (?P<quoted> ":\s*+"(?:[^"\\]|\\.)*+"(?=\s*+[,}]) )  # a JSON value, in which a marker is only text
    | (?P<opens> [<\[◁](?:\w{1,9}:)?(?:think|thinking|thought)[>\]▷] | <\|channel\|?>(?:analysis|thought) )
    | (?P<closes> [<\[◁]/(?:\w{1,9}:)?(?:think|thinking|thought)[>\]▷] | <\|channel\|>final | <channel\|>
        | assistantfinal )  # the last is a channel whose control tokens the server has stripped
    | <\|\w{1,30}\|>  # any other control token
    """,
    re.I | re.X,
)
_OPENS_WITH_JSON = re.compile(r"(?:```\w*+)?[\s\[]*+\{")
_LOOP_COMPRESSION = 5  # prose compresses to about a half, and a model that repeats itself to far less


def without_thinking(text: str) -> str:
    """The text without its reasoning blocks. A block that is never closed runs to the end."""
    if not any(sign in text for sign in "<[◁") and "assistantfinal" not in text.lower():  # most replies
        return text.strip()
    kept: list[str] = []
    start, is_open = 0, False
    for marker in _MARKER.finditer(text):
        if marker["quoted"]:
            continue
        if not is_open:
            kept.append(text[start : marker.start()])
        if marker["closes"] and not is_open:  # some templates open the tag in the prompt
            kept.clear()
        is_open = bool(marker["opens"]) or (is_open and not marker["closes"])
        start = marker.end()
    if not is_open:
        kept.append(text[start:])
    return "".join(kept).strip()


def ends_in_thinking(text: str) -> bool:
    """Whether what follows the text would be read as thinking."""
    return not without_thinking(text + "\0").endswith("\0")


def is_think_tag(token: str) -> bool:
    """Whether a token opens or closes a think block."""
    return without_thinking(f"a{token}b") in ("a", "b")


def open_think_tag(text: str) -> str:
    """The tag of the block that is open at the text's end, or the empty string."""
    if not ends_in_thinking(text):
        return ""
    start = max(place for place in range(len(text)) if ends_in_thinking(text[place:]))
    return next(text[start:end] for end in range(start, len(text) + 1) if ends_in_thinking(text[start:end]))


def opens_with_json(text: str) -> bool:
    return bool(_OPENS_WITH_JSON.match(text))


def needs_more_room(reply: Reply) -> bool:
    """Whether a reply was cut off, and its tokens went into neither a long answer nor a loop."""
    if not reply.cut_off or reply.refused:
        return False
    answer = without_thinking(reply.text)
    # A token is at least a character, so the rest went into thinking or a tool call.
    if len(answer) < reply.output_tokens or not answer or reply.tool_calls:
        return True
    end = answer[-2000:].encode()
    return not opens_with_json(answer) and len(end) < _LOOP_COMPRESSION * len(zlib.compress(end))
