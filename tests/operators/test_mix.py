import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamds as ds
from streamds.runtime import chunk_sizer
from tests.model import examples
from tests.support import eventually, numbers, stream, values

STEP = 100_000


def parts(*sizes, source=numbers):
    """A row tells its part, in hundreds of thousands."""
    return [source(size, part * STEP) for part, size in enumerate(sizes)]


def of_part(rows, part):
    return [row % STEP for row in rows if row // STEP == part]


def worst_excess(rows, weights):
    """How far any part is from its share, in any stretch."""
    owners, places = np.array(rows) // STEP, np.arange(len(rows) + 1)
    counts = [np.append(0, (owners == part).cumsum()) for part in range(len(weights))]
    return max(np.ptp(c - places * w / sum(weights)) for c, w in zip(counts, weights, strict=True))


@examples(25)
@given(st.lists(st.floats(0.01, 10), min_size=1, max_size=6))
def test_the_weights_hold_in_every_stretch(weights):
    mixed = ds.mix(parts(*[500] * len(weights)), weights, stop="never").take(3000)
    assert worst_excess(values(mixed), weights) < 4


def test_many_light_parts_do_not_come_in_a_burst():
    weights = [40, *[1] * 40]
    assert worst_excess(values(ds.mix(parts(400, *[10] * 40), weights)), weights) < 3


@examples(40)
@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(1, 5)), min_size=1, max_size=4),
    st.sampled_from(["first", "all", "drain"]),
)
def test_it_stops_as_asked_and_knows_its_length(sizes_and_weights, stop):
    sizes, weights = zip(*sizes_and_weights, strict=True)
    mixed = ds.mix(parts(*sizes), weights, stop=stop)
    rows = values(mixed)
    assert len(mixed) == len(rows)
    assert ds.mix(parts(*sizes, source=stream), weights, stop=stop).get_dataset_size() == len(rows)
    given = [of_part(rows, part) for part in range(len(sizes))]
    for own, size in zip(given, sizes, strict=True):
        assert own == [row % size for row in range(len(own))]
    spare = [len(own) - size for own, size in zip(given, sizes, strict=True)]
    assert {"first": max(spare) == 0, "all": min(spare) == 0, "drain": not any(spare)}[stop]
    assert stop != "all" or spare[rows[-1] // STEP] == 0


def test_by_default_the_parts_take_turns():
    assert values(ds.mix(parts(2, 2))) == [0, STEP, 1, STEP + 1]


def test_a_part_that_repeats_is_shuffled_anew():
    short = ds.NumpySlicesDataset(list(range(20)), "x", shuffle=True)
    rows = of_part(values(ds.mix([short, numbers(60, STEP)], stop="all")), 0)
    laps = [tuple(rows[start : start + 20]) for start in (0, 20, 40)]
    assert len(set(laps)) == 3 and all(sorted(lap) == list(range(20)) for lap in laps)


@pytest.mark.parametrize("stop", ["first", "all", "drain", "never"])
def test_a_weight_of_zero_is_never_read_and_an_empty_part_is_an_error(stop):
    def unreadable():
        raise AssertionError
        yield

    mixed = ds.mix([numbers(3), ds.GeneratorDataset(unreadable, "x")], [1, 0], stop=stop)
    assert values(mixed.take(3)) == [0, 1, 2]
    with pytest.raises(ds.PipelineError, match="dataset 1 has no rows"):
        values(ds.mix([numbers(3), stream(0)], stop=stop))


def test_columns_may_come_in_another_order_but_not_differ():
    pair = ds.NumpySlicesDataset({"a": [1], "b": [2]})
    mixed = ds.mix([pair, pair.project(["b", "a"])])
    assert [[int(value) for value in row] for row in mixed] == [[1, 2], [1, 2]]
    with pytest.raises(ds.PipelineError, match="use project or rename"):
        list(ds.mix([pair, pair.project("a")]))


@pytest.mark.parametrize("weights", [[1], [0, 0], [1, -1], [1, float("nan")], [1, "2"], 3])
def test_bad_weights_are_refused(weights):
    with pytest.raises((TypeError, ValueError), match="weights"):
        ds.mix(parts(1, 1), weights)


ABOVE = {
    "nothing": lambda data: data,
    "filter": lambda data: data.filter(lambda x: True),
    "pack": lambda data: data.map(lambda x: x.reshape(1)).pack(5, "x").project("x"),
    "shuffle": lambda data: data.shuffle(30),
    "repeat": lambda data: data.repeat(1),
    "flat_map": lambda data: data.flat_map(lambda x: [(x,), (-1,)]).filter(lambda x: x >= 0),
    "pipe": lambda data: data.pipe(iter),
    "unbatch": lambda data: data.batch(7).unbatch(),
}


@pytest.mark.parametrize("above", ABOVE)
def test_weights_may_change_on_restoring_and_every_row_still_comes_once(above):
    rows, state = [], None
    first = [99, 1] if above in ("pipe", "unbatch", "flat_map") else [1, 0]  # They read ahead.
    for weights, count in (first, 20), ([1, 1], 20), ([1, 4], 0), ([1, 9], None):
        iterator = iter(ABOVE[above](ds.mix(parts(1000, 1000), weights, stop="drain")))
        if state is not None:
            iterator.load_state_dict(state)
        rows.append([x for (row,) in itertools.islice(iterator, count) for x in np.ravel(row)])
        state = json.loads(json.dumps(iterator.state_dict()))
    assert sorted(sum(rows, [])) == [*range(1000), *range(STEP, STEP + 1000)]  # noqa: RUF017
    if above == "shuffle":
        assert len(of_part(rows[3][200:700], 1)) in range(430, 470)
    if above in ("nothing", "filter", "pack", "repeat"):
        assert worst_excess(rows[1], [1, 1]) < 2 and worst_excess(rows[3][:500], [1, 9]) < 2


def test_a_state_late_in_a_part_that_has_repeated_reads_no_earlier_row():
    seen = []

    def build():
        short = numbers(5000, STEP).filter(lambda x: seen.append(int(x)) is None)
        return iter(ds.mix([short, numbers(100_000)], stop="all").batch(100))

    iterator = build()
    list(itertools.islice(iterator, 180))
    state, following = iterator.state_dict(), next(iterator)[0].tolist()
    iterator.close()
    seen.clear()
    with build() as resumed:
        resumed.load_state_dict(state)
        assert next(resumed)[0].tolist() == following
    assert seen[0] > STEP + 3000


def test_new_weights_do_not_extend_a_pass_whose_end_has_been_used():
    def batches(weights):
        rows = ds.mix(parts(30, 30), weights).map(lambda x: np.full(x % 5 + 1, x))
        return iter(rows.batch_by_tokens(10, "x"))

    next(iterator := batches([1, 0]))
    (resumed := batches([1, 1])).load_state_dict(iterator.state_dict())
    assert [x.tolist() for (x,) in resumed] == [x.tolist() for (x,) in iterator]


def test_the_files_of_a_part_that_repeats_go_round_the_ranks(tmp_path):
    for number in range(3):
        (tmp_path / f"{number}.jsonl").write_text(f'{{"x": {number}}}\n')
    files = ds.JsonLinesDataset(tmp_path, num_shards=2, shard_id=0)
    assert sorted(values(ds.mix([files], stop="never").take(3))) == [0, 1, 2]


@pytest.mark.parametrize("taken", range(1, 9))
def test_new_weights_begin_after_the_rows_that_a_filter_has_passed_over(taken, monkeypatch):
    def rows(weights):
        mixed = ds.mix(parts(40, 40), weights, stop="drain")
        return iter(mixed.filter(lambda x: x % 4 == 0 or x >= STEP))

    monkeypatch.setattr(chunk_sizer, "MAX_ROWS", 2)
    iterator = rows([9, 1])
    seen = [int(x) for (x,) in itertools.islice(iterator, taken)]
    eventually(lambda: iterator._run.root.gauge.occupancy().rows or iterator._rows)
    (resumed := rows([1, 9])).load_state_dict(iterator.state_dict())
    assert sorted(seen + [int(x) for (x,) in resumed]) == [
        *range(0, 40, 4),
        *range(STEP, STEP + 40),
    ]
