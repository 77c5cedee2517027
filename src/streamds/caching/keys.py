"""The keys of a cache's values. Caches on disk hold them, so they change only with its format."""

from streamds.core.chunk import Chunk
from streamds.storage import disk_store

KEY = "cache key"
"""Among the origins of a row that a cache knows by its item."""


def key_of(*parts: str | int | tuple[int, ...]) -> int:
    return int.from_bytes(disk_store.key_of(*parts), "little")


def numbers_in_files(chunk: Chunk) -> list[int]:
    """A number for each row of a streamed source, from its file and its place there."""
    files = chunk.origin_field("file")
    prefixes = {file: key_of(file) for file in set(files)}
    return [
        prefixes[file] ^ row for file, row in zip(files, chunk.origin_field("item"), strict=True)
    ]


def with_keys(chunk: Chunk, keys: list[int | None]) -> Chunk:
    return Chunk(chunk.columns, chunk.positions, {**chunk.origins, KEY: keys})
