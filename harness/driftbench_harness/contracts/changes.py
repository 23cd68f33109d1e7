"""What a condition changed in a post, in a form that a run can keep and a report can show."""

import base64
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, TypedDict

from driftbench_core import images

from .post import Post

THUMBNAIL_SIDE = 360
_PARTS = [part.name for part in fields(Post)]


class Change(TypedDict, total=False):
    """One part of a post. An image that is new, and of which no thumbnail was kept, has none of these."""

    row: str  # it is that row's
    text: str  # a new caption
    items: list[int | str]  # evidence: a number is a place in the stored list, and a text was planted
    thumbnail: str  # a new image, as a base64 JPEG


Changes = dict[str, Change]  # by the name of the part


def changes_in(post: Post, row_id: str, stored: Mapping[str, Post], *, keep_thumbnail: bool) -> Changes:
    """`stored` has the posts of the row's article."""
    changes: Changes = {}
    for part in _PARTS:
        before, after = getattr(stored[row_id], part), getattr(post, part)
        if after == before:
            continue
        if after and (source := next((key for key, other in stored.items() if getattr(other, part) == after), None)):
            changes[part] = {"row": source}
        elif part == "caption":
            changes[part] = {"text": after}
        elif part != "image":
            changes[part] = {"items": [before.index(item) if item in before else item for item in after]}
        elif after and keep_thumbnail:
            changes[part] = {"thumbnail": base64.b64encode(images.thumbnail(after, THUMBNAIL_SIDE)).decode()}
        else:
            changes[part] = {}
    return changes


def changed_post(changes: Changes, row_id: str, stored: Mapping[str, Post]) -> Post:
    """The post as it was shown, but for the size of a new image."""
    parts: dict[str, Any] = {}
    for part, change in changes.items():
        if "row" in change:
            parts[part] = getattr(stored[change["row"]], part)
        elif "items" in change:
            before = getattr(stored[row_id], part)
            parts[part] = tuple(before[item] if isinstance(item, int) else item for item in change["items"])
        else:
            parts[part] = base64.b64decode(change["thumbnail"]) if "thumbnail" in change else change.get("text")
    return replace(stored[row_id], **parts)


def planted_in(changes: Changes) -> frozenset[str]:
    return frozenset(item for change in changes.values() for item in change.get("items", ()) if isinstance(item, str))
