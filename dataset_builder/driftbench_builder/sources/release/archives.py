"""Read the members of zip and tar archives in bounded memory."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, cast

from driftbench_core.errors import DriftBenchError
from driftbench_core.limits import MAX_ARCHIVE_RATIO, MAX_IMAGE_BYTES, MAX_TAR_HEADER_BYTES, MAX_TAR_HEADER_FIELDS

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
# What the libraries raise for a damaged archive. tarfile lets built-in errors through from a bad sparse map.
DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, RuntimeError, ValueError, IndexError),
)

# These inflate only as much as is read. tarfile's own streams inflate a whole block, which can be gigabytes.
_OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}


def members(archive: Path, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and the content of each wanted file. Sizes are checked before anything is inflated."""
    read = _zip_members if archive.suffix.lower() == ".zip" else _tar_members
    return read(archive, is_wanted)


def _zip_members(archive: Path, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(archive) as zipped:
        entries = [entry for entry in zipped.infolist() if is_wanted(_relative(entry.filename))]
        _check_size(archive, sum(entry.file_size for entry in entries))
        # zipfile inflates the other methods past the size that a member declares.
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise _refusal(archive, "is compressed by another method than Deflate, such as bzip2 or LZMA")
        for entry in entries:
            with zipped.open(entry) as content:
                yield _relative(entry.filename), content


def _tar_members(archive: Path, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, IO[bytes]]]:
    with archive.open("rb") as file:
        opener = _OPENERS.get(file.read(3), open)
    with opener(archive, "rb") as file:
        stream = _TarStream(archive, file)
        with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r|") as tarred:
            while member := tarred.next():
                tarred.members.clear()  # type: ignore[attr-defined]  # tarfile would keep every header
                if member.issparse() or member.size < 0 or len(member.pax_headers) > MAX_TAR_HEADER_FIELDS:
                    raise _refusal(archive, "holds a sparse file, or a header unlike a photo's")
                stream.next_header = tarred.offset
                _check_size(archive, stream.next_header)  # passing over a member inflates it too
                name = _relative(member.name)
                if member.isfile() and is_wanted(name) and (content := tarred.extractfile(member)):  # not links
                    yield name, content
        file.read(1 << 20)  # past the padding is the checksum of a compressed archive


class _TarStream:
    """Limits the size of a header. tarfile reads PAX headers, long names and sparse maps into memory at any size."""

    def __init__(self, archive: Path, file: IO[bytes]) -> None:
        self.next_header = 0
        self._archive, self._file = archive, file

    def read(self, size: int) -> bytes:
        if self._file.tell() > self.next_header + MAX_TAR_HEADER_BYTES:
            raise _refusal(self._archive, f"has a header of over {MAX_TAR_HEADER_BYTES:,} bytes")
        return self._file.read(size)


def _check_size(archive: Path, unpacked: int) -> None:
    if unpacked > MAX_ARCHIVE_RATIO * archive.stat().st_size + MAX_IMAGE_BYTES:
        raise _refusal(archive, f"unpacks to over {MAX_ARCHIVE_RATIO} times its size, which photos do not")


def _refusal(archive: Path, cause: str) -> DriftBenchError:
    return DriftBenchError(f"{archive} {cause}. If you trust it, unpack it yourself and name the folder with --images.")


def _relative(name: str) -> str:
    return name.replace("\\", "/").lstrip("/")
