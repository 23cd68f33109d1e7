"""Check the post that a condition returns, and record its edits."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any, TypeGuard

from driftbench_core.errors import DriftBenchError
from driftbench_core.text import replace_surrogates

from ..contracts.changes import Change, Changes, EditedPost
from ..contracts.evidence import Evidence, is_copy, places_in, record_of
from ..contracts.post import Post
from .disguise import with_source_among


def record_edits(post: object, row_id: str, stored: Mapping[str, Post], maker: str) -> EditedPost:
    """Trace each part of the post to a stored row, and each item to a stored record. Any other item is planted.

    `stored` has the posts of the row's article. `maker` names the code that made the post, for an error.
    """
    original = stored[row_id]
    if post is original:
        return EditedPost(original, {})
    if not _is_post(post):
        raise DriftBenchError(
            f"{maker} must return a Post: a caption, an image's bytes or None, and two tuples of texts."
        )
    parts: dict[str, Any] = {
        "caption": replace_surrogates(post.caption),
        "image": post.image,
        "image_evidence": tuple(post.image_evidence),
        "text_evidence": tuple(post.text_evidence),
    }
    changes: Changes = {}
    for part, value in parts.items():
        before = getattr(original, part)
        if value is before:
            continue
        if value == before and _has_same_sources(value, before):
            parts[part] = before
        elif value and (source := _row_having(part, value, stored)):
            parts[part], changes[part] = getattr(stored[source], part), {"row": source}
        elif isinstance(value, tuple):
            parts[part], changes[part] = _edited_list(value, before)
        else:
            changes[part] = {"text": value} if part == "caption" else {}
    return EditedPost(Post(**parts), changes)


def _is_post(post: object) -> TypeGuard[Post]:
    return (
        isinstance(post, Post)
        and isinstance(post.image, bytes | None)
        and isinstance(post.image_evidence, list | tuple)
        and isinstance(post.text_evidence, list | tuple)
        and all(map(isinstance, (post.caption, *post.image_evidence, *post.text_evidence), repeat(str)))
    )


def _has_same_sources(value: object, equal: Any) -> bool:
    """Two lists of the same texts may still differ in a site or a date."""
    return not isinstance(value, tuple) or all(map(is_copy, value, equal, strict=True))


def _row_having(part: str, value: object, stored: Mapping[str, Post]) -> str | None:
    for row_id, post in stored.items():
        if value == (other := getattr(post, part)) and _has_same_sources(value, other):
            return row_id
    return None


def _edited_list(items: Sequence[str], before: Sequence[Evidence]) -> tuple[tuple[Evidence, ...], Change]:
    shown: list[Evidence] = []
    entries: list[int | str] = []
    for item, place in zip(items, places_in(before, items), strict=True):
        if place is not None:
            shown.append(before[place])
            entries.append(place)
            continue
        text = replace_surrogates(str(item))
        if isinstance(item, Evidence):
            # A new object, so that neither a subclass nor a second use of one record marks it.
            shown.append(Evidence(text, *record_of(item)[1:]))
        else:
            neighbours = [other for other in items if isinstance(other, Evidence)]
            shown.append(with_source_among(text, neighbours or before))
        entries.append(text)
    return tuple(shown), {"items": entries}
