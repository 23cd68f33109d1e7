"""A chat request, its reply, and what answers one."""

import base64
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from math import inf
from typing import Any, NamedTuple

from ..errors import DriftBenchError
from ..files import digest

Message = dict[str, Any]  # in OpenAI's form, but an image part is {"type": "image", "image": BYTES}
Part = dict[str, Any]

_ROLES = ("system", "developer", "user", "assistant", "tool")


class Field(NamedTuple):
    """One key of the JSON object that a prompt asks for. Without choices it is free text."""

    name: str
    choices: tuple[str | int, ...] = ()


class Request:
    """The messages that a model is to answer, and the tools that it may call."""

    def __init__(
        self,
        prompt: str | Sequence[Mapping[str, Any]],
        image: bytes | None = None,
        form: tuple[Field, ...] = (),
        attempt: int = 0,
        *,
        tools: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        """`prompt` is a list of messages, or the text of one user message, which may have an `image`."""
        if isinstance(prompt, str):
            self.messages = [_user_message(prompt, image)]
        elif image or not prompt:
            raise DriftBenchError("A request needs at least one message, and its images go inside the messages.")
        else:
            self.messages = list(map(_checked_copy, prompt))
        self.tools = [deepcopy(dict(tool)) for tool in tools]
        self.form = form  # constrains a local model's reply; API models only read the prompt
        self.attempt = attempt  # raise it to ask the same thing again on purpose

        self.images: list[bytes] = []
        texts = []
        for message in self.messages:
            for part in parts_of(message):
                if part["type"] == "image":
                    self.images.append(part["image"])
                elif message["role"] != "assistant":
                    texts.append(part["text"])
        self.text = "\n\n".join(texts)  # of all messages but the model's own
        # Whether `text`, and at most one image after it, are all that the model is given.
        self.is_single_prompt = not tools and (
            isinstance(prompt, str) or self.messages == [_user_message(self.text, next(iter(self.images), None))]
        )

    def serialized(self) -> bytes:
        """The tools and messages as JSON, with a digest for each image."""
        return json.dumps([self.tools, self.messages], ensure_ascii=False, default=digest).encode()


def parts_of(message: Message) -> list[Part]:
    """A message's content as a list, whichever way it was given."""
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def image_first(message: Message) -> Message:
    """Put a message's only image before its text, so that requests about one image start alike."""
    is_text_then_image = [part["type"] for part in parts_of(message)] == ["text", "image"]
    return message | {"content": message["content"][::-1]} if is_text_then_image else message


def _user_message(text: str, image: bytes | None) -> Message:
    content = [{"type": "text", "text": text}, {"type": "image", "image": image}] if image else text
    return {"role": "user", "content": content}


def _checked_copy(message: Mapping[str, Any]) -> Message:
    """Copy a message, since its sender may go on changing the conversation while the request waits."""
    if message.get("role") not in _ROLES:
        raise DriftBenchError(f"A message's role is one of {', '.join(_ROLES)}, not {message.get('role')!r}.")
    content = message.get("content")
    if not (content is None or isinstance(content, str)):
        content = list(map(_checked_part, content))
    return {"role": message["role"], "content": content} | {
        name: deepcopy(message[name]) for name in sorted(message.keys() - {"role", "content"})
    }


def _checked_part(part: object) -> Part:
    match part:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "image", "image": bytes(image)}:
            return {"type": "image", "image": image}
        case {"type": "image_url", "image_url": {"url": str(url)}} if url.startswith("data:"):
            return {"type": "image", "image": base64.b64decode(url.partition(",")[2])}
    raise DriftBenchError(
        "A part of a message is a text, an image's bytes or a data URL. An image at an address cannot be priced or "
        "cached: download it."
    )


class Reply(NamedTuple):
    text: str
    finish_reason: str | None = "stop"
    refused: bool = False  # as marked by the API; a refusal in words is ordinary text
    input_tokens: int = 0
    output_tokens: int = 0  # thinking included
    model: str | None = None  # the name that the server answered under
    reasoning: str = ""  # scratch work that the server sent beside the text
    thinking_tokens: int = 0
    max_tokens: int | None = None  # the cap that it was written under; None for the most that the model can write
    parameters: dict[str, Any] | None = None  # as they were sent
    received: str | None = None  # the UTC date
    fake_probability: float | None = None  # where it chose between the labels real and fake, and the odds are known
    tier: str | None = None  # "batch", or the service tier that it was billed under
    cache_read_tokens: int = 0  # of the input, in the service's own cache
    cache_write_tokens: int = 0
    tool_calls: tuple[dict[str, Any], ...] = ()  # in OpenAI's form, with any signature that the service put on them
    thinking_state: dict[str, Any] | None = None  # the message's fields that must go back with the tools' results

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == "length"

    def as_message(self) -> Message:
        """The assistant's message that continues the conversation."""
        if not self.tool_calls:
            return {"role": "assistant", "content": self.text}
        message = {"role": "assistant", "content": self.text or None, "tool_calls": list(self.tool_calls)}
        return message | (self.thinking_state or {})

    def improves_on(self, other: Reply) -> bool:
        """Whether the other was cut off, and this one was not, or had more room."""
        return other.cut_off and (not self.cut_off or (self.max_tokens or inf) > (other.max_tokens or inf))


def tool_call(call_id: str, name: str, arguments: object) -> dict[str, Any]:
    """A tool call in OpenAI's form, whose arguments are a JSON text."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def arguments_of(call: Mapping[str, Any]) -> dict[str, Any]:
    """A tool call's arguments as an object. Malformed ones, which models do write, are kept as a text inside it."""
    text = call["function"].get("arguments") or "{}"
    with suppress(ValueError):
        if isinstance(arguments := json.loads(text) if isinstance(text, str) else text, dict):
            return arguments
    return {"invalid_json": text}


class Backend:
    """What answers requests: an API or local weights. The checks do nothing by default."""

    identity: dict[str, Any]  # all that can change a reply, as the user asked for it
    cache_identity: dict[str, Any]  # the same with the default token cap: a finished reply serves every cap
    version_1_identity: dict[str, Any]  # the identity in the keys of a cache of format 1
    max_tokens: int | None
    has_default_cap: bool
    concurrency: int
    tier: str | None = None  # the service tier that its calls ask for

    def check(self) -> None:
        """Raise, without a call, what is known to stop every call."""

    async def check_key(self) -> None:
        """Raise if the service rejects the key. It costs nothing."""

    async def served_weights(self) -> dict[str, Any] | None:
        """What a server says of the weights behind the model's name, if anything."""
        return None

    def accepts(self, cached: Reply) -> bool:
        """Whether a cached reply may be reused. If not, the request is sent again."""
        raise NotImplementedError

    async def complete(self, request: Request, max_tokens: int | None, shares_image: bool = False) -> Reply:
        """Get a reply. With `shares_image`, the first image is written to the prompt cache or read from it."""
        raise NotImplementedError

    async def close(self) -> None:
        """Release connections or weights."""
