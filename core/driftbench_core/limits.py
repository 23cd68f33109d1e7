"""Input past these limits is refused. docs/limits.md lists them for users."""

MAX_IMAGE_PIXELS = 150_000_000
MAX_IMAGE_BYTES = 100_000_000
MAX_CAPTION_CHARS = 20_000
MAX_REPLY_BYTES = 2_000_000
