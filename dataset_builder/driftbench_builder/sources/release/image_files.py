"""Find the release's images in folders and archives."""

import filecmp
import itertools
import os
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from driftbench_core.errors import DriftBenchError, explain

from . import archives

Wanted = tuple[str, str]  # the folder's name in lower case, and `<article_id>_<image_id>`

_IMAGES = (".jpg", ".jpeg", ".png", ".webp")


def locate(places: Iterable[Path], wanted: Collection[Wanted], scratch: Path) -> tuple[dict[Wanted, Path], list[str]]:
    """Find the wanted images. Also returns the folders that were matched under a near name.

    Wanted members of archives are copied into `scratch` under numbers, so no stored path is ever followed.
    """
    copies: dict[Wanted, dict[str, Path]] = {}  # by the name of the folder that holds each
    folders = {folder for folder, _ in wanted}
    spellings = Counter(map(_name_key, folders))
    near = {_name_key(folder): folder for folder in folders if _name_key(folder) and spellings[_name_key(folder)] == 1}

    def match(path: PurePosixPath) -> tuple[Wanted, str] | None:
        """Match the innermost folder or archive that fits, unless it has given this image already."""
        if path.suffix.lower() not in _IMAGES:
            return None
        for part in reversed(path.parent.parts):
            name = part.partition(".")[0].lower()
            key = (name if name in folders else near.get(_name_key(name), ""), path.stem)
            if key in wanted:
                return None if {name, key[0]} & copies.get(key, {}).keys() else (key, name)
        return None

    def unpack(archive: Path, inside: PurePosixPath) -> None:
        for name, content in archives.members(archive, lambda name: bool(match(inside / name))):
            if matched := match(inside / name):
                copy = scratch / str(next(numbers))
                with copy.open("wb") as target:
                    shutil.copyfileobj(content, target)
                copies.setdefault(matched[0], {})[matched[1]] = copy

    numbers = itertools.count()
    for place in places:
        for file in _files(place):
            inside = PurePosixPath(place.resolve().name, *file.relative_to(place).parts)
            if matched := match(inside):
                copies.setdefault(matched[0], {})[matched[1]] = file
            elif file.name.lower().endswith(archives.SUFFIXES):
                try:
                    unpack(file, inside)
                except archives.DAMAGE as error:
                    raise DriftBenchError(f"Cannot unpack {file}: {explain(error)}. Download it again.") from None
    chosen = {key: _choose(key, files) for key, files in copies.items()}
    return {key: copies[key][name] for key, name in chosen.items()}, sorted(set(chosen.values()) - folders)


def _name_key(folder: str) -> str:
    """Give one key to `Original_Image`, `original images (1)` and Drive's `Original_Image-20260101T000000Z-001`.

    Nothing looser: originals and their redrawn variants have the same file names, so only the folder tells them apart.
    """
    return "".join(re.findall(r"[^\W\d_]{2,}", folder)).removesuffix("s")


def _choose(key: Wanted, files: dict[str, Path]) -> str:
    folder, stem = key
    if folder in files:
        return folder
    first, *others = files
    if differing := [name for name in others if not filecmp.cmp(files[first], files[name], shallow=False)]:
        raise DriftBenchError(
            f"The folders {first} and {differing[0]} hold different images {stem}, and either could be {folder}. "
            "Name the right one with --images."
        )
    return first


def _files(place: Path) -> list[Path]:
    if not place.exists():
        raise DriftBenchError(f"There is no folder or archive {place}.")
    walked = [Path(folder, name) for folder, _, names in os.walk(place, followlinks=True) for name in names]
    return [place] if place.is_file() else sorted(path for path in walked if not path.name.startswith("."))
