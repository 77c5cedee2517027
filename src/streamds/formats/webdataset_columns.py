"""The columns of tar archives, as their first rows show them."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable

from streamds.core.errors import InputError
from streamds.formats.errors import FormatError
from streamds.formats.unpacking import open_unpacked
from streamds.formats.webdataset import (
    KEY,
    Sample,
    Wanted,
    about_dots,
    has_only_dotted_names,
    read_samples,
    unscattered,
)

# The rows that decide the columns are as many as it takes to reach both.
FIRST_BYTES = 16 * 2**20
FIRST_ROWS = 4


class FirstRows:
    """The names of the first rows' files.

    Attributes:
        are_all: Whether no other row can follow them, in the archives that were added.
    """

    def __init__(self, wanted: Wanted) -> None:
        self.samples: list[Sample] = []
        self.are_all = True
        self._wanted = wanted
        self._bytes_left = FIRST_BYTES

    def add(self, path: str) -> None:
        start = len(self.samples)
        try:
            with open_unpacked(path) as file:
                for sample in read_samples(file, self._wanted, loads=False):
                    self.samples.append(sample)
                    if file.offset > self._bytes_left and len(self.samples) >= FIRST_ROWS:
                        self.are_all = False
                        break
                self._bytes_left -= file.offset
        except (FormatError, OSError):
            if not self.samples:
                raise
            self.are_all = False  # The fault is raised in its turn, after the rows before it.
        list(unscattered(self.samples[start:], lambda _: True))

    def columns(self) -> tuple[str, ...]:
        """Rows that have dots in their keys add none, and so fail in their turn."""
        samples = [each for each in self.samples if set(each.members) - {"", KEY}]
        uses = Counter(middle for _, middle in {(s.key, m) for s in samples for m in _middles(s)})
        has_one_key = len({sample.key for sample in samples}) == 1

        def has_dots_in_key(sample: Sample) -> bool:
            if not has_only_dotted_names(sample):
                return False
            if has_one_key:
                return _is_numbered(sample) and len(sample.members) >= 4
            return 2 * sum(uses[each] == 1 for each in _middles(sample)) > len(_middles(sample))

        sound = [sample for sample in samples if not has_dots_in_key(sample)]
        if samples and not sound:
            raise FormatError(about_dots(samples[0]), offset=samples[0].offset)
        for sample in filter(_is_numbered, sound):
            if len(sample.members) >= 2 * len(_middles(sample)):  # Each number could be a row.
                warnings.warn(about_dots(sample), stacklevel=1)
                break
        return KEY, *_extensions(sound)

    def check_chosen(self) -> None:
        """A column that is None in all of them is likely to be misspelt."""
        found = _extensions(self.samples)
        unseen = [name for name, each in self._wanted.choices.items() if not set(each) & set(found)]
        if not unseen:
            return
        problem = (
            f"columns_list names {unseen}, but the first {len(self.samples)} row(s) have only "
            f"{found[:50]} after the first dot of their names"
        )
        if self.are_all:
            raise InputError(problem)
        warnings.warn(problem, stacklevel=1)


def _extensions(samples: Iterable[Sample]) -> list[str]:
    found = dict.fromkeys(extension for sample in samples for extension in sample.members)
    return [extension for extension in found if extension not in ("", KEY)]


def _middles(sample: Sample) -> set[str]:
    """What its files' names have between the first dot and the last."""
    return {extension.rpartition(".")[0] for extension in sample.members}


def _is_numbered(sample: Sample) -> bool:
    middles = _middles(sample)
    return len(middles) > 1 and all(re.search(r"\d", each) for each in middles)
