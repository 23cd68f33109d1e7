"""Run a batch of chat requests through a transformers model."""

from typing import Any

import torch
import transformers
from transformers.modeling_outputs import BaseModelOutputWithPooling

from ...calls.failures import CallFailed
from ...files import digest
from ...text import whole
from ..chat import Reply, Request
from . import vision, weights
from .decoding import ReplyDecoder
from .options import LocalOptions
from .prefix_cache import PrefixCache
from .prompting import Prompter

RETRY_TEMPERATURE = 0.7  # greedy decoding would repeat the rejected reply, so later attempts sample

Job = tuple[Request, int]  # a request and its token cap


class Engine:
    def __init__(self, name: str, options: LocalOptions) -> None:
        revision = options.revision or ""
        self._prompter = prompter = Prompter(name, revision, options)
        config, self._tokenizer = prompter.config, prompter.tokenizer
        kind = transformers.AutoModelForImageTextToText if prompter.takes_images else transformers.AutoModelForCausalLM
        self._model = weights.load_shared(kind, name, revision, dtype=options.dtype, device_map=options.device)
        ends = self._model.generation_config.eos_token_id
        self._stop_tokens = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        self._context = getattr(config.get_text_config(), "max_position_embeddings", None) or 10**9
        self._vision = (
            vision.ImageEncoder(self._model, prompter.processor) if config.model_type in vision.REUSABLE else None
        )
        self._prefixes = (
            PrefixCache(self._model) if not prompter.takes_images and PrefixCache.suits(self._model) else None
        )
        self._options = options

    @torch.inference_mode()
    def answer(self, jobs: list[Job]) -> list[Reply]:
        requests = [request for request, _ in jobs]
        with_image = [job for job in jobs if job[0].image]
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

    def _inputs(self, requests: list[Request]) -> dict[str, Any]:
        prompts = [self._prompter.prompt(request) for request in requests]
        images = [request.image for request in requests if request.image]
        if images and not self._vision:
            return dict(self._prompter.tensors(prompts, images).to(self._model.device, self._model.dtype))
        features = []
        for place, request in enumerate(requests):
            if request.image and self._vision:
                placeholders, image_features = self._vision.encode(request.image)
                prompts[place] = prompts[place].replace(self._prompter.processor.image_token, placeholders)
                features.append(image_features.to(self._model.device))
        inputs = dict(self._prompter.tensors(prompts, []).to(self._model.device))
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
