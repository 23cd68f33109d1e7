"""Who is making each paid call, and what has been spent. Both are in the cache, so all commands share them.

A call is claimed before it is sent. Under a cap, the claim adds its worst case to an account, and settling puts the
bill in its place. So whatever a killed command had in flight stays spent, as the service may have billed it.
"""

import math
import sqlite3
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

from ..errors import DriftBenchError
from ..files import digest
from ..locks import LockHeld, file_lock
from ..terminal import warn
from ..text import dollars
from .attempts import CapReached
from .cache import Cache

_DOLLAR = 10**9  # amounts are stored as whole numbers, so that running totals do not drift
_SHARE_IN_FLIGHT = 0.1  # of the cap, which is all that one kill can take


class Claimed(Exception):
    """The call is being made already: by this batch, or else by a running command."""

    def __init__(self, batch: str | None) -> None:
        self.batch = batch


class Ledger:
    def __init__(self, cache: Cache, cap: float | None = None, scope: str = "") -> None:
        """Open the ledger of a `scope`, such as a dataset. A scope has an account for each model or service."""
        if cap is not None and not 0 <= cap < math.inf:
            raise DriftBenchError("--max-cost is a number of dollars, such as 50 or 0.25.")
        self.cache = cache
        self.cap = cap
        self.accounts = {scope}  # all that count towards the cap
        self.paid: set[str] = set()  # the keys of the calls that this command has paid for
        self.collectors: set[object] = set()  # that wait for batches, which will free what they hold
        self._scope = scope
        self._in_flight: dict[str, int] = {}  # what this command's ordinary calls hold
        self._command = uuid.uuid4().hex
        self._closing = ExitStack()
        self._closing.callback(self._lock_file(self._command).unlink, missing_ok=True)
        self._closing.enter_context(file_lock(self._lock_file(self._command), 0, ""))
        self._other_commands()

    def close(self) -> None:
        self._closing.close()

    def open_account(self, *service: object) -> str:
        """Count a service's spending towards the cap. Until it next bills, all commands send one call at a time."""
        self.accounts.add(account := digest(self._scope, service))
        if self.cap is not None:
            with self.cache.transaction() as db:
                db.execute(
                    "INSERT INTO accounts (name) VALUES (?) ON CONFLICT (name) DO UPDATE SET is_tested = 0", [account]
                )
        return account

    @property
    def spent(self) -> float:
        """The dollars spent, without what is held for calls and batches that are under way."""
        return self._sum("total - held") / _DOLLAR

    def claim(self, key: str, account: str, max_cost: float, batch: str | None = None) -> bool:
        """Claim a call of at most `max_cost` dollars. False if it has to wait. Raises `Claimed` or `CapReached`."""
        with self.cache.transaction() as db:
            holder = db.execute("SELECT command, batch FROM claims WHERE key = ?", [key]).fetchone()
            hold, fits, is_due = self._plan_hold(db, account, max_cost, bool(batch)) if max_cost else (0, True, True)
            if fits and is_due and not holder:
                command = None if batch else self._command
                db.execute("INSERT INTO claims VALUES (?, ?, ?, ?, ?)", [key, command, batch, account, hold])
                if hold:
                    db.execute(
                        "UPDATE accounts SET total = total + ?1, held = held + ?1 WHERE name = ?2", [hold, account]
                    )
                    if command:
                        self._in_flight[key] = hold
                return True
        if holder and (holder[1] or self._is_running(holder[0])):
            raise Claimed(holder[1])
        may_be_freed = holder or self._in_flight or self._other_commands() & self.accounts or self.collectors
        if not (fits or may_be_freed):
            raise CapReached
        return False

    def settle(self, key: str, billed: float | None, *, is_answered: bool = False) -> None:
        """End a claim. If the bill is not known, its worst case stays spent."""
        self._in_flight.pop(key, None)
        with suppress(DriftBenchError), self.cache.transaction() as db:  # the next claim reports a fault
            claim = db.execute("SELECT account, held FROM claims WHERE key = ? AND held", [key]).fetchone()
            db.execute("DELETE FROM claims WHERE key = ?", [key])
            if claim:
                account, hold = claim
                self._record_bill(db, account, hold, hold if billed is None else round(billed * _DOLLAR), is_answered)

    def claims_of(self, *batches: str) -> set[str]:
        query = f"SELECT key FROM claims WHERE batch IN ({', '.join('?' * len(batches))})"
        return {key for (key,) in self.cache.select(query, *batches)}

    def __str__(self) -> str:
        spent = dollars(self._sum("total") / _DOLLAR)
        return f"{spent} of the cap of {dollars(self.cap)} is spent, earlier commands on this data and model included"

    def _plan_hold(
        self, db: sqlite3.Connection, account: str, max_cost: float, is_batch: bool
    ) -> tuple[int, bool, bool]:
        """The amount to hold for a call, whether it fits under the cap, and whether the call may go now."""
        query = "SELECT is_tested, largest_excess FROM accounts WHERE name = ?"
        is_tested, excess = db.execute(query, [account]).fetchone()
        cap = round((self.cap or 0) * _DOLLAR)
        hold, room = max(round(max_cost * _DOLLAR), 2 * excess, 1), cap - self._sum("total")
        # A lone claim is someone's first call. Its bill is waited for, unless it is in a batch that nothing collects.
        query = "SELECT batch FROM claims WHERE account = ? AND held LIMIT 2"
        others = [] if is_tested else db.execute(query, [account]).fetchall()
        awaits_first_bill = len(others) == 1 and (others[0][0] is None or self.collectors)
        # A service that has passed its bound has none, so its calls thin out as the cap comes near.
        max_in_flight = _SHARE_IN_FLIGHT * (room if excess else cap)
        is_crowded = not is_batch and self._in_flight and sum(self._in_flight.values()) + hold > max_in_flight
        return hold, hold <= room, not (awaits_first_bill or is_crowded)

    def _record_bill(self, db: sqlite3.Connection, account: str, hold: int, bill: int, is_answered: bool) -> None:
        (excess,) = db.execute("SELECT largest_excess FROM accounts WHERE name = ?", [account]).fetchone()
        if is_answered and bill != hold and bill > (excess or hold):
            if not excess:
                billed, due = dollars(bill / _DOLLAR), dollars(hold / _DOLLAR)
                warn(f"A service billed {billed} where at most {due} was due. Twice its largest bill is now held back.")
            excess = bill
        db.execute(
            "UPDATE accounts SET total = total + ?, held = held - ?, largest_excess = ?, is_tested = is_tested OR ? "
            "WHERE name = ?",
            [bill - hold, hold, excess, is_answered and bill > 0, account],
        )

    def _sum(self, amount: str) -> int:
        query = f"SELECT total({amount}) FROM accounts WHERE name IN ({', '.join('?' * len(self.accounts))})"
        return int(self.cache.select(query, *self.accounts)[0][0])

    def _other_commands(self) -> set[str]:
        """The accounts in which running commands hold money."""
        holders = self.cache.select("SELECT DISTINCT command, account, held > 0 FROM claims WHERE batch IS NULL")
        return {account for command, account, is_holding in holders if self._is_running(command) and is_holding}

    def _is_running(self, command: str) -> bool:
        """Whether a command still holds its lock. If it has died, its claims are ended."""
        try:
            with file_lock(self._lock_file(command), 0, ""):
                for (key,) in self.cache.select("SELECT key FROM claims WHERE command = ?", command):
                    self.settle(key, None)
        except LockHeld:
            return True
        self._lock_file(command).unlink(missing_ok=True)
        return False

    def _lock_file(self, command: str) -> Path:
        return self.cache.folder / f"command-{command}.lock"
