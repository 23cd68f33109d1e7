"""Choose a local model's tokens, holding it to the JSON form that a prompt asks for."""

import json
import math
import re
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any

import torch

from ...data.rows import LABELS
from ...text import replace_surrogates
from ..chat import Field, Reply, Request
from .prompting import Prompter, field_prefix
from .tool_calls import with_tool_calls

_CLOSING_QUOTE = re.compile(r'(?<!\\)(?:\\\\)*(")')


class ReplyDecoder:
    """Picks the tokens of one reply. It has its own random generator, so the rest of the batch cannot change it."""

    def __init__(
        self,
        prompter: Prompter,
        request: Request,
        stop_tokens: set[int],
        prompt_tokens: int,
        max_tokens: int,
        temperature: float,
        seed: int,
    ) -> None:
        self._text = ""
        self._prompt_tokens, self._tokens = prompt_tokens, 0
        self._is_cut_off = False
        self._fake_probability: float | None = None
        self._tokenizer, self._decode = prompter.tokenizer, prompter.decode
        self._open_think_tag = prompter.open_think_tag
        self._stop_tokens = stop_tokens
        self._max_tokens = max_tokens
        self._temperature = temperature
        self._random = torch.Generator().manual_seed(seed)
        self._scores = torch.empty(0)
        self._tools = request.tools
        self._last_text: list[int] = []  # the tokens of the latest free text
        self._steps = self._reply(prompter.form(request))

    @property
    def length(self) -> int:
        """The tokens of the prompt and of the reply so far."""
        return self._prompt_tokens + self._tokens

    def next_token(self, scores: torch.Tensor) -> int | None:
        """Choose the next token, or None once the reply is finished."""
        self._scores = scores
        token = next(self._steps, None)
        if token is not None:
            self._tokens += 1
        return token

    def reply(self) -> Reply:
        reply = Reply(
            replace_surrogates(self._text),
            "length" if self._is_cut_off else "stop",
            input_tokens=self._prompt_tokens,
            output_tokens=self._tokens,
            fake_probability=self._fake_probability,
        )
        if not self._tools:
            return reply
        written = self._open_think_tag + self._tokenizer.decode(self._last_text)
        return with_tool_calls(reply, written, self._tokenizer, self._tools)

    def _reply(self, form: Sequence[Field]) -> Generator[int]:
        if not form:
            self._text = yield from self._free_text(quoted=False)
            if self._is_cut_off:  # without the prompt's tag, unfinished thinking would be read as the answer
                self._text = self._open_think_tag + self._text
            return
        values: dict[str, Any] = dict.fromkeys((field.name for field in form), "")
        while form and not (self._max_tokens or form[-1].choices):  # nothing is left for the model to decide
            form, self._is_cut_off = form[:-1], True
        for place, field in enumerate(form):
            if place:
                yield from self._encode(" " + field_prefix(field))
            last = place == len(form) - 1
            if field.choices:
                values[field.name] = yield from self._choose(field.choices, last)
            else:
                values[field.name] = yield from self._free_text(quoted=True)
                if not last:
                    yield from self._encode('",')
        self._text = json.dumps(values, ensure_ascii=False)

    def _choose(self, choices: Sequence[str | int], last: bool) -> Generator[int, None, str | int]:
        rests = {choice: self._encode(json.dumps(choice).removeprefix('"') + ",") for choice in choices}
        if set(LABELS) <= rests.keys() and rests["real"][0] != rests["fake"][0]:
            scores = self._scores[[rests["real"][0], rests["fake"][0]]].cpu().double()  # MPS has no float64
            self._fake_probability = float(scores.softmax(-1)[1])
        while len(rests) > 1:
            allowed = sorted({tokens[0] for tokens in rests.values()})
            token = allowed[self._pick(self._scores[allowed])]
            rests = {choice: tokens[1:] for choice, tokens in rests.items() if tokens[0] == token}
            if last and len(rests) == 1:  # the model need not read it
                self._tokens += 1
            else:
                yield token
        ((choice, rest),) = rests.items()
        if not last:
            yield from rest
        return choice

    def _free_text(self, quoted: bool) -> Generator[int, None, str]:
        tokens = self._last_text = []
        for _ in range(self._max_tokens):
            token = self._pick(self._scores)
            if token in self._stop_tokens:
                break
            tokens.append(token)
            if quoted and '"' in self._decode([token]) and _CLOSING_QUOTE.search(self._decode(tokens)):
                break
            yield token
        else:
            self._is_cut_off = True
        text = self._decode(tokens)
        if quoted:
            if end := _CLOSING_QUOTE.search(text):
                text = text[: end.start(1)]
            with suppress(ValueError):
                text = json.loads(f'"{text}"', strict=False)
        return text.strip()

    def _pick(self, scores: torch.Tensor) -> int:
        # A maximum is NaN if any score is. Minus infinity alone is no fault: it is how models rule a token out.
        if not (math.isfinite(self._scores.max()) and math.isfinite(scores.max())):
            # It stops the run: the row's keys would spread NaN to the rows that reuse its prefix or its place.
            raise FloatingPointError(
                "its scores are NaN or infinite, as after an overflow in float16. Add dtype=float32 to its arguments. "
                "If it has that already, its weights are damaged."
            )
        if not self._temperature:
            return int(scores.argmax())
        chances = (scores.float().cpu() / self._temperature).softmax(-1)
        return int(torch.multinomial(chances, 1, generator=self._random))

    def _encode(self, text: str) -> list[int]:
        """Tokens for text in mid-reply. Some tokenizers put a space before whatever comes first."""
        start, both = (self._tokenizer.encode(part, add_special_tokens=False) for part in ("\n", "\n" + text))
        return list(both[len(start) :] if both[: len(start)] == start else both)
