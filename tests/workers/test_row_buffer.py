"""The buffer that workers write rows into, against a list of copies."""

import asyncio

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamds.core.columns import cells_of
from streamds.core.errors import InputError
from streamds.workers.row_buffer import RowBuffer

KINDS = [
    int,
    float,
    str,
    lambda n: np.full(3, n),
    lambda n: np.full(n % 3, n, np.float32),
    lambda n: np.full((2, 2), n).T,
    lambda n: np.full(1000, n),
]
kinds_of_rows = st.lists(st.tuples(st.sampled_from(KINDS), st.integers(1, 4)), max_size=4).map(
    lambda runs: [kind for kind, count in runs for _ in range(count)]
)


def described(cells):
    return [(np.asarray(cell).dtype, np.shape(cell), np.asarray(cell).tolist()) for cell in cells]


@given(kinds_of_rows)
def test_rows_are_kept_as_they_were_when_given(kinds):
    def reusing_its_arrays():
        for number, kind in enumerate(kinds):
            yield (value := kind(number))
            if isinstance(value, np.ndarray):
                value.fill(-1)

    rows = RowBuffer(["x"], 99, 2**20)
    assert not rows.extend(reusing_its_arrays())
    expected = [kind(number) for number, kind in enumerate(kinds)]
    assert described(cells_of(rows.take()[1]["x"])) == described(expected)


@given(kinds_of_rows, st.randoms(use_true_random=True))
def test_a_row_that_fails_halfway_leaves_nothing_for_its_next_try(kinds, random):
    rows = RowBuffer(["x", "y"], 99, 2**20)
    for number, kind in enumerate(kinds):
        if random.random() < 0.3:
            with pytest.raises(InputError, match="async def"):
                rows.append((random.choice(KINDS)(77), asyncio.sleep(0)))
        rows.append((kind(number), number))
    expected = [kind(number) for number, kind in enumerate(kinds)]
    assert described(cells_of(rows.take()[1]["x"])) == described(expected)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("longest", [50, 3000, 9000])
def test_ragged_rows_survive_the_ends_of_their_blocks(width, longest):
    lengths = np.random.default_rng(0).integers(0, longest, 600).tolist()
    vectors = [np.arange(number, number + length) for number, length in enumerate(lengths)]
    coming, columns, more = (
        iter(vectors if width == 1 else zip(vectors, lengths, strict=True)),
        [],
        True,
    )
    while more:
        rows = RowBuffer(["x", "y"][:width], 999, 2**24)
        more = rows.extend(coming)
        columns.append(rows.take()[1]["x"])
    assert described(cell for column in columns for cell in cells_of(column)) == described(vectors)
