"""Write a batch's requests, read its results, and learn from them which parameters the model takes."""

import json
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from typing import Any

from ...calls.failures import CallFailed, MaybeBilled, RateLimited, Transient
from ...calls.ledger import Ledger
from ...errors import DriftBenchError
from ..api.backend import ApiBackend
from ..api.parameters import TIER
from ..chat import Reply, Request
from ..cost.meter import Meter
from ..cost.prices import BATCH
from ..reply_store import ReplyStore, encoded
from ..token_cap import TokenCap
from ..usage import Usage
from .service import OpenBatch, ResultLine

ATTEMPTS = 3  # batches that a request may be in
_HEADROOM = 3  # a cut-off row is paid for twice, so the token cap is kept this many times above what replies use


@dataclass
class ResultReader:
    backend: ApiBackend
    meter: Meter
    ledger: Ledger
    store: ReplyStore
    token_cap: TokenCap
    failures: dict[str, CallFailed] = field(default_factory=dict)  # of the calls that are given up
    payers: dict[str, Usage] = field(default_factory=dict)  # by key
    last_payer: Usage = field(default_factory=Usage)
    has_replied: bool = False
    _attempts: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._parameters_key = f"needs/{self.store.prefix}/{self.token_cap.asked}/{self.token_cap.is_default}"
        learned = self.meter.tier == BATCH and self.ledger.cache.note(self._parameters_key)
        self.knows_parameters = bool(learned)
        if learned:
            self.token_cap.learned, self.token_cap.ceiling, cap_name, names = json.loads(learned)
            accepted = {name: value for name, value in self.backend.parameters.values.items() if name in names}
            self.backend.parameters = replace(self.backend.parameters, values=accepted, cap_name=cap_name)

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters that a request is sent with now."""
        return self.backend.parameters.recorded(self.token_cap.tokens)

    async def body(self, request: Request) -> dict[str, Any]:
        body = await self.backend.body(request, self.backend.parameters, self.token_cap.tokens)
        return {name: value for name, value in body.items() if name != TIER}

    async def read(
        self, batch: OpenBatch, keys: set[str], sources: list[AsyncIterator[ResultLine]]
    ) -> DriftBenchError | None:
        """Store the results of these keys, and take them out of the set. Returns any error that stops the run."""
        stop, has_fitted, was_cut_off = None, False, False
        is_current = batch.parameters == self.parameters  # else it shows nothing about these
        async for key, status, body in (row for results in sources async for row in results if row.key in keys):
            keys.remove(key)
            try:
                reply = self._reply(batch, status, body)
            except (CallFailed, DriftBenchError) as error:
                self.ledger.settle(key, None if isinstance(error, MaybeBilled) else 0)
                if isinstance(error, CallFailed):
                    self.count_failure(key, error)
                stop = stop or (error if isinstance(error, DriftBenchError) else None)
                continue
            self._store(key, reply)
            if self.token_cap.should_ask_again(reply):
                was_cut_off = True
            elif not reply.refused:
                has_fitted = True
                if reply.max_tokens and not reply.cut_off and _HEADROOM * reply.output_tokens > reply.max_tokens:
                    self.token_cap.raise_above(reply.max_tokens)
        if self.meter.tier == BATCH and (self.knows_parameters or (is_current and has_fitted and not was_cut_off)):
            self._save_parameters()
        return stop

    def count_failure(self, key: str, error: CallFailed) -> None:
        """Count a failed attempt. The call is asked for again, unless the failure is permanent or the last."""
        self._attempts[key] += 1
        if not isinstance(error, Transient | RateLimited) or self._attempts[key] >= ATTEMPTS:
            self.failures[key] = CallFailed(str(error))

    def _reply(self, batch: OpenBatch, status: int, body: Any) -> Reply:
        """Read one result. A default that the model rejects is dropped, and the request is then sent again."""
        backend, cap = self.backend, self.token_cap
        result = backend.read(backend.connection.response(status, json.dumps(body), {}))
        if isinstance(result, Reply):
            return result._replace(max_tokens=batch.max_tokens, parameters=batch.parameters, tier=BATCH)
        if batch.parameters == self.parameters:
            backend.parameters, lowered = backend.adapted(backend.parameters, cap.tokens, result)
            if lowered and lowered != cap.tokens:
                cap.learned = cap.ceiling = lowered
        raise Transient(result.message[:500])

    def _store(self, key: str, reply: Reply) -> None:
        """Cache and bill a reply. An earlier one stays if it is as good, since a run may rest on it."""
        earlier = self.store.decoded(existing := self.ledger.cache.get(key))
        if earlier is None or reply.improves_on(earlier):
            self.ledger.cache.put(key, encoded(reply), superseded=existing)
        self.ledger.settle(key, self.meter.billed(reply), is_answered=True)
        self.ledger.paid.add(key)
        self.payers.pop(key, self.last_payer).add_paid(reply)
        self.has_replied = True
        del self._attempts[key]

    def _save_parameters(self) -> None:
        self.knows_parameters, cap, parameters = True, self.token_cap, self.backend.parameters
        learned = [cap.learned, cap.ceiling, parameters.cap_name, list(parameters.values)]
        self.ledger.cache.put_note(self._parameters_key, json.dumps(learned))
