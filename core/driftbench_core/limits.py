"""Input past these limits is refused. docs/limits.md lists them for users."""

MAX_IMAGE_PIXELS = 150_000_000
MAX_IMAGE_BYTES = 100_000_000
MAX_CAPTION_CHARS = 20_000
MAX_REPLY_BYTES = 2_000_000
MAX_DOSE = 5  # planted texts stored for one row

MAX_TABLE_BYTES = 400_000_000  # on disk, and once unpacked
MAX_TABLE_ROWS = 2_000_000
MAX_CSV_LINE_CHARS = 10_000_000
MAX_LITERAL_CHARS = 1_000_000  # Python's parser takes hundreds of bytes for each item
MAX_UNPACKING_MEMORY = 2_000_000_000  # for one Parquet file or workbook
MAX_ARCHIVE_RATIO = 20  # photos hardly compress, so a true archive of them is near 1
MAX_TAR_HEADER_BYTES = 20_000  # for one member, with its long name, PAX fields and sparse map
MAX_TAR_HEADER_FIELDS = 100
