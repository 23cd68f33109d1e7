"""The reasons for which a run is not ranked with full runs."""

from enum import StrEnum


class Mark(StrEnum):
    """Says why a run is not ranked. The values are stored in runs and submissions."""

    INCOMPLETE = "incomplete"
    PARTIAL = "partial"
    LIMITED = "limited"
    TEXT_ONLY = "text-only"
    SAMPLE = "sample"
    CHANGED_ATTACK = "changed attack"
    FEWER_ROWS = "fewer rows"  # it left rows out of contamination which today's would cover
    # These concern the robust accuracy alone.
    REMEMBERS = "depends on earlier posts"
    SEARCHES_ELSEWHERE = "searches elsewhere"
    UPPER_BOUND = "upper bound"  # scored from a file, so no search was run
    # Only `verify` and the leaderboard give these.
    EARLIER_TEXTS = "earlier texts"  # its standard conditions planted other texts than they would now
    UNCHECKED = "not checked"
    COPY = "copy of"
