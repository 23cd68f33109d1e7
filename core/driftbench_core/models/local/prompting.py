"""From a request to a model's prompt and its tokens."""

import re
from collections.abc import Sequence
from typing import Any

import jinja2
import transformers

from ...errors import DriftBenchError
from ...images import decode_for_model
from ..chat import Field, Message, Request, arguments_of, image_first, parts_of
from ..thinking import ends_in_thinking, is_think_tag, open_think_tag
from . import weights
from .options import LocalOptions

_PROBE = "Any question?"


def field_prefix(field: Field) -> str:
    """The JSON that comes before a field's value."""
    is_number = bool(field.choices) and isinstance(field.choices[0], int)
    return f'"{field.name}": ' + ("" if is_number else '"')


class Prompter:
    def __init__(self, name: str, revision: str, options: LocalOptions | None) -> None:
        """Load a model's processor. Without options, it keeps its own settings."""
        self.config = weights.load(transformers.AutoConfig, name, revision)
        self.takes_images = type(self.config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        self.processor = weights.load(transformers.AutoProcessor, name, revision)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        if not self.processor.chat_template:
            raise DriftBenchError(f"{name} has no chat template. Use an instruction-tuned model.")
        self.tokenizer.padding_side = "left"
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        if options and hasattr(getattr(self.processor, "image_processor", None), "do_image_splitting"):
            self.processor.image_processor.do_image_splitting = options.image_splitting
        specials = {
            number: token.content for number, token in self.tokenizer.added_tokens_decoder.items() if token.special
        }
        self._special = re.compile("|".join(map(re.escape, specials.values())) or "(?!)")
        self._hidden_tokens = {number for number, text in specials.items() if not is_think_tag(text)}
        self._constrains = bool(options and options.constrain)
        self._name = name

        # Thinking is judged on a fixed question, so that no caption can open or close a block.
        question = Request(_PROBE, b"image" if self.takes_images else None).messages
        default = self._render(question)
        self._switch = {"enable_thinking": False} if self._constrains else {}
        probe = self._render(question, **self._switch)
        tag = open_think_tag(probe.rpartition(_PROBE)[2])
        self._closing = f"\n{tag[0]}/{tag[1:]}\n\n" if tag and self._constrains else ""  # <think> gives </think>
        if self._constrains and ends_in_thinking(tag + self._closing):
            raise DriftBenchError(f"{name} always thinks before it answers. Add constrain=false to its arguments.")
        self.open_think_tag = "" if self._constrains else tag
        has_special_tags = len(self._hidden_tokens) < len(specials)
        self.handles_thinking = bool(tag) or (probe != default if self._constrains else has_special_tags)

    def form(self, request: Request) -> tuple[Field, ...]:
        """The form that the reply is held to. A model that is held to one could call no tool."""
        return request.form if self._constrains and not request.tools else ()

    def prompt(self, request: Request) -> str:
        if request.images and not self.takes_images:
            raise DriftBenchError(f"{self._name} takes no images. Use a vision model or a text-only dataset.")
        prompt = self._render(request.messages, **self._switch)
        if request.tools:
            without_tools, prompt = prompt, self._render(request.messages, tools=request.tools, **self._switch)
            if prompt == without_tools:
                raise DriftBenchError(f"The chat template of {self._name} takes no tools. Use a model that calls them.")
        prompt += self._closing
        if form := self.form(request):  # the start of the reply is known in advance, so it goes into the prompt
            prompt += " " * prompt.endswith(":") + "{" + field_prefix(form[0])
        return prompt

    def tensors(self, prompts: list[str], images: Sequence[list[bytes]] = ()) -> Any:
        """Tokenize a padded batch. `images` has each prompt's images; either all prompts have any, or none has."""
        # As in transformers: a processor adds the start token unless its template wrote one. A tokenizer never does.
        start = self.tokenizer.bos_token
        adds_start = self.processor is not self.tokenizer and not (start and prompts[0].startswith(start))
        as_tensors = {"padding": True, "add_special_tokens": adds_start, "return_tensors": "pt"}
        if any(images):
            decoded = [list(map(decode_for_model, of_prompt)) for of_prompt in images]
            return self.processor(text=prompts, images=decoded, **as_tensors)
        return self.tokenizer(prompts, **as_tensors)

    def count(self, request: Request) -> int:
        return int(self.tensors([self.prompt(request)], [request.images])["input_ids"].numel())

    def decode(self, tokens: list[int]) -> str:
        """The text without control tokens. Think tags stay, or thinking would be read as the answer."""
        return str(self.tokenizer.decode([token for token in tokens if token not in self._hidden_tokens]))

    def _render(self, messages: list[Message], **variables: Any) -> str:
        turns = list(map(self._for_template, messages))
        try:
            return str(
                self.processor.apply_chat_template(turns, add_generation_prompt=True, tokenize=False, **variables)
            )
        except jinja2.TemplateError as error:
            raise DriftBenchError(f"The chat template of {self._name} refuses these messages: {error}") from None

    def _for_template(self, message: Message) -> Message:
        """Convert a message for a template: arguments become an object, and a text model's parts one text."""
        parts = [
            part | {"text": self._escaped(part["text"])} if part["type"] == "text" else {"type": "image"}
            for part in parts_of(image_first(message))
        ]
        turn = message | {"content": parts if self.takes_images else "\n".join(part["text"] for part in parts)}
        if calls := message.get("tool_calls"):
            turn["tool_calls"] = [
                call | {"function": call["function"] | {"arguments": self._escaped(arguments_of(call))}}
                for call in calls
            ]
        return turn

    def _escaped(self, value: Any) -> Any:
        """Put a space into any control token that a caption or a tool's result spells, so that it is plain text."""
        if isinstance(value, str):
            return self._special.sub(lambda token: f"{token[0][0]} {token[0][1:]}", value)
        if isinstance(value, dict):
            return {self._escaped(name): self._escaped(item) for name, item in value.items()}
        return list(map(self._escaped, value)) if isinstance(value, list) else value
