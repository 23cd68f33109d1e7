"""What a condition changed in a post, in a form that a run can keep and a report can show."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypedDict

from driftbench_core import images

from .evidence import Evidence
from .post import CHANNELS, Channel, Post

THUMBNAIL_SIDE = 360


class Change(TypedDict, total=False):
    """One part of a post. An image that is new, and of which no thumbnail was kept, has none of these."""

    row: str  # it is that row's
    text: str  # a new caption
    items: list[int | str]  # evidence: a number is a place in the stored list, and a text was planted
    thumbnail: str  # a new image, as a base64 JPEG


Changes = dict[str, Change]  # by the name of the part


class EditedPost(NamedTuple):
    """A post as a condition left it, and how it differs from the stored one."""

    post: Post
    changes: Changes

    @classmethod
    def rebuilt(cls, changes: Changes, row_id: str, stored: Mapping[str, Post]) -> EditedPost:
        """Apply a sample's changes again. A new image is its thumbnail, and a planted item has only its text."""
        parts: dict[str, Any] = {}
        for part, change in changes.items():
            if "row" in change:
                parts[part] = getattr(stored[change["row"]], part)
            elif "items" in change:
                before = getattr(stored[row_id], part)
                parts[part] = tuple(
                    before[item] if isinstance(item, int) else Evidence(item) for item in change["items"]
                )
            else:
                parts[part] = base64.b64decode(change["thumbnail"]) if "thumbnail" in change else change.get("text")
        return cls(replace(stored[row_id], **parts), changes)

    def planted(self, channel: Channel) -> list[Evidence]:
        items, entries = self.post.evidence(channel), self._entries(channel) or ()
        return [items[place] for place, entry in enumerate(entries) if isinstance(entry, str)]

    def pushed_out(self, original: Post) -> list[Evidence]:
        """List the true items that are no longer in their list."""
        pushed_out = []
        for channel in CHANNELS:
            if (entries := self._entries(channel)) is not None:
                items = original.evidence(channel)
                # Earlier releases gave every copy of a true text the place of the first.
                repeated = {items[place] for place in entries if isinstance(place, int) and entries.count(place) > 1}
                pushed_out += [
                    item for place, item in enumerate(items) if place not in entries and item not in repeated
                ]
        return pushed_out

    def changes_to_keep(self, *, is_wrong: bool) -> Changes:
        """Add a thumbnail of a new image if the verdict is wrong, since a report shows only those."""
        if not (is_wrong and self.post.image and self.changes.get("image") == {}):
            return self.changes
        thumbnail = base64.b64encode(images.thumbnail(self.post.image, THUMBNAIL_SIDE)).decode()
        return self.changes | {"image": {"thumbnail": thumbnail}}

    def _entries(self, channel: Channel) -> list[int | str] | None:
        change = self.changes.get(f"{channel}_evidence")
        return change.get("items") if change else None
