"""The rows that shuffle and bucket_batch_by_length hold back."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamds.core import row_store
from streamds.core.cells import map_arrays
from streamds.core.chunk import Chunk, Origin
from streamds.core.columns import cells_of, stack_if_alike
from streamds.core.row_store import RowStore

CELLS = {
    "scalar": lambda n: np.array(n),
    "vector": lambda n: np.full(3, n, np.float32),
    "ragged": lambda n: np.full(n % 3, n),
    "text": lambda n: np.array(str(n)),
    "large": lambda n: np.full(3000, n),
    "dict": lambda n: {"n": np.array([n])},
}


def described(cell):
    return map_arrays(lambda array: (type(array), array.dtype, array.shape, array.tobytes()), cell)


@given(
    kinds=st.lists(st.sampled_from(sorted(CELLS)), min_size=1, max_size=2),
    most_block_bytes=st.sampled_from([100, 2**20]),
    random=st.randoms(use_true_random=True),
)
def test_rows_come_back_as_they_were_put(kinds, most_block_bytes, random):
    store, model, numbers = RowStore(), {}, itertools.count()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_store, "_MOST_BLOCK_BYTES", most_block_bytes)
        for _ in range(12):
            positions = list(itertools.islice(numbers, random.randint(1, 9)))
            cells = list(map(CELLS[random.choice(kinds)], positions))
            files = [f"{n}.txt" if positions[0] % 2 else None for n in positions]
            for position, cell, file in zip(positions, cells, files, strict=True):
                model[position] = described(cell), Origin(file)
            column = random.choice([list, stack_if_alike])(cells)
            store.put(
                Chunk({"x": column}, np.array(positions), {"file": files} if files[0] else {})
            )
            for cell in cells_of(column):
                map_arrays(lambda array: array.fill(7), cell)

            wanted = random.sample(sorted(model), random.randint(1, len(model)))
            taken = store.take(wanted)
            rows = enumerate(cells_of(taken.columns["x"]))
            assert [(described(c), taken.origin(row)) for row, c in rows] == [
                *map(model.pop, wanted)
            ]


def test_a_discarded_row_is_gone_and_an_absent_one_is_ignored():
    store = RowStore()
    store.put(Chunk.starting_at(0, {"x": np.arange(3)}))
    store.discard([1, 9])
    assert store.take([2, 0]).columns["x"].tolist() == [2, 0]
    with pytest.raises(KeyError):
        store.take([1])


# In a process of its own, since NumPy 2.5 tells tracemalloc of both sides of a resize.
GROW_AND_TAKE_APART = r"""
import re
from pathlib import Path
import numpy as np
from streamds.core.chunk import Chunk
from streamds.core.row_store import RowStore

def peak():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

store, block, before = RowStore(), np.ones((10, 1024)), peak()
for start in range(0, 12_000, len(block)):
    store.put(Chunk.starting_at(start, {"x": block}))
store.put(Chunk.starting_at(12_000, {"x": np.ones((1, 3))}))
print((peak() - before) / (1200 * block.nbytes))
assert all((store.take([row]).columns["x"] == 1).all() for row in range(0, 12_000, 7))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other allocators may copy to resize")
def test_the_rows_on_a_shelf_never_exist_twice():
    assert float(subprocess.check_output([sys.executable, "-c", GROW_AND_TAKE_APART])) < 1.5
