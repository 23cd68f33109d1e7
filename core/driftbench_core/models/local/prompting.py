"""From a request to a model's prompt and its tokens."""

import re
from typing import Any

import transformers

from ...errors import DriftBenchError
from ...images import decode_for_model
from ..chat import Field, Request
from . import think_blocks, weights
from .options import LocalOptions

_PROBE = "Any question?"


def field_prefix(field: Field) -> str:
    """The JSON that comes before a field's value."""
    is_number = bool(field.choices) and isinstance(field.choices[0], int)
    return f'"{field.name}": ' + ("" if is_number else '"')


class Prompter:
    def __init__(self, name: str, revision: str, options: LocalOptions | None) -> None:
        """Without options, the processor keeps its own settings."""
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
        self._hidden_tokens = {number for number, text in specials.items() if not think_blocks.is_tag(text)}
        self._constrains = bool(options and options.constrain)
        self._name = name

        # Thinking is judged on a fixed question, so that no caption can open or close a block.
        default = self._render(_PROBE, self.takes_images)
        self._switch = {"enable_thinking": False} if self._constrains else {}
        probe = self._render(_PROBE, self.takes_images, **self._switch)
        tag = think_blocks.opening_tag(probe.rpartition(_PROBE)[2])
        self._closing = think_blocks.closing(tag) if tag and self._constrains else ""
        if self._constrains and think_blocks.is_open(tag + self._closing):
            raise DriftBenchError(f"{name} always thinks before it answers. Add constrain=false to its arguments.")
        self.open_think_tag = "" if self._constrains else tag
        has_special_tags = len(self._hidden_tokens) < len(specials)
        self.handles_thinking = bool(tag) or (probe != default if self._constrains else has_special_tags)

    def prompt(self, request: Request) -> str:
        if request.image and not self.takes_images:
            raise DriftBenchError(f"{self._name} takes no images. Use a vision model or a text-only dataset.")
        # A space is put into any control token that a caption spells, so that it is read as plain text.
        text = self._special.sub(lambda token: f"{token[0][0]} {token[0][1:]}", request.text)
        prompt = self._render(text, bool(request.image), **self._switch) + self._closing
        # The start of the reply is known in advance, so it goes into the prompt.
        start = "{" + field_prefix(request.form[0]) if self._constrains and request.form else ""
        if start and prompt.endswith(":"):
            prompt += " "
        return prompt + start

    def tensors(self, prompts: list[str], images: list[bytes]) -> Any:
        """A padded batch. There is an image for every prompt, or for none."""
        # As in transformers: a processor adds the start token unless its template wrote one. A tokenizer never does.
        start = self.tokenizer.bos_token
        adds_start = self.processor is not self.tokenizer and not (start and prompts[0].startswith(start))
        as_tensors = {"padding": True, "add_special_tokens": adds_start, "return_tensors": "pt"}
        if images:
            return self.processor(text=prompts, images=[[decode_for_model(data)] for data in images], **as_tensors)
        return self.tokenizer(prompts, **as_tensors)

    def count(self, request: Request) -> int:
        return int(self.tensors([self.prompt(request)], [request.image] if request.image else [])["input_ids"].numel())

    def decode(self, tokens: list[int]) -> str:
        """The text without control tokens. Think tags stay, or thinking would be read as the answer."""
        return str(self.tokenizer.decode([token for token in tokens if token not in self._hidden_tokens]))

    def _render(self, text: str, has_image: bool, **variables: bool) -> str:
        parts = [{"type": "image"}] * has_image + [{"type": "text", "text": text}]
        messages = [{"role": "user", "content": parts if self.takes_images else text}]
        return str(
            self.processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False, **variables)
        )
