"""How much is done again on resuming. It is counted in calls and in rows, and never timed."""

import asyncio
import gzip
import itertools
import json
import threading
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamds as ds
from streamds.core import twister
from streamds.formats import blocks, json_objects
from streamds.formats.tfrecord import reader as tfrecord_reader
from streamds.runtime import run
from streamds.sources.shared import file_stream
from tests.checkpoint.test_states import SKIP, restored, state_after
from tests.every_source import SOURCES, write_every_source
from tests.model import examples
from tests.support import Recorded, numbers, stream, values


def bucket_of(x):
    """The last bucket gets one row near the start, and never fills."""
    return 2 if x == 5 else int(x) % 2


def mixed(data):
    (both := data + numbers(100)).use_sampler(ds.RandomSampler())
    return both


def sharded(data):
    (both := data.filter(bool) + numbers(10)).use_sampler(ds.DistributedSampler(2, 1, False))
    return both


class Steps(ds.DSCallback):
    def __init__(self):
        self.steps = []

    def ds_step_begin(self, context):
        self.steps.append((context.cur_epoch_num, context.cur_step_num))


OPERATORS = {
    "filter": lambda data: data.filter(lambda x: x % 3),
    "filter, batch": lambda data: data.filter(lambda x: x % 3).batch(7),
    "filter, shuffle": lambda data: data.filter(lambda x: x % 3).shuffle(8),
    "flat_map": lambda data: data.batch(500).flat_map(lambda xs: numbers(50, int(xs[0]))),
    "buckets": lambda data: data.bucket_batch_by_length(["x"], [1, 2], [4, 6, 2], bucket_of),
    "filter, shuffle, buckets": lambda data: OPERATORS["buckets"](
        OPERATORS["filter, shuffle"](data)
    ),
    "callable batch size": lambda data: data.batch(lambda info: 1 + info.get_batch_num() % 9),
    "callbacks": lambda data: data.map(abs, callbacks=Steps()),
    "mixed concat": mixed,
    "sharded concat": sharded,
    "zip with bad rows": lambda data: data.map(
        lambda x: int(x) // (int(x) % 50 > 0), error_samples_mode=SKIP
    ).zip(numbers(9999, name="y")),
}


@pytest.mark.filterwarnings("ignore:.*bad rows")
@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_reads_little_more_than_the_rest(name):
    def pipeline(source):
        return OPERATORS[name](ds.GeneratorDataset(source, "x", shuffle=False))

    ds.config.set_seed(1)
    everything = values(pipeline(Recorded(6000)))
    done = len(everything) * 9 // 10
    state = state_after(pipeline(Recorded(6000)), done)
    data = pipeline(source := Recorded(6000))
    source.read.clear()
    # Small chunks, or reading ahead of a stretch's one row would hide what was jumped over.
    with mock.patch("streamds.runtime.chunk_sizer.MAX_ROWS", 8):
        assert values(restored(data, state)) == everything[done:]
    assert len(source.read) < 600 + 700
    assert len(json.dumps(state)) < 3000


def test_calls_before_a_filter_are_not_made_again():
    def pipeline(calls):
        async def call(x):
            calls.append(int(x))
            await asyncio.sleep(0)
            return x

        return stream(5000).map(call).filter(lambda x: x % 5)

    rest = values(restored(pipeline(calls := []), state_after(pipeline([]), 3000)))
    # Row 3750 is filtered out, and the state may have been saved before that was known.
    assert (rest[0], sorted({*calls} - {3750})) == (3751, list(range(3751, 5000)))


def test_callbacks_hear_only_of_the_rows_that_are_left():
    state = state_after(numbers(10).map(abs, callbacks=Steps()).repeat(3), 27)
    values(restored(numbers(10).map(abs, callbacks=(again := Steps())).repeat(3), state))
    assert again.steps == [(1, 28), (1, 29), (1, 30)]


def test_a_flat_map_goes_on_from_the_middle_of_one_graph():
    def pipeline(source):
        return numbers(3).flat_map(
            lambda _: ds.GeneratorDataset(source, "x", shuffle=False).filter(lambda x: x % 2)
        )

    state, source = state_after(pipeline(Recorded(2000)), 2900), Recorded(2000)
    assert values(restored(pipeline(source), state)) == source.read[::2] == [*range(1801, 2000, 2)]


def test_a_generator_is_replayed_only_once_for_rows_that_are_far_apart():
    def pipeline(passes):
        rows = ds.GeneratorDataset(lambda: passes.append(1) or iter(range(3000)), "x")
        return OPERATORS["buckets"](rows.filter(bool))

    state = state_after(pipeline([]), 500)
    assert values(restored(pipeline(passes := []), state)) == values(pipeline([]))[500:]
    assert len(passes) == 1


@pytest.mark.parametrize("skipped", [1, 63, 64, 65, 700])
def test_the_twister_jumps_to_where_drawing_would_lead(skipped):
    drawn = itertools.islice(twister.blocks_of_outputs(9), skipped, skipped + 2)
    jumped = itertools.islice(twister.blocks_of_outputs(9, skipped), 2)
    np.testing.assert_array_equal(list(jumped), list(drawn))


@pytest.mark.parametrize("size", [2, 300])
def test_a_shuffle_jumps_to_the_rows_that_reading_would_give(size):
    ds.config.set_seed(5)
    data = ds.NumpySlicesDataset(np.arange(90_000), shuffle=False).shuffle(size)
    assert values(data.skip(80_000).batch(100)) == values(data.batch(100))[800:]


def test_a_shuffle_draws_as_little_at_row_a_billion_as_at_row_a_million():
    def blocks_drawn(start):
        data = ds.GeneratorDataset(Recorded(10**10), "x", shuffle=False).shuffle(1000).skip(start)
        with mock.patch.object(twister, "_following", wraps=twister._following) as drawing:
            assert all(start - 10**5 < x < start + 1005 for x in values(data.take(5)))
        return drawing.call_count

    ds.config.set_seed(0)
    assert blocks_drawn(10**9) <= 1.1 * blocks_drawn(10**6)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    for number in range(12):
        rows = range(1000 * number, 1000 * number + [90, 0, 33, 64][number % 4])
        lines = "".join(json.dumps({"n": n, "word": "é" * (n % 7)}) + "\n" for n in rows)
        (folder / f"{number:02}.jsonl").write_bytes(
            [bytes, gzip.compress][number % 2](lines.encode())
        )
    return f"{folder}/*.jsonl"


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 4)
    monkeypatch.setattr(file_stream, "WINDOW_ROWS", 20)
    monkeypatch.setattr(run, "TRIM_SECONDS", 0)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("shuffle", [False, ds.Shuffle.FILES, ds.Shuffle.INFILE, ds.Shuffle.GLOBAL])
def test_files_resume_anywhere_whatever_their_share_and_their_window(shards, shuffle):
    options = st.sampled_from(
        [{}, {"num_samples": 150}, {"num_shards": 3, "shard_id": 2, "shard_equal_rows": True}]
    )

    @examples(12)
    @given(options, st.sampled_from([1000, 2**27]), st.data())
    def check(options, window_bytes, data):
        def pipeline():
            return ds.JsonLinesDataset(shards, shuffle=shuffle, **options)

        def rows(iterator, count=None):
            return [
                (int(n), word.dtype, str(word)) for n, word in itertools.islice(iterator, count)
            ]

        ds.config.set_seed(3)
        with mock.patch.object(file_stream, "WINDOW_BYTES", window_bytes):
            expected, got, state = rows(pipeline()), [], state_after(pipeline(), 0)
            for cut in sorted(data.draw(st.lists(st.integers(0, len(expected)), max_size=4))):
                with restored(pipeline(), state) as iterator:
                    got += rows(iterator, cut - len(got))
                    state = json.loads(json.dumps(iterator.state_dict()))
            assert got + rows(restored(pipeline(), state)) == expected

    check()


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("shuffle", "most_again"), [(False, 4), (ds.Shuffle.GLOBAL, 20 + 9 * 4)])
def test_files_are_parsed_again_only_for_the_rows_in_the_window(shards, shuffle, most_again):
    data = ds.JsonLinesDataset(shards, shuffle=shuffle)
    state = state_after(data, 500)
    parser = json_objects.Parser
    with mock.patch.object(parser, "records", autospec=True, side_effect=parser.records) as parsing:
        assert len(values(restored(data, state))) == 61
    assert 61 <= sum(len(call.args[2]) for call in parsing.call_args_list) <= 61 + most_again


@pytest.mark.filterwarnings("ignore:.*bad rows")
def test_a_state_lists_no_bad_row_that_is_behind_it_but_still_counts_them():
    def pipeline():
        rows = numbers(4000).take(3100)
        return rows.map(lambda x: 1 // (int(x) % 2), error_samples_mode=SKIP, error_budget=1540)

    state = state_after(pipeline(), 1500)
    assert len(json.dumps(state)) < 1000
    with pytest.raises(ds.PipelineError, match=r"row 3080.*budget of 1540"):
        values(restored(pipeline(), state))


def test_a_long_pass_does_not_pile_up_restart_points(monkeypatch):
    monkeypatch.setattr(run, "TRIM_SECONDS", 0)
    with iter(numbers(10).filter(bool).repeat()) as iterator:
        values(itertools.islice(iterator, 3000))
        assert sum(1 + len(log.points) for log in iterator._run.log_of(0).walk()) < 200


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("name", ["TFRecord", "CSV", "Text", "JsonLines", "Parquet", "Tar"])
def test_every_streamed_format_refills_its_window_twice_over(name, tmp_path, monkeypatch):
    monkeypatch.setattr(file_stream, "WINDOW_ROWS", 6)
    monkeypatch.setattr(tfrecord_reader, "BLOCK_ROWS", 4)
    data = SOURCES[name](write_every_source(tmp_path), shuffle=True)
    with data.create_tuple_iterator(num_epochs=1, output_numpy=True) as iterator:
        expected = list(itertools.islice(iterator, 15))
        state, got = iterator.state_dict(), [*expected]
        expected += iterator
    for count in 13, None:
        assert state["passes"]["points"]
        with restored(data, state, output_numpy=True) as iterator:
            got += itertools.islice(iterator, count)
            state = iterator.state_dict()
    np.testing.assert_equal(got, expected)


def test_a_sharded_concat_resumes_beyond_the_rows_that_its_part_had_made():
    def pipeline(gate):
        def waiting(x):
            assert x < 26 or gate.wait(10)
            return x

        skipping = stream(90).map(
            lambda x: x if x % 3 != 1 else None, error_samples_mode=ds.ErrorSamplesMode.SKIP
        )
        data = skipping.map(waiting, num_parallel_workers=1) + stream(9)
        data.use_sampler(ds.DistributedSampler(8, 0, shuffle=False))
        return data

    with (
        pytest.warns(RuntimeWarning, match="bad rows"),
        iter(pipeline(gate := threading.Event())) as first,
    ):
        values(itertools.islice(first, 3))
        state = first.state_dict()
        gate.set()
        assert values(restored(pipeline(gate), state)) == values(first)
