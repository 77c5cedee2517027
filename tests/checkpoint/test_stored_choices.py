"""Stored states of ops whose output depends on timing, which list the choices that they made."""

import json
from pathlib import Path

import numpy as np
import pytest

import streamds as ds
from tests.support import values

STORED = Path(__file__).parents[1] / "stored/states_with_choices_format_2.json"
COUNT = 40


async def call(x):
    """When the states were saved, it took a random time."""
    return x


def pipeline(name):
    data = ds.NumpySlicesDataset({"x": np.arange(COUNT, dtype=np.int64)}, shuffle=True)
    return {
        "unordered, shuffle": data.map(call, num_parallel_workers=6, ordered=False).shuffle(8),
        "timed batch": data.map(call).batch(4, timeout=0.002),
        "timed batch, shuffle": data.map(call).batch(4, timeout=0.002).shuffle(3),
    }[name]


def flat(rows):
    return [int(x) for row in rows for x in np.ravel(row)]


@pytest.mark.parametrize("name", ["unordered, shuffle", "timed batch", "timed batch, shuffle"])
def test_a_stored_state_gives_each_remaining_row_once(name):
    stored = json.loads(STORED.read_text())[name]
    assert '"choices"' in json.dumps(stored["state"])
    with pipeline(name).create_tuple_iterator(num_epochs=2) as rows:
        rows.load_state_dict(stored["state"])
        rest, next_epoch = flat(values(rows)), flat(values(rows))
    assert 0 < len(rest) < COUNT
    assert sorted(flat(stored["delivered"]) + rest) == sorted(next_epoch) == list(range(COUNT))
