"""Reads the box structure that HEIF, AVIF, CR3, JPEG XL and JPEG 2000 files share."""

from collections.abc import Iterator


def iterate_boxes(data: bytes | memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the type and the payload of each top-level box, up to the first malformed one."""
    remaining = memoryview(data)
    while len(remaining) >= 8:
        size = int.from_bytes(remaining[:4]) or len(remaining)
        header_size = 8
        if size == 1:
            size = int.from_bytes(remaining[8:16])
            header_size = 16
        if size < header_size:
            return
        yield bytes(remaining[4:8]), remaining[header_size:size]
        remaining = remaining[size:]


def find_box(data: bytes | memoryview, box_type: bytes, prefix: bytes = b"") -> memoryview:
    """Return what follows `prefix` in the first matching box, or an empty view if none matches."""
    for found_type, payload in iterate_boxes(data):
        if found_type == box_type and payload[: len(prefix)] == prefix:
            return payload[len(prefix) :]
    return memoryview(b"")
