"""Resource limits. Oversized input is rejected before it is decoded."""

MAX_PIXELS = 105_000_000  # "100 MP" cameras write a little more than 100 million.
MAX_FILE_BYTES = 1_000_000_000
MAX_UPLOAD_BYTES = 200_000_000
MAX_PAGE_BATCH = 50
MAX_PAGE_BATCH_PIXELS = 600_000_000
MAX_BATCH = 100_000
MAX_REPORT_PHOTOS = 2000  # A report's images stay in memory, and make up one file.
MAX_CACHE_BYTES = 800_000_000  # The page's cache of intermediate results, across all sessions.

# The decoding workers: the timeout per file, the memory per process, and the process count.
MAX_DECODE_SECONDS = 120.0
MAX_DECODE_BYTES = 8_000_000_000
MAX_DECODERS = 4
