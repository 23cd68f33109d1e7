"""What every `build` command shares: the flag that guards its folder, and what it prints at the end."""

from pathlib import Path
from typing import TYPE_CHECKING

from driftbench_core.terminal import echo
from driftbench_core.text import plural

from .flags import Parser, flag

if TYPE_CHECKING:
    from driftbench_core.data.manifest import Manifest


def add_overwrite(parser: Parser) -> None:
    flag(parser, "--overwrite", "replace a different dataset in that folder", action="store_true")


def show_built(manifest: Manifest, out: Path) -> None:
    kind = " (text-only)" if manifest.text_only else ""
    echo(f"Built {manifest.name}{kind} in {out}: {plural(sum(manifest.counts.values()), 'row')}.")
    echo("  " + ", ".join(f"{category} {count:,}" for category, count in manifest.counts.items()))
    if manifest.composed_counts:
        composed = ", ".join(f"{category} {count:,}" for category, count in manifest.composed_counts.items())
        echo(f"  Reworded fake posts for load_dataset, composed from these: {composed}")
    for note in manifest.notes:
        echo(f"  {note}")
    if manifest.dropped:
        echo(f"  Dropped: {plural(len(manifest.dropped), 'row')}; manifest.json gives the reason for each.")
