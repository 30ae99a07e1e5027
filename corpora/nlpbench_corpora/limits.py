"""Input size limits, far above real data, that reject an invalid file before it exhausts the memory."""

MAX_LINE_CHARACTERS = 10_000_000
MAX_SENTENCE_TOKENS = 100_000
MAX_NESTING = 100
MAX_XML_DEPTH = 2_000
MAX_UNPACKED_BYTES = 50 * 10**9
MAX_ARCHIVED_FILES = 100_000
MAX_ARCHIVE_DEPTH = 3
MAX_DOWNLOAD_BYTES = 10**9

NESTING_ERROR_MESSAGE = (
    f"entities are nested more than {MAX_NESTING} deep. Check for unclosed or duplicate annotations."
)
