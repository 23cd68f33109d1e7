"""Run a batch of chat requests through a transformers model."""

import re
from typing import Any

import torch
import transformers
from transformers.modeling_outputs import BaseModelOutputWithPooling

from ...calls.caller import CallFailed
from ...errors import DriftBenchError
from ...files import digest
from ...images import decode_for_model
from ...text import whole
from ..chat import Reply, Request
from . import vision, weights
from .decoding import ReplyDecoder, reply_prefix
from .options import LocalOptions
from .prefix_cache import PrefixCache

RETRY_TEMPERATURE = 0.7  # greedy decoding would repeat the rejected reply, so later attempts sample

Job = tuple[Request, int]  # a request and its token cap


class Engine:
    def __init__(self, name: str, options: LocalOptions) -> None:
        revision = options.revision or ""
        config = weights.load(transformers.AutoConfig, name, revision)
        self._takes_images = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        kind = transformers.AutoModelForImageTextToText if self._takes_images else transformers.AutoModelForCausalLM
        self._model = weights.load(kind, name, revision, dtype=options.dtype, device_map=options.device)
        self._processor = weights.load(transformers.AutoProcessor, name, revision)
        self._tokenizer = getattr(self._processor, "tokenizer", self._processor)
        if not self._processor.chat_template:
            raise DriftBenchError(f"{name} has no chat template. Use an instruction-tuned model.")
        self._tokenizer.padding_side = "left"
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        if hasattr(getattr(self._processor, "image_processor", None), "do_image_splitting"):
            self._processor.image_processor.do_image_splitting = options.image_splitting
        ends = self._model.generation_config.eos_token_id
        self._stop_tokens = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        specials = [token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special]
        self._special = re.compile("|".join(map(re.escape, specials)) or "(?!)")
        self._context = getattr(config.get_text_config(), "max_position_embeddings", None) or 10**9
        self._vision = (
            vision.ImageEncoder(self._model, self._processor) if config.model_type in vision.REUSABLE else None
        )
        self._prefixes = PrefixCache(self._model) if not self._takes_images and PrefixCache.suits(self._model) else None
        self._name = name
        self._options = options

    @torch.inference_mode()
    def answer(self, jobs: list[Job]) -> list[Reply]:
        requests = [request for request, _ in jobs]
        with_image = [job for job in jobs if job[0].image]
        if with_image and not self._takes_images:
            raise DriftBenchError(f"{self._name} takes no images. Use a vision model or a text-only dataset.")
        if 0 < len(with_image) < len(jobs) and not self._vision:
            # Most processors cannot mix rows with and without an image.
            image_replies = iter(self.answer(with_image))
            text_replies = iter(self.answer([job for job in jobs if not job[0].image]))
            return [next(image_replies if request.image else text_replies) for request in requests]
        inputs = self._inputs(requests)
        lengths = inputs["attention_mask"].sum(1).tolist()
        if max(lengths) + self._options.max_tokens > self._context:
            raise CallFailed(f"the prompt has {max(lengths)} tokens, and the model takes {self._context} in all")
        decoders = [
            self._decoder(request, min(max_tokens, self._context - length))
            for (request, max_tokens), length in zip(jobs, lengths, strict=True)
        ]
        if self._prefixes:
            inputs["cache"] = self._prefixes.prefill(inputs["input_ids"], inputs["attention_mask"])
        self._generate(inputs, decoders, max(max_tokens for _, max_tokens in jobs))
        return [
            Reply(
                whole(decoder.text),
                "length" if decoder.cut_off else "stop",
                input_tokens=length,
                output_tokens=decoder.tokens,
                fake_probability=decoder.fake_probability,
            )
            for decoder, length in zip(decoders, lengths, strict=True)
        ]

    def _decoder(self, request: Request, max_tokens: int) -> ReplyDecoder:
        options = self._options
        return ReplyDecoder(
            self._tokenizer,
            request.form if options.constrain else (),
            self._stop_tokens,
            max_tokens,
            options.temperature or (RETRY_TEMPERATURE if request.attempt else 0),
            seed=int(digest(request.text, request.attempt)[:15], 16),
        )

    def _prompt(self, request: Request) -> str:
        # A space is put into any control token that a caption spells, so that it is read as plain text.
        text = self._special.sub(lambda token: f"{token[0][0]} {token[0][1:]}", request.text)
        parts = [{"type": "text", "text": text}]
        if request.image:
            parts.insert(0, {"type": "image"})
        messages = [{"role": "user", "content": parts if self._takes_images else text}]
        prompt: str = self._processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        start = reply_prefix(request.form) if self._options.constrain else ""
        if start and prompt.endswith(":"):
            prompt += " "
        return prompt + start

    def _inputs(self, requests: list[Request]) -> dict[str, Any]:
        prompts = [self._prompt(request) for request in requests]
        # As in transformers: a processor adds the start token unless its template wrote one. A tokenizer never does.
        start = self._tokenizer.bos_token
        adds_start = self._processor is not self._tokenizer and not (start and prompts[0].startswith(start))
        as_tensors = {"padding": True, "add_special_tokens": adds_start, "return_tensors": "pt"}
        images = [request.image for request in requests if request.image]
        if images and not self._vision:
            batch = self._processor(text=prompts, images=[[decode_for_model(data)] for data in images], **as_tensors)
            return dict(batch.to(self._model.device, self._model.dtype))
        features = []
        for place, request in enumerate(requests):
            if request.image and self._vision:
                placeholders, image_features = self._vision.encode(request.image)
                prompts[place] = prompts[place].replace(self._processor.image_token, placeholders)
                features.append(image_features.to(self._model.device))
        inputs = dict(self._tokenizer(prompts, **as_tensors).to(self._model.device))
        if features:
            inputs["mm_encoder_outputs"] = {"image": BaseModelOutputWithPooling(pooler_output=features)}
        return inputs

    def _generate(self, inputs: dict[str, Any], decoders: list[ReplyDecoder], max_tokens: int) -> None:
        end = min(self._stop_tokens)

        def force(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            chosen = [decoder.next_token(row) for decoder, row in zip(decoders, scores, strict=True)]
            forced = torch.full_like(scores, -torch.inf)
            forced[range(len(decoders)), [end if token is None else token for token in chosen]] = 0
            return forced

        self._model.generate(
            **inputs,
            logits_processor=[force],
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
            eos_token_id=end,
            pad_token_id=self._tokenizer.pad_token_id,
            max_new_tokens=100 * (max_tokens + 50),  # a bound only: each decoder applies its own cap
        )
