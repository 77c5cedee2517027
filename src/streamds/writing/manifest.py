"""The manifest: one rank's record of what it has written, and of where its iterator stood."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from streamds.core.errors import InputError

FORMAT = 1
FORMAT_KEY = "streamds_manifest_format"


@dataclass(frozen=True)
class Arguments:
    """What all ranks and all reruns of one write share. `num_shards` is None without sharding."""

    format: str
    rows_per_file: int
    num_shards: int | None

    def differences(self, now: Self) -> list[str]:
        return [
            f"{name} was {value!r}, and here it is {getattr(now, name)!r}"
            for name, value in vars(self).items()
            if value != getattr(now, name)
        ]


@dataclass(frozen=True)
class Shard:
    name: str
    rows: int
    bytes: int


@dataclass(frozen=True)
class Manifest:
    """A change is a new one, which counts once it has replaced the old one on disk.

    Attributes:
        state: The iterator's, right after the last row of the last of `files`.
        schema: What the format has learned about the columns from those rows.
    """

    arguments: Arguments
    state: dict[str, Any]
    files: list[Shard] = field(default_factory=list)
    finished: bool = False
    schema: Any = None

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.files)

    def to_bytes(self) -> bytes:
        return json.dumps({FORMAT_KEY: FORMAT, **vars(self)}, default=vars).encode() + b"\n"

    @classmethod
    def read(cls, path: str) -> Self | None:
        import msgspec

        try:
            with open(path, "rb") as file:
                saved = json.load(file)
            if not isinstance(saved, dict) or FORMAT_KEY not in saved:
                raise ValueError(f"it has no {FORMAT_KEY!r}")
            if saved[FORMAT_KEY] == FORMAT:
                return msgspec.convert(saved, cls)
        except FileNotFoundError:
            return None
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise InputError(f"{path!r} is damaged, or is not from write: {error}") from None
        raise InputError(
            f"{path!r} has format {saved[FORMAT_KEY]!r}, and this version of streamds reads "
            f"format {FORMAT}; upgrade streamds"
        )
