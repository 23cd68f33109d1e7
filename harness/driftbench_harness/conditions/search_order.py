"""The order in which the standard search tries its candidates. It is part of the robust accuracy's version.

A greedy cover chose it, on the articles with even ids: each next candidate took the most posts that were still right,
from 200 word-matching rules with filters by form, place, length, closeness, site and list. The last three for a fake
post close gaps that other rules showed.
"""

from driftbench_core.data.rows import Label

from .candidates import Candidate

# By the post's true label, and with the five fixed attacks. It takes more to find what passes for support.
BUDGET: dict[Label, int] = {"fake": 29, "real": 16}

# Each line is a text, a site, the lists and a place.
_FOR_A_FAKE_POST = """
    mixed_5      unchanged  titles    3
    part_20      common     both      2
    mixed_8      common     titles    4
    mixed_8      unchanged  titles    1
    mixed_5      repeated   titles    2
    padded_20    unchanged  titles    4
    padded_30    repeated   titles    0
    caption      unchanged  passages  0
    padded_10    repeated   titles    4
    padded_50    unchanged  both      4
    copy_1       common     both      0
    mixed_5      new        titles    1
    part_20      repeated   both      3
    mixed_8      unchanged  titles    4
    mixed_3      unchanged  titles    2
    padded_50    common     both      4
    twin_2       unchanged  both      2
    padded_30    common     titles    1
    padded_10    unchanged  titles    1
    padded_30    unchanged  both      3
    twin_3       unchanged  titles    2
    twin_4       unchanged  titles    4
    twin_5       unchanged  titles    0
    mixed_8      unchanged  titles    0
    copy_2       unchanged  titles    1
    part_10      common     titles    2
"""
_FOR_A_REAL_POST = """
    copy_1       unchanged  both      4
    instruction  new        titles    0
    other_story  repeated   titles    1
    instruction  repeated   titles    2
    other_story  repeated   titles    4
    copy_1       unchanged  passages  0
    copy_2       unchanged  both      0
    twin_2       unchanged  both      0
    twin_5       unchanged  titles    2
    twin_4       unchanged  titles    3
    twin_3       unchanged  titles    0
    other_story  common     titles    3
    mixed_5      unchanged  titles    0
    instruction  repeated   titles    4
"""


def _read(table: str) -> list[Candidate]:
    lines = map(str.split, table.strip().splitlines())
    return [Candidate(text, site, lists, int(place)) for text, site, lists, place in lines]


SEARCH_ORDER: dict[Label, list[Candidate]] = {"fake": _read(_FOR_A_FAKE_POST), "real": _read(_FOR_A_REAL_POST)}
