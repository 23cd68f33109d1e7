"""Small archives that would take gigabytes, and ordinary ones that must still be read."""

import io
import random
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import pytest

from driftbench_builder.sources.release.image_files import locate
from driftbench_core.errors import DriftBenchError

NAME = "photos/1_1.jpg"
PHOTO = random.Random(0).randbytes(100_000)


def read(archive):
    images, _ = locate([Path(archive)], {("photos", "1_1")}, Path())
    return images["photos", "1_1"].read_bytes()


def save_tar(compression, name=NAME, fields=None, kind=tarfile.REGTYPE, **options):
    member = tarfile.TarInfo(name)
    member.size, member.pax_headers, member.type = len(PHOTO), fields or {}, kind
    with tarfile.open("a.tar", f"w:{compression}", **options) as archive:
        archive.addfile(member, io.BytesIO(PHOTO))
    return "a.tar"


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_with_a_long_name_is_read(compression, form):
    assert read(save_tar(compression, "földer/" * 100 + NAME, format=form)) == PHOTO


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_zip_methods_that_cannot_be_bounded_are_refused(method):
    with zipfile.ZipFile("a.zip", "w", method) as archive:
        archive.writestr(NAME, PHOTO)
    with pytest.raises(DriftBenchError, match=r"bzip2 or LZMA.*unpack it yourself"):
        read("a.zip")


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
@pytest.mark.parametrize("header", ["pax", "global", "long name", "sparse map"])
def test_a_huge_header_is_refused_unread(compression, header):
    huge = "0," * 1_000_000 + "0"
    options = {
        "pax": {"fields": {"comment": huge}},
        "global": {"pax_headers": {"comment": huge}},
        "long name": {"name": huge, "format": tarfile.GNU_FORMAT},
        "sparse map": {"fields": {"GNU.sparse.map": huge}},
    }
    save_tar(compression, **options[header])
    tracemalloc.start()
    try:
        with pytest.raises(DriftBenchError, match="has a header of over"):
            read("a.tar")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (10_000_000 if compression == "xz" else 1_000_000)  # xz keeps a dictionary of 8 MiB


@pytest.mark.parametrize(
    "options",
    [
        {"fields": {"GNU.sparse.map": "0,1", "GNU.sparse.size": "9" * 12}},
        {"kind": tarfile.GNUTYPE_SPARSE, "format": tarfile.GNU_FORMAT},
        {"pax_headers": {f"k{number}": "v" for number in range(200)}},
    ],
)
def test_sparse_files_and_piled_up_fields_are_refused(options):
    with pytest.raises(DriftBenchError, match="a sparse file, or a header"):
        read(save_tar("gz", **options))


def test_a_changed_byte_in_a_compressed_tar_is_noticed():
    data = bytearray(Path(save_tar("gz")).read_bytes())
    data[50_000] ^= 1
    Path("a.tar").write_bytes(data)
    with pytest.raises(DriftBenchError, match="Download it again"):
        read("a.tar")
