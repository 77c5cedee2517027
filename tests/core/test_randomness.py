import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import streamds as ds
from streamds.core.randomness import ChunkRandom, RowRandom, bits, many_bits

keys = st.integers(0, 2**64 - 1)


def test_bits_are_those_of_splitmix64():
    assert [bits(0, n) for n in range(2)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


@given(keys, st.integers(0, 2**62))
def test_array_and_scalar_bits_agree(key, counter):
    assert many_bits(key, np.array([counter])).tolist() == [bits(key, counter)]


@given(keys, st.integers(1, 2**32 - 1))
def test_a_chunk_draws_what_its_rows_would(key, count):
    chunk = ChunkRandom(key, np.arange(5, 25))
    rows = [RowRandom(key, lambda position=position: position) for position in range(5, 25)]
    for _ in range(2):
        assert chunk.chance(0.4).tolist() == [row.chance(0.4) for row in rows]
        assert chunk.below(count).tolist() == [row.below(count) for row in rows]


def test_outside_a_pipeline_draws_follow_the_seed():
    def draws():
        ds.config.set_seed(5)
        return [ds.row_rng().random() for _ in range(2)]

    first = draws()
    assert draws() == first
    assert first[0] != first[1]
