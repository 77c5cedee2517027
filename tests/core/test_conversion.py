import enum
import pathlib
import sys
from collections import deque
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamds.core.cells import Boxed, cell_bytes, unboxed
from streamds.core.conversion import to_cell, to_plain
from streamds.core.ragged import Ragged


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ([2**63 + 1, 2**62 + 1], "u"),
        ([np.uint64(2**63 + 1), np.int64(1)], "u"),
        ([1, 2.5], "f"),
        ([[1, 2], (3, 4)], "i"),
        (["a", "bc"], "U"),
        (b"RIFF\x01\x00\x00", "V"),
        ([b"a\0", b"bc"], "V"),
        ([b"a\0", b"b"], "O"),
        ("a\0", "O"),
        ([np.array("a"), np.array("bc")], "U"),
    ],
)
def test_a_value_becomes_the_array_that_holds_it_exactly(value, kind):
    array = unboxed(to_cell(value))
    assert array.dtype.kind == kind
    assert array.tolist() == np.array(value, object).tolist()


def test_bytes_that_end_in_nul_are_exact_by_item_and_by_tobytes():
    cell = to_cell(b"a\0\0")
    assert cell.item() == cell.tobytes() == b"a\0\0"


@pytest.mark.parametrize(
    "value",
    [
        [1, "a"],
        ["a", b"b"],
        [2**63, -1],
        [2**53 + 1, 0.5],
        2**64,
        [[1], [1, 2]],
        [{"a": 1}],
        [1, None],
        pathlib.Path("a"),
        deque([1, "a"]),
        ElementTree.fromstring("<a><b>1</b></a>"),
        np.ma.array([1, 2], mask=[0, 1]),
    ],
)
def test_a_value_that_no_array_holds_stays_itself(value):
    assert to_cell(value).value is value


def test_a_member_of_an_enum_of_strings_gives_its_value():
    cat = enum.Enum("Kind", {"CAT": "cat"}, type=str).CAT
    assert (to_cell(cat).item(), to_cell([cat]).tolist()) == ("cat", ["cat"])


def test_one_long_item_does_not_widen_the_others():
    texts = ["x" * 100_000, *"y" * 4000]
    assert to_plain(cell := to_cell(texts)) == texts
    assert cell_bytes(cell) < 500_000


class Holder:
    def __init__(self, content):
        self.content, self.module, self.itself = content, sys, self


@pytest.mark.parametrize(
    "make",
    [
        bytes,
        lambda size: [{"text": "x" * (size // 100)} for _ in range(100)],
        lambda size: Holder({"pixels": np.zeros(size, np.uint8)}),
        lambda size: list(range(size // 40)),
    ],
)
def test_an_object_counts_for_about_what_it_holds(make):
    assert 0.9e6 < Boxed(make(10**6)).nbytes < 1.2e6


@given(st.lists(st.lists(st.integers(0, 99), max_size=5), min_size=1), st.data())
def test_a_ragged_column_is_sliced_picked_and_joined_like_a_list(rows, data):
    def listed(column):
        return [row.tolist() for row in column]

    column = Ragged.of_lengths(
        np.array([x for row in rows for x in row]), np.array(list(map(len, rows)))
    )
    start, stop = (data.draw(st.integers(0, len(rows))) for _ in "ab")
    picks = data.draw(st.lists(st.integers(0, len(rows) - 1)))
    assert listed(column[start:stop]) == rows[start:stop]
    assert listed(column[np.array(picks, int)]) == [rows[index] for index in picks]
    assert listed(Ragged.join([column[start:], column.copy()])) == rows[start:] + rows
