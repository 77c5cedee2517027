import pytest

from streamds.engine.sizing import MAX_ROWS, TARGET_SECONDS, ChunkSizer
from tests.support import numbers, values


@pytest.mark.parametrize(
    ("row_seconds", "row_bytes", "settles_at"),
    [(1e-9, 8, MAX_ROWS), (TARGET_SECONDS / 10.5, 8, 10), (1e-9, 2**17, 8), (1.0, 8, 1)],
)
def test_chunks_grow_from_one_row_to_what_time_and_bytes_allow(row_seconds, row_bytes, settles_at):
    sizer = ChunkSizer(max_bytes=2**20)
    assert sizer.rows == 1
    for _ in range(10):
        sizer.record(sizer.rows, sizer.rows * row_bytes, sizer.rows * row_seconds)
    assert sizer.rows == settles_at


def test_a_brief_chunk_is_no_evidence_that_rows_got_slower():
    sizer = ChunkSizer(max_bytes=2**20)
    sizer.record(MAX_ROWS, MAX_ROWS, TARGET_SECONDS / 2)
    sizer.record(1, 1, TARGET_SECONDS / 100)
    assert sizer.rows == MAX_ROWS
    sizer.record(10, 10, TARGET_SECONDS)
    assert sizer.rows == 10


def test_a_new_iterator_starts_with_one_batch_and_not_with_one_row(monkeypatch):
    monkeypatch.setattr("streamds.engine.sizing.TARGET_SECONDS", 1e6)
    real, sizes = ChunkSizer.next_size, []

    def noting(*arguments):
        sizes.append(real(*arguments))
        return sizes[-1]

    monkeypatch.setattr(ChunkSizer, "next_size", noting)
    data = numbers(999).batch(10)
    for first in (1, 10):
        sizes.clear()
        assert len(values(data)) == 100
        assert sizes[0] == first


def test_what_an_earlier_sizer_found_is_held_to_the_new_budget():
    earlier, sizer = ChunkSizer(max_bytes=2**20), ChunkSizer(max_bytes=2**12)
    earlier.record(1024, 2**20, 0.0)
    sizer.learn_from(earlier)
    assert (earlier.rows, sizer.rows) == (1024, 4)
