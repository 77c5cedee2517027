"""TextFileDataset: one row for each line of text."""

from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

from streamds.dataset import Dataset
from streamds.formats.blocks import Columns, Groups, Place
from streamds.formats.exact_cells import text_column
from streamds.formats.line_groups import line_groups
from streamds.formats.line_spans import first_lines, line_index
from streamds.formats.row_index import FromSpans, RowIndex
from streamds.formats.text import LINE_BREAKS, checked_encoding
from streamds.graph.node import Names
from streamds.samplers.shuffle_mode import Shuffle
from streamds.sources.shared.files import FileSelection, FileSource, Paths
from streamds.sources.shared.random_access import with_access

if TYPE_CHECKING:
    from streamds.caching.dataset_cache import DatasetCache


class TextFileDataset(Dataset):
    """The lines of text files, without their line breaks, in the column ``text``.

    Lines end at LF, CRLF or CR. Empty lines are skipped, and lines of spaces are kept. A line may
    have up to 2**26 characters. Files may be compressed with gzip, bzip2, xz or zstd, whatever
    their names.

    Args:
        dataset_files: A file, folder, pattern or URL, or a list of them, read in sorted order.
        num_samples: At most this many rows.
        num_parallel_workers: Has no effect: one thread reads.
        shuffle: True, False or a `Shuffle`.
        num_shards, shard_id: Read one of several equally long shares. This counts the rows first.
        cache: A `DatasetCache` to keep the rows in.
        encoding: The encoding of files that have no byte-order mark, such as ``"cp1252"``. By
            default it is UTF-8, or UTF-16 or UTF-32 where the bytes show that, and a NUL
            character, like bytes that do not decode, makes its line a bad row.
        random_access: Read rows in any order, through an index that is built once. All rows are
            then shuffled together, shards are equally long, and ``len`` works. Files must not
            be compressed.
        sampler: With `random_access`, picks the rows, in place of the other arguments that do.
        storage_options: For URLs: the arguments of their fsspec filesystem, such as credentials.

    Example:
        >>> _ = Path("poem.txt").write_text("roses\\n\\nviolets\\n")
        >>> [str(line) for (line,) in ds.TextFileDataset("poem.txt", shuffle=False)]
        ['roses', 'violets']
    """

    def __init__(
        self,
        dataset_files: Paths,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: "DatasetCache | None" = None,
        *,
        encoding: str | None = None,
        random_access: bool = False,
        sampler: Any = None,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        files = FileSelection.all_of(dataset_files, storage_options, ["txt|text"])
        selection = files.sampled(shuffle, num_samples, num_shards, shard_id, shard_equal_rows=True)
        source = TextFile(selection, num_parallel_workers, encoding)
        super().__init__(with_access(source, random_access, sampler, shuffle))
        self._use_cache(cache)


class TextFile(FileSource):
    name = "TextFile"
    names = ("text",)
    always_shares_rows = True

    def __init__(self, selection: FileSelection, num_parallel_workers: Any, encoding: Any) -> None:
        super().__init__(selection, num_parallel_workers)
        self.encoding = checked_encoding(encoding)

    def find_columns(self) -> Names:
        return self.names

    def read_groups(self, path: str, place: Place = ()) -> Groups:
        return line_groups(path, place, self.encoding, _texts, _columns)

    def index_rows(self, path: str) -> RowIndex:
        groups_of = partial(line_groups, path, (), self.encoding, _texts)
        return line_index(path, self.encoding, groups_of)

    def index_arguments(self) -> object:
        return self.encoding

    def span_converter(self, path: str, index: RowIndex) -> FromSpans:
        return lambda spans: _columns([], _texts(first_lines(spans, index.encoding)))


def _texts(lines: list[str]) -> list[str]:
    return list(map(str.rstrip, lines, repeat(LINE_BREAKS)))


def _columns(numbers: list[int], texts: list[str]) -> Columns:
    return {"text": text_column(texts)}
