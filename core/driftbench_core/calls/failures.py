"""The ways in which one call can end with no answer."""


class CallFailed(Exception):
    """This call got no answer. Nothing is cached, and the other calls go on."""

    def __init__(self, message: str = "", wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait  # seconds, where the service named any


class MaybeBilled(CallFailed):
    """A failed call that the service may have billed. Under a cap, its worst case counts as spent."""


class Transient(CallFailed):
    """A failure that is worth another attempt."""


class Unreachable(Transient):
    """No connection was made."""


class LostReply(Transient, MaybeBilled):
    """The request went out, and no readable answer came back."""


class TimedOut(LostReply):
    """No reply came in time. The service may have more requests than it can serve."""


class RateLimited(CallFailed):
    """The service wants fewer calls."""

    cause = "rate limit"


class NoCapacity(RateLimited):
    """The flex tier has no room now. Fewer calls would not help."""

    cause = "lack of flex capacity"


class NotCached(CallFailed):
    """A dry run met a call that is not in the cache."""
