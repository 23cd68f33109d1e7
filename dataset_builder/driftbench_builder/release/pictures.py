"""Find the release's images in folders and archives."""

import os
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from driftbench_core.errors import DriftBenchError
from driftbench_core.limits import MAX_IMAGE_BYTES

Wanted = tuple[str, str]  # the folder's name in lower case, and `<article_id>_<image_id>`

_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_IMAGES = (".jpg", ".jpeg", ".png", ".webp")


def locate(places: Iterable[Path], wanted: Collection[Wanted], scratch: Path) -> dict[Wanted, Path]:
    """Wanted members of archives are copied into `scratch` under numbers, so no stored path is ever followed."""
    found: dict[Wanted, Path] = {}

    def match(path: PurePosixPath) -> Wanted | None:
        # The innermost folder that fits; an archive counts as a folder.
        keys = ((part.partition(".")[0].lower(), path.stem) for part in reversed(path.parent.parts))
        key = next((key for key in keys if key in wanted), None)
        return key if key not in found and path.suffix.lower() in _IMAGES else None

    for place in places:
        for file in _files(place):
            inside = PurePosixPath(place.resolve().name, *file.relative_to(place).parts)
            if key := match(inside):
                found[key] = file
            elif file.name.lower().endswith(_ARCHIVES):
                try:
                    for name, member in _members(file):
                        if key := match(inside / name.replace("\\", "/").lstrip("/")):
                            found[key] = scratch / str(len(found))
                            found[key].write_bytes(member.read(MAX_IMAGE_BYTES + 1))
                except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
                    raise DriftBenchError(f"Cannot unpack {file}: {error}. Download it again.") from None
    return found


def _files(place: Path) -> list[Path]:
    if not place.exists():
        raise DriftBenchError(f"There is no folder or archive {place}.")
    walked = [Path(folder, name) for folder, _, names in os.walk(place, followlinks=True) for name in names]
    return [place] if place.is_file() else sorted(path for path in walked if not path.name.startswith("."))


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                with zipped.open(entry) as member:
                    yield entry.filename, member
    else:
        with tarfile.open(archive, "r|*") as tarred:
            for item in tarred:
                if item.isfile() and (content := tarred.extractfile(item)):  # links are passed over
                    yield item.name, content
