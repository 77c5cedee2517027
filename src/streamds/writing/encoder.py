"""What a format does for a write: it turns the rows of one shard after another into bytes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from streamds.core.errors import InputError


class StartOver:
    """In place of bytes: the shard's bytes so far are void."""


Row: TypeAlias = dict[str, Any]
Piece: TypeAlias = bytes | StartOver


class Encoder(ABC):
    """It writes no file itself. Each piece is in the shard's draft before the next is asked for.

    Attributes:
        schema_file: The name of a file that describes the columns of all ranks' shards, if any.
    """

    schema_file: str | None = None

    @abstractmethod
    def encode(self, rows: list[Row], first: int, draft: Path) -> Iterator[Piece]:
        """`first` is the number of the first of these rows among all of this rank's."""

    def end_shard(self, draft: Path) -> Iterator[Piece]:
        return iter(())

    def schema(self) -> Any:
        """What later shards must know of the rows so far, as JSON data."""
        return None

    def load_schema(self, schema: Any) -> None:
        raise ValueError("this format has none")

    def merged_schema(self, existing: bytes | None) -> bytes:
        """The contents of `schema_file`, widened to describe this rank's rows too."""
        raise NotImplementedError

    def close(self) -> None:
        """Drop an unfinished shard. Most formats hold nothing open."""
        return


class Unfit(Exception):
    """A value that the format cannot hold. Its text follows "column 'x' "."""

    def at(self, row: int, column: str) -> InputError:
        return failure(row, f"column {column!r} {self}")


def failure(row: int, problem: object) -> InputError:
    return InputError(f"write failed on row {row}: {problem}")
