"""What every source that streams through files shares: file order, shards and shuffling."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

from streamds import storage
from streamds.core import checks
from streamds.core.chunk import Chunk, Origin
from streamds.core.columns import Column
from streamds.core.errors import InputError
from streamds.core.failures import Fault
from streamds.core.randomness import bits
from streamds.formats.blocks import Groups, Place
from streamds.formats.errors import FormatError
from streamds.graph.node import Chunks, Names
from streamds.graph.row_maps import NoInput, Size
from streamds.graph.source import Source
from streamds.runtime.passes import Pass
from streamds.samplers.arguments import checked_shard
from streamds.samplers.base import checked_num_samples
from streamds.samplers.order import Order
from streamds.samplers.shuffle_mode import Shuffle, checked_shuffle_mode
from streamds.serialization.arguments import arguments_of, without_default_keywords
from streamds.sources.shared.locations import saved_location
from streamds.sources.shared.shuffle_window import Blocks, interleaved, mixed

Block: TypeAlias = Mapping[str, Column]
Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class FileSelection:
    """Which rows of which files to read, and how shuffled.

    Attributes:
        equal_rows: Whether shards get equally many rows, rather than whole files.
    """

    files: list[str]
    shuffle: Shuffle
    num_samples: int | None
    shard: tuple[int, ...]
    equal_rows: bool
    options: storage.Options

    @classmethod
    def checked(
        cls,
        dataset_files: Any,
        shuffle: Any,
        num_samples: Any,
        num_shards: Any,
        shard_id: Any,
        shard_equal_rows: Any,
        storage_options: Any,
    ) -> "FileSelection":
        options = storage.Options(storage_options)
        return cls(
            find_files("dataset_files", dataset_files, options),
            checked_shuffle_mode(shuffle),
            checked_num_samples(num_samples),
            checked_shard(num_shards, shard_id),
            checks.flag("shard_equal_rows", shard_equal_rows),
            options,
        )


class _Span(NamedTuple):
    path: str
    start: int = 0
    stop: int | None = None


class FileSource(Source):
    """A source whose files can only be read from the start. Its methods run on a thread."""

    may_be_empty: ClassVar[bool] = False
    """Whether files that hold no rows at all are an empty dataset, not an error."""
    always_shares_rows: ClassVar[bool] = False
    """Whether its dataset has no ``shard_equal_rows``, since that is always true."""
    head_bytes: ClassVar[int] = 2**19
    """How much of a remote file to fetch before its turn comes."""

    def __init__(self, selection: FileSelection, num_parallel_workers: Any) -> None:
        super().__init__()
        self.selection = selection
        self.num_parallel_workers = checks.workers(num_parallel_workers)
        self._row_counts: dict[str, int] = {}

    @abstractmethod
    def find_columns(self) -> Names:
        """The columns. Wrap any look into a file in `blaming`."""

    @abstractmethod
    def read_groups(self, path: str, place: Place = ()) -> Groups:
        """A file's records from `place` on, in groups of about a megabyte, then any fault.

        Where blocks end may depend on the file alone, since the shuffled order follows from it.
        """

    def count_rows(self, path: str) -> int:
        """The rows in a file. Override it if the format can tell without parsing them."""
        return sum(group.rows for group in self.read_groups(path))

    def row_limit(self) -> int | None:
        """The most rows that a pass gives."""
        return self.selection.num_samples

    def no_rows(self) -> InputError:
        first, *others = self.selection.files
        rest = f" or the {len(others)} other file(s)" if others else ""
        return InputError(f"there are no rows in {first!r}{rest}")

    def data_files(self) -> Sequence[str]:
        return self.selection.files

    def saved_arguments(self) -> dict[str, Any]:
        selection = self.selection
        num_shards, shard_id = selection.shard or (None, None)
        own = arguments_of(self, but=["selection"])
        return {
            **saved_location("dataset_files", selection.files),
            **without_default_keywords(type(self), own),
            "num_samples": selection.num_samples,
            "shuffle": selection.shuffle,
            "num_shards": num_shards,
            "shard_id": shard_id,
            **({} if self.always_shares_rows else {"shard_equal_rows": selection.equal_rows}),
        }

    @property
    def shard(self) -> tuple[int, ...]:
        return self.selection.shard

    def row_map(self) -> NoInput:
        return NoInput(lambda: None, self.shard, bool(self.shard or self.row_limit()))

    def columns(self, inputs: list[Names]) -> Names:
        return self.find_columns()

    def scan_size(self) -> Size:
        spans = self._share(self.selection.files)
        rows = sum(self._counts([span.path for span in spans if span.stop is None]))
        rows += sum(span.stop - span.start for span in spans if span.stop is not None)
        return Size(min(rows, self.row_limit() or rows))

    async def chunks(self, current: Pass) -> Chunks:
        stage, request = current.stage, current.request
        keys = stage.info.order_key(request), stage.info.order_key(request, agreed=True)
        blocks, position = self._blocks(*keys), 0
        try:
            async with storage.Session() as session:
                while (
                    block := await current.call(session.serving, next, blocks, None)
                ) is not None:
                    yield block.numbered_from(position)
                    position += len(block)
        finally:
            stage.workers.submit(blocks.close)  # On the thread, after the block in hand.
        if self.shard and not position:
            raise InputError(f"shard {self.shard[1]} has no rows; {_SHARE_ROWS_INSTEAD}")
        if not (position or self.may_be_empty):
            raise self.no_rows()

    def _blocks(self, key: int, agreed_key: int) -> Blocks:
        files, shuffle = self.selection.files, self.selection.shuffle
        moves_files = shuffle in (Shuffle.FILES, Shuffle.GLOBAL)
        if moves_files and self.selection.equal_rows:
            files = _shuffled(files, agreed_key)
        spans = self._share(files)
        # Which rows num_samples keeps may follow only the key that all ranks share.
        spans = _shuffled(spans, agreed_key if self.shard else key) if moves_files else spans
        paths = storage.opened_ahead([span.path for span in spans], self.head_bytes)
        readers: Iterator[Blocks] = map(self._read_span, paths, spans)
        if shuffle is Shuffle.INFILE:
            readers = (mixed(reader, bits(key, number)) for number, reader in enumerate(readers))
        if shuffle is not Shuffle.GLOBAL:
            yield from _first(interleaved(readers, 1), self.row_limit())
        else:
            yield from mixed(_first(interleaved(readers), self.row_limit()), key)

    def _share(self, files: list[str]) -> list[_Span]:
        if not self.shard:
            return list(map(_Span, files))
        num_shards, shard_id = self.shard
        if not self.selection.equal_rows:
            if len(files) < num_shards:
                raise InputError(
                    f"{len(files)} file(s) leave some of {num_shards} shards empty; "
                    + _SHARE_ROWS_INSTEAD
                )
            return list(map(_Span, files[shard_id::num_shards]))
        counts = self._counts(files)
        wanted = -(-sum(counts) // num_shards)
        skip, spans = shard_id * wanted % max(sum(counts), 1), []
        for path, count in zip(files * 2, counts * 2, strict=True):  # The last shards wrap round.
            taken = min(max(count - skip, 0), wanted)
            if taken:
                spans.append(_Span(path, skip, skip + taken))
            skip, wanted = max(skip - count, 0), wanted - taken
        return spans

    def _counts(self, files: list[str]) -> list[int]:
        uncounted = [path for path in dict.fromkeys(files) if path not in self._row_counts]
        for path in storage.opened_ahead(uncounted, self.head_bytes):
            with blaming(path):
                self._row_counts[path] = self.count_rows(path)
        return [self._row_counts[path] for path in files]

    def _read_span(self, path: str, span: _Span) -> Blocks:
        end = 0
        with blaming(path), closing(self.read_groups(path)) as groups:
            for columns in (block for group in groups for block in group.blocks(None)):
                block = Chunk.starting_at(end, columns)
                origins: Block = {"file": [str(path)] * len(block), "item": block.positions}
                block, end = Chunk(columns, block.positions, origins), block.end
                stop = end if span.stop is None else min(end, span.stop)
                if max(span.start, block.start) < stop:
                    yield block[max(span.start - block.start, 0) : stop - block.start]
                if stop == span.stop:
                    return
            if span.stop is not None:
                raise InputError("the file has fewer rows than when it was counted")


_SHARE_ROWS_INSTEAD = "use more files, or pass shard_equal_rows=True"


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Make any error in the block name this file, and the record if it knows one."""
    try:
        yield
    except Fault:
        raise
    except Exception as error:
        record = error.record if isinstance(error, FormatError) else None
        raise Fault(error, record, Origin(str(path))) from None


def _shuffled(items: list[Any], key: int) -> list[Any]:
    return [items[index] for index in Order.shuffled(len(items), key).items()]


def _first(blocks: Blocks, count: int | None) -> Blocks:
    with closing(blocks):
        for block in blocks:
            if count is not None and count <= len(block):
                yield block[:count]
                return
            count = None if count is None else count - len(block)
            yield block


def find_files(name: str, given: Any, options: storage.Options) -> list[str]:
    """The absolute paths or URLs of one path or pattern, or a list of them, sorted."""
    listed = given if isinstance(given, list | tuple) else [given]
    if not listed:
        raise checks.wrong_value(name, "one or more paths or patterns", given)
    patterns = [storage.locate(name, each, options) for each in listed]
    files: list[str] = []
    for pattern, matches in zip(patterns, storage.matching_files(patterns), strict=True):
        if not matches:
            hint = "; it is a folder, so add a pattern such as /*" if _is_folder(pattern) else ""
            raise ValueError(f"{name} must name existing files, and {pattern!r} matches none{hint}")
        files += matches
    return sorted(files)


def _is_folder(path: str) -> bool:
    try:
        return storage.is_folder(path)
    except OSError:  # A server may refuse to list, and this is only for a hint.
        return False
