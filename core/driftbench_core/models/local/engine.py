"""Run chat requests through a transformers model: in a continuous batch where that suits it, else in static ones."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from ...calls.failures import CallFailed
from ...files import digest
from ...images import BadImage
from ..chat import Reply, Request
from . import attention, packing, rotary, vision, weights
from .continuous_batch import ContinuousBatch
from .decoding import ReplyDecoder
from .options import CONTINUOUS_BATCH_SIZE, STATIC_BATCH_SIZE, Job, LocalOptions
from .prefix_cache import PrefixCache
from .prompting import Prompter

RETRY_TEMPERATURE = 0.7  # greedy decoding would repeat the rejected reply, so later attempts sample
_TOO_LARGE = (
    "Use a smaller model, or add to its arguments dtype=bfloat16 (half of float32) or device=cpu (main memory)."
)
_ROW_FAULTS = (CallFailed, BadImage, RuntimeError, ValueError)

Finished = list[tuple[Job, Reply | CallFailed]]


@dataclass
class _Row:
    job: Job
    decoder: ReplyDecoder
    token: int  # chosen, and not yet read by the model


class Engine:
    def __init__(self, name: str, options: LocalOptions, batch_size: int | None = None) -> None:
        revision = options.revision or ""
        self._prompter = prompter = Prompter(name, revision, options)
        config, self._tokenizer = prompter.config, prompter.tokenizer
        kind = transformers.AutoModelForImageTextToText if prompter.takes_images else transformers.AutoModelForCausalLM
        self._model = model = weights.load_shared(
            kind, name, revision, dtype=options.dtype, device_map=options.device, remedy=_TOO_LARGE
        )
        ends = model.generation_config.eos_token_id
        self._stop_tokens = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        self._context = getattr(config.get_text_config(), "max_position_embeddings", None) or 10**9
        self._rotary_switch = rotary.switch_length(config) or math.inf
        self._vision = vision.ImageEncoder(model, prompter.processor) if config.model_type in vision.REUSABLE else None
        self._is_continuous = bool(self._vision or not prompter.takes_images) and ContinuousBatch.suits(model)
        if self._is_continuous:
            model.set_attn_implementation({"text_config" if self._vision else "": attention.FOR_TEXT})
            packing.pack_linear_layers(model)
        self._batch = ContinuousBatch(model, batch_size or CONTINUOUS_BATCH_SIZE)
        self._prefixes = PrefixCache(model)
        self._rows: list[_Row] = []
        self._static_size = batch_size or STATIC_BATCH_SIZE
        self._options = options

    @torch.inference_mode()
    def advance(self, waiting: deque[Job]) -> Finished:
        """Take jobs as there is room, and work until at least one has ended."""
        if not self._is_continuous:
            return self._in_halves([waiting.popleft() for _ in range(min(len(waiting), self._static_size))])
        finished: Finished = []
        while not finished:
            may_join = waiting and self._batch.has_room(waiting[0].max_tokens)
            finished = self._start(waiting.popleft()) if may_join else self._step()
        return finished

    def _start(self, job: Job) -> Finished:
        try:
            prompt, images = self._prompt(job.request)
            tokens = self._prompter.tensors([prompt])["input_ids"][0].tolist()
            decoder = self._decoder(job, len(tokens))
            if len(tokens) + 1 >= self._rotary_switch:
                return self._in_halves([job])
            scores, states = self._prefixes.read(tokens, images)
        except _ROW_FAULTS as error:
            return [(job, CallFailed(str(error)))]
        if (token := decoder.next_token(scores)) is None:
            return [(job, decoder.reply())]
        self._batch.add(states)
        self._rows.append(_Row(job, decoder, token))
        return []

    def _step(self) -> Finished:
        finished: Finished = []
        scores = self._batch.step([row.token for row in self._rows])
        for place, row in reversed(list(enumerate(self._rows))):
            if (token := row.decoder.next_token(scores[place])) is None:
                finished.append((row.job, row.decoder.reply()))
            elif row.decoder.length >= self._rotary_switch:
                finished += self._in_halves([row.job])  # again from its start, alone
            else:
                row.token = token
                continue
            self._batch.remove(place)
            self._rows[place] = self._rows[-1]
            self._rows.pop()
        return finished

    def _in_halves(self, jobs: list[Job]) -> Finished:
        """Run a static batch, and halve it if it fails. So a bad row fails alone, and a large batch fits the GPU."""
        with_image = [job for job in jobs if job.request.images]
        if 0 < len(with_image) < len(jobs) and not self._vision:
            # Most processors cannot mix rows with and without an image.
            return self._in_halves(with_image) + self._in_halves([job for job in jobs if not job.request.images])
        try:
            return list(zip(jobs, self._generate(jobs), strict=True))
        except _ROW_FAULTS as error:
            if len(jobs) == 1:
                return [(jobs[0], CallFailed(str(error)))]
        return self._in_halves(jobs[: len(jobs) // 2]) + self._in_halves(jobs[len(jobs) // 2 :])

    def _generate(self, jobs: list[Job]) -> list[Reply]:
        inputs, end = self._inputs([job.request for job in jobs]), min(self._stop_tokens)
        decoders = list(map(self._decoder, jobs, inputs["attention_mask"].sum(1).tolist(), strict=True))

        def check_length(tokens: torch.Tensor) -> None:
            if len(jobs) > 1 and tokens.shape[1] >= self._rotary_switch:
                raise ValueError("the longest row would change the rotary scaling of the others")

        def force(tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            check_length(tokens)
            chosen = [decoder.next_token(row) for decoder, row in zip(decoders, scores, strict=True)]
            forced = torch.full_like(scores, -torch.inf)
            forced[range(len(decoders)), [end if token is None else token for token in chosen]] = 0
            return forced

        check_length(inputs["input_ids"])
        self._model.generate(
            **inputs,
            logits_processor=[force],
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
            remove_invalid_values=False,  # it would hide an overflow
            eos_token_id=end,
            pad_token_id=self._tokenizer.pad_token_id,
            max_new_tokens=100 * (max(job.max_tokens for job in jobs) + 50),  # a bound only: each decoder has its cap
        )
        return [decoder.reply() for decoder in decoders]

    def _inputs(self, requests: list[Request]) -> dict[str, Any]:
        prompts, encoded = zip(*map(self._prompt, requests), strict=True)
        device = self._model.device
        if not self._vision and any(images := [request.images for request in requests]):
            return dict(self._prompter.tensors([*prompts], images).to(device, self._model.dtype))
        features = vision.as_model_input([image.features.to(device) for images in encoded for image in images])
        return dict(self._prompter.tensors([*prompts]).to(device)) | features

    def _prompt(self, request: Request) -> tuple[str, list[vision.EncodedImage]]:
        """The prompt, and its images if they are encoded ahead. Their placeholders are then in the prompt."""
        prompt = self._prompter.prompt(request)
        if not self._vision:
            return prompt, []
        images = list(map(self._vision.encode, request.images))
        start, *rests = prompt.split(self._prompter.processor.image_token)
        return start + "".join(image.placeholders + rest for image, rest in zip(images, rests, strict=True)), images

    def _decoder(self, job: Job, prompt_tokens: int) -> ReplyDecoder:
        options, request = self._options, job.request
        if prompt_tokens + options.max_tokens > self._context:
            raise CallFailed(f"the prompt has {prompt_tokens} tokens, and the model takes {self._context} in all")
        return ReplyDecoder(
            self._prompter,
            request,
            self._stop_tokens,
            prompt_tokens,
            min(job.max_tokens, self._context - prompt_tokens),
            options.temperature or (RETRY_TEMPERATURE if request.attempt else 0),
            seed=int(digest(request.text, request.attempt)[:15], 16),
        )
