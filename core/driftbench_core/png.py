"""PNG files whose metadata Pillow refuses to inflate."""

import struct
import zlib
from contextlib import suppress

from PIL import PngImagePlugin

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_METADATA = (b"tEXt", b"zTXt", b"iTXt", b"iCCP")


def without_large_metadata(data: bytes) -> bytes:
    """The file less each text or profile that is over Pillow's limits. Other files come back as they are.

    `datasets` and many model servers also read images with Pillow, so raising its limits here would not be enough.
    """
    if not data.startswith(_SIGNATURE):
        return data
    kept, kept_from = [], 0
    allowed_bytes = PngImagePlugin.MAX_TEXT_MEMORY
    start = len(_SIGNATURE)
    while start + 12 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        if kind == b"IEND" or (end := start + 12 + length) > len(data):
            break
        if kind in _METADATA:
            inflated = _inflated_size(kind, data[start + 8 : end - 4]) if allowed_bytes >= 0 else 0
            allowed_bytes -= inflated or length
            if allowed_bytes < 0 or inflated > PngImagePlugin.MAX_TEXT_CHUNK:
                kept.append(data[kept_from:start])
                kept_from = end
        start = end
    return b"".join([*kept, data[kept_from:]]) if kept else data


def _inflated_size(kind: bytes, chunk: bytes) -> int:
    """A chunk's inflated size, counted to one over the limit; 0 if it is not compressed."""
    content = chunk.partition(b"\0")[2]  # after the keyword
    if kind == b"tEXt" or (kind == b"iTXt" and content.startswith(b"\0")):
        return 0
    stream = content[2:].split(b"\0", 2)[-1] if kind == b"iTXt" else content[1:]
    with suppress(zlib.error):  # Pillow passes over these
        return len(zlib.decompressobj().decompress(stream, PngImagePlugin.MAX_TEXT_CHUNK + 1))
    return 0
