"""What every source that streams through files shares: file order, shards and shuffling."""

import copy
import functools
import itertools
import os
from abc import abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeAlias

from streamds import storage
from streamds.core import checks
from streamds.core.arguments import arguments_of, without_default_keywords
from streamds.core.chunk import Chunk
from streamds.core.error_policy import ErrorPolicy
from streamds.core.errors import InputError
from streamds.core.failures import Fault
from streamds.core.order import Order
from streamds.core.randomness import bits, derive_key
from streamds.core.settings import Settings
from streamds.formats.blocks import Columns, Group, Groups, Place
from streamds.formats.row_index import FromSpans, RowIndex
from streamds.formats.stamps import Stamp, has_changed, stamp_of
from streamds.graph.node import Chunks, Names
from streamds.graph.parts import Shardable
from streamds.graph.request import Epoch
from streamds.graph.restart_points import RestartPoint
from streamds.graph.row_maps import NoInput, Size
from streamds.graph.source import Source
from streamds.runtime.passes import Pass
from streamds.samplers.arguments import checked_shard
from streamds.samplers.base import checked_num_samples
from streamds.samplers.shuffle_mode import Shuffle, checked_shuffle_mode
from streamds.sources.shared.file_stream import (
    FAULT,
    OPEN_FILES,
    Blocks,
    Files,
    Json,
    Span,
    Stream,
    Window,
    blaming,
    in_jobs,
    in_order,
)
from streamds.sources.shared.finding import find_files
from streamds.sources.shared.locations import saved_location

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class FileSelection:
    """Which rows of which files to read, and how shuffled.

    Attributes:
        folders: For each file that was found by naming a folder above it, that folder.
        equal_rows: Whether shards get equally many rows, rather than whole files.
    """

    files: list[str]
    folders: dict[str, str]
    options: storage.Options
    shuffle: Shuffle = Shuffle.FALSE
    num_samples: int | None = None
    shard: tuple[int, ...] = ()
    equal_rows: bool = False

    @classmethod
    def all_of(cls, dataset_files: Any, storage_options: Any, suffixes: Sequence[str]) -> Self:
        """Every row of the files that a dataset's arguments name, in order."""
        options = storage.Options(storage_options)
        return cls(*find_files("dataset_files", dataset_files, options, suffixes), options)

    def sampled(
        self, shuffle: Any, num_samples: Any, num_shards: Any, shard_id: Any, shard_equal_rows: Any
    ) -> Self:
        return replace(
            self,
            shuffle=checked_shuffle_mode(shuffle),
            num_samples=checked_num_samples(num_samples),
            shard=checked_shard(num_shards, shard_id),
            equal_rows=checks.optional_flag("shard_equal_rows", shard_equal_rows),
        )


class FileSource(Source, Shardable):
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
        self._row_counts: dict[tuple[str, object], int] = {}

    @abstractmethod
    def find_columns(self) -> Names:
        """The columns. Wrap any look into a file in `blaming`."""

    @abstractmethod
    def read_groups(self, path: str, place: Place = ()) -> Groups:
        """A file's records from `place` on, in groups of about a megabyte, then any fault.

        Where blocks end may depend on the file alone, since the shuffled order follows from it.
        A fault that is in one record alone must come from its group's `blocks`, so that the record
        can be skipped. A fault that this generator raises ends the run.
        """

    def read_at(self, path: str, offsets: list[int]) -> Columns:
        """Single rows, for a format whose groups have `offsets`, as passing over rows is slow."""
        raise NotImplementedError

    def index_rows(self, path: str) -> RowIndex:
        """Where a file's rows start, for ``random_access=True``."""
        raise NotImplementedError

    def index_arguments(self) -> object:
        """JSON data of whatever decides `index_rows`, other than the file."""
        return None

    def span_converter(self, path: str, index: RowIndex) -> FromSpans:
        """For a format whose index has offsets."""
        raise NotImplementedError

    def sized_groups(self, path: str, place: Place) -> Generator[tuple[Group, int], None, None]:
        """For any other: `read_groups`, where each can be kept, with the bytes that it holds."""
        raise NotImplementedError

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

    def with_shard(self, shard: tuple[int, ...]) -> Self:
        other = copy.copy(self)
        other.selection = replace(self.selection, shard=shard)
        return other

    def row_map(self) -> NoInput:
        by_order, shuffles = self.shard or self.row_limit(), self.selection.shuffle
        return NoInput(
            lambda: None, self.shard, bool(by_order), varies_by_epoch=shuffles is not Shuffle.FALSE
        )

    def error_policy(self, settings: Settings) -> ErrorPolicy | None:
        return settings.error_policy()

    def columns(self, inputs: list[Names]) -> Names:
        return self.find_columns()

    def scan_size(self, epoch: Epoch) -> Size:
        spans = self._share(self.selection.files, epoch)
        rows = sum(self._counts([span.path for span in spans if span.stop is None]))
        rows += sum(span.stop - span.start for span in spans if span.stop is not None)
        return Size(min(rows, self.row_limit() or rows))

    async def chunks(self, current: Pass) -> Chunks:
        # A block that is ready must not wait for the next one to come over the network.
        is_remote = any(map(storage.is_remote, self.selection.files))
        jobs = in_jobs(self._blocks(current), 0 if is_remote else current.stage.workers.memory // 2)
        position = 0 if current.start is None else current.start.output
        try:
            async with storage.Session() as session:
                while blocks := await current.call(session.serving, next, jobs, None):
                    position = blocks[-1].end
                    while blocks and current.stage.error_policy is None:
                        yield blocks.pop(0)
                    while blocks:
                        for good in _good_rows(current, blocks.pop(0)):
                            yield good
        finally:
            current.stage.workers.submit(jobs.close)  # On the thread, after the job in hand.
        if self.shard and not position:
            raise InputError(f"shard {self.shard[1]} has no rows; {_SHARE_ROWS_INSTEAD}")
        if not (position or self.may_be_empty):
            raise self.no_rows()

    def _blocks(self, current: Pass) -> Blocks:
        """The pass's rows, numbered, from its restart point."""
        info, request, shuffle = current.stage.info, current.request, self.selection.shuffle
        key, limit = info.order_key(request), self.row_limit()
        epoch = replace(request.epoch, agreed_number=request.epoch.agreed_number + request.rotation)
        spans = self._spans(epoch, key, info.order_key(request, agreed=True))
        stamps = {span.path: stamp_of(span.path) for span in spans}
        read_groups = functools.partial(self._read_unchanged, stamps)
        files = Files(spans, read_groups, self.read_at, self._opened_ahead)
        if current.stage.error_policy is not None:
            files = files._replace(placeholder=dict.fromkeys(self.find_columns()))
        if kept := request.cache and request.cache.groups(
            current, files.read_groups, files.opened_ahead
        ):
            files = files._replace(read_groups=kept.read_groups, opened_ahead=kept.opened_ahead)
        position, _, _, saved, _ = current.start or RestartPoint(own={})
        paths = files.paths_from(saved["stream"]["next"] if saved else 0)

        def note(own: Json) -> None:
            current.note(RestartPoint(position, own=own))

        def read(numbers: range, at_once: int, key: int | None, saved: Json) -> Blocks:
            most = None if shuffle is Shuffle.INFILE else limit
            stream = Stream(files, numbers, paths, at_once, most, saved.get("stream"))
            if key is None:
                return in_order(stream, note)
            return Window(stream, key).shuffled(saved.get("window"), note)

        def each_by_itself() -> Blocks:
            state = saved
            # A point within a file has opened it already.
            first = saved["stream"]["next"] - ("window" in saved) if saved else 0
            for number in range(first, len(spans)):
                yield from read(range(number, number + 1), 1, bits(key, number), state)
                note(state := {"stream": {"position": 0, "next": number + 1, "open": []}})

        if shuffle is Shuffle.INFILE:
            blocks = each_by_itself()
        elif shuffle is Shuffle.GLOBAL:
            blocks = read(range(len(spans)), OPEN_FILES, key, saved)
        else:
            blocks = read(range(len(spans)), 1, None, saved)
        with closing(blocks):
            while position != limit and (block := next(blocks, None)):
                block = block if limit is None else block[: limit - position]
                position += len(block)
                yield block.numbered_from(position - len(block))

    def _read_unchanged(
        self, stamps: Mapping[str, Stamp | None], path: str, place: Place
    ) -> Groups:
        """`read_groups`, if the file stays as it was when the pass began."""
        with closing(self.read_groups(path, place)) as groups:
            while True:
                try:
                    group = next(groups, None)
                finally:  # A change is the real cause of any other fault.
                    if has_changed(path, stamps[path]):
                        raise InputError("the file has changed during the epoch")
                if group is None:
                    return
                yield group

    def _spans(self, epoch: Epoch, key: int, agreed_key: int) -> list[Span]:
        """This rank's rows, in the order to read them."""
        if not self._moves_files:
            return self._share(self.selection.files, epoch)
        files = _shuffled(self.selection.files, agreed_key)
        spans = self._share(files if self.selection.equal_rows else self.selection.files, epoch)
        # Which rows num_samples keeps may follow only the key that all ranks share.
        return _shuffled(spans, agreed_key if self.shard else key)

    def _share_number(self, epoch: Epoch) -> int:
        """Which share of the files this rank has: its own in the first epoch, and then any.

        The shares stay the same, so that files that were laid out evenly remain so. No seed has a
        say, since ranks may have different ones.
        """
        num_shards, shard_id = self.shard
        if not (self._moves_files and epoch.agreed_number) or epoch.is_format_1:
            return shard_id
        # Every rank has every share once in each round of epochs.
        lap, turn = divmod(epoch.agreed_number, num_shards)
        places = list(range(num_shards))
        places = _shuffled(places, derive_key("files", lap)) if lap else places
        return places[(shard_id + turn) % num_shards]

    @property
    def _moves_files(self) -> bool:
        return self.selection.shuffle in (Shuffle.FILES, Shuffle.GLOBAL)

    def _opened_ahead(self, paths: list[str]) -> Iterator[str]:
        return storage.opened_ahead(paths, self.head_bytes)

    def _share(self, files: list[str], epoch: Epoch) -> list[Span]:
        if not self.shard:
            return list(map(Span, files))
        num_shards, shard_id = self.shard
        if not self.selection.equal_rows:
            if len(files) < num_shards:
                return self._parts_of_files(files, self._share_number(epoch))
            return list(map(Span, files[self._share_number(epoch) :: num_shards]))
        counts = self._counts(files)
        wanted = -(-sum(counts) // num_shards)
        skip, spans = shard_id * wanted % max(sum(counts), 1), []
        for path, count in zip(files * 2, counts * 2, strict=True):  # The last shards wrap round.
            taken = min(max(count - skip, 0), wanted)
            if taken:
                spans.append(Span(path, skip, skip + taken))
            skip, wanted = max(skip - count, 0), wanted - taken
        return spans

    def _parts_of_files(self, files: list[str], share: int) -> list[Span]:
        """An equal share of the files' bytes, as rows. Only the files that it has are counted."""
        sizes = [max(storage.file_size(path), 1) * self.shard[0] for path in files]
        width, spans = sum(sizes) // self.shard[0], []
        for path, size, end in zip(files, sizes, itertools.accumulate(sizes), strict=True):
            low, high = (min(max(n * width - end + size, 0), size) for n in (share, share + 1))
            if low < high:
                (rows,) = self._counts([path])
                spans.append(Span(path, rows * low // size, rows * high // size))
        return spans

    def _counts(self, files: list[str]) -> list[int]:
        keys = {path: (path, stamp_of(path)) for path in files}
        uncounted = [path for path, key in keys.items() if key not in self._row_counts]
        for path in self._opened_ahead(uncounted):
            with blaming(path):
                self._row_counts[keys[path]] = self.count_rows(path)
        return [self._row_counts[keys[path]] for path in files]


_SHARE_ROWS_INSTEAD = "use more files, or pass shard_equal_rows=True"


def _good_rows(current: Pass, block: Chunk) -> Iterator[Chunk]:
    """The stretches between the placeholders of bad records, which go to the error policy."""
    if (wanted := current.rows.keep(block)) is None:  # The state has forgotten the others' faults.
        return
    block = wanted
    faults: list[Fault | None] = block.origin_field(FAULT) if FAULT in block.origins else []
    origins = {name: column for name, column in block.origins.items() if name != FAULT}
    block, start = replace(block, origins=origins), 0
    for index, fault in enumerate(faults):
        if fault is not None:
            if start < index:
                yield block[start:index]
            current.bad_row(fault, block, index, None)
            start = index + 1
    if start < len(block):
        yield block[start:] if start else block


def _shuffled(items: list[Any], key: int) -> list[Any]:
    return [items[index] for index in Order.shuffled(len(items), key).items()]
