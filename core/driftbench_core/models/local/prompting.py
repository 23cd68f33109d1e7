"""From a request to a model's prompt and its tokens."""

import re
from typing import Any

import transformers

from ...errors import DriftBenchError
from ...images import decode_for_model
from ..chat import Request
from . import weights
from .decoding import reply_prefix
from .options import LocalOptions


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
        specials = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        self._special = re.compile("|".join(map(re.escape, specials)) or "(?!)")
        self._constrains = bool(options and options.constrain)
        self._name = name

    def prompt(self, request: Request) -> str:
        if request.image and not self.takes_images:
            raise DriftBenchError(f"{self._name} takes no images. Use a vision model or a text-only dataset.")
        # A space is put into any control token that a caption spells, so that it is read as plain text.
        text = self._special.sub(lambda token: f"{token[0][0]} {token[0][1:]}", request.text)
        parts = [{"type": "text", "text": text}]
        if request.image:
            parts.insert(0, {"type": "image"})
        messages = [{"role": "user", "content": parts if self.takes_images else text}]
        prompt: str = self.processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        start = reply_prefix(request.form) if self._constrains else ""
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
