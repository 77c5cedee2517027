import itertools
import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import streamds as ds
from tests.support import Recorded, async_values, eventually, numbers, stream, values

SKIP = ds.ErrorSamplesMode.SKIP
STORED = Path(__file__).parents[1] / "stored"


def state_after(data, count, num_epochs=1):
    with data.create_tuple_iterator(num_epochs=num_epochs) as iterator:
        for _ in range(count):
            next(iterator)
        return json.loads(json.dumps(iterator.state_dict()))


def restored(data, state, num_epochs=1, **options):
    iterator = data.create_tuple_iterator(num_epochs=num_epochs, **options)
    iterator.load_state_dict(state)
    return iterator


NOISY = """
import streamds as ds
data = ds.NumpySlicesDataset(list(range(200))).shuffle(32)
data = data.map(lambda x: x + ds.row_rng().random()).batch(4)
"""
RESTORE_EACH = """
import json, sys
for state in json.load(sys.stdin):
    iterator = data.create_tuple_iterator(num_epochs=1, output_numpy=True)
    iterator.load_state_dict(state)
    print("".join(x.tobytes().hex() for (x,) in iterator))
"""


def test_an_unseeded_run_with_full_queues_resumes_in_a_new_process_after_any_batch():
    exec(NOISY, names := {})
    iterator = names["data"].create_tuple_iterator(num_epochs=1, output_numpy=True)
    states, batches = [iterator.state_dict()], []
    for (batch,) in iterator:
        eventually(lambda: iterator._run.root.counters.rows == 50)
        batches.append(batch.tobytes().hex())
        states.append(iterator.state_dict())
    command = [sys.executable, "-c", NOISY + RESTORE_EACH]
    output = subprocess.check_output(command, input=json.dumps(states), text=True)
    assert output.splitlines() == ["".join(batches[k:]) for k in range(51)]
    assert len(json.dumps(states[20])) < 1000


def test_states_on_either_side_of_an_epochs_end_give_the_same_later_epochs():
    data = ds.NumpySlicesDataset(np.arange(10))
    iterator = data.create_tuple_iterator(num_epochs=3)
    values(itertools.islice(iterator, 10))
    before = iterator.state_dict()
    assert values(iterator) == []
    after, later = iterator.state_dict(), [values(iterator), values(iterator)]

    again = restored(data, before, 3)
    assert [values(again) for _ in range(3)] == [[], *later]
    again = restored(data, after, 3)
    assert [values(again) for _ in range(2)] == later
    for finished in (again, restored(data, again.state_dict(), 3)):
        with pytest.raises(RuntimeError, match="has given its 3 epoch"):
            next(finished)
    with pytest.raises(ValueError, match="num_epochs of 2"):
        restored(data, again.state_dict(), 2)


def test_a_restored_iterator_can_be_saved_again_and_a_running_one_rewound():
    iterator = restored(stream(99), at_ten := state_after(stream(99), 10))
    assert iterator.state_dict() == at_ten
    values(itertools.islice(iterator, 15))
    assert values(restored(stream(99), iterator.state_dict()))[0] == 25
    iterator.load_state_dict(at_ten)
    assert values(iterator) == list(range(10, 99))


def test_later_iterators_of_the_dataset_carry_on_from_a_restored_one():
    ds.config.set_seed(4)
    data = ds.NumpySlicesDataset(np.arange(20))
    epochs = [values(data) for _ in range(4)]
    ds.config.set_seed(4)
    values(data)
    state = state_after(data, 5)
    ds.config.set_seed(99)
    assert [values(restored(data, state)), values(data), values(data)] == [
        epochs[1][5:],
        *epochs[2:],
    ]


async def test_a_state_passes_between_plain_async_and_device_iterators():
    class Lists(ds.Device):
        def put(self, array):
            return array.copy()

    data = ds.NumpySlicesDataset({"x": np.arange(30), "y": np.arange(30)}).batch(3)
    plain = data.create_tuple_iterator(num_epochs=1)
    next(plain)
    async with restored(data, plain.state_dict(), -1, device=Lists(), columns="x") as ahead:
        second = (await anext(ahead))[0].tolist()
        state = ahead.state_dict()
    assert [second, *await async_values(restored(data, state))] == values(plain)


def test_a_state_can_be_taken_after_closing_or_failing():
    data = numbers(9).map(lambda x: 1 // int(x != 6))
    with iter(data) as iterator:
        next(iterator)
    assert iterator.state_dict()["rows"] == 1
    with pytest.raises(ds.PipelineError):
        list(iterator := iter(data))
    assert len(values(restored(numbers(9).map(lambda x: x), iterator.state_dict()))) == 3


def test_resuming_late_in_a_million_rows_reads_none_of_those_consumed():
    def pipeline(source):
        return ds.GeneratorDataset(source, "x").map(abs).shuffle(64).batch(100)

    state = state_after(pipeline(Recorded(10**6)), 0) | {"rows": 9995}
    batches = values(restored(pipeline(source := Recorded(10**6)), state))
    assert sorted(source.read) == sorted(itertools.chain(*batches))
    assert len(source.read) == 500


@pytest.mark.filterwarnings("ignore:.*bad rows")
@pytest.mark.parametrize("make", [numbers, stream])
def test_consumed_rows_are_not_mapped_again_even_if_lengths_are_unknown(make):
    def pipeline(seen):
        def note(x):
            seen.append(int(x))
            return x // int(x % 10 > 0)

        return make(1000).map(lambda x: note(int(x)), error_samples_mode=SKIP).shuffle(16).repeat(3)

    iterator = iter(pipeline([]))
    values(itertools.islice(iterator, 2600))
    rest = values(restored(pipeline(seen := []), iterator.state_dict()))
    assert rest == values(iterator)
    assert len(rest) == 100 and len(seen) < 120


@pytest.mark.filterwarnings("ignore:.*bad rows")
def test_rows_keep_their_places_when_other_rows_fail_after_a_restore():
    def pipeline(bad):
        return numbers(20).map(lambda x: int(x) // (int(x) not in bad), error_samples_mode=SKIP)

    iterator = iter(pipeline({2, 12}))
    values(itertools.islice(iterator, 5))
    eventually(lambda: iterator._run.root.counters.rows == 18)
    again = restored(pipeline({15}), iterator.state_dict())
    assert values(again) == [6, 7, 8, 9, 10, 11, 13, 14, 14, 16, 17, 18, 19]
    assert [(row.row, row.replaced) for row in again.skipped] == [(12, False), (15, True)]


def test_a_generator_that_has_become_too_short_is_an_error():
    state = state_after(stream(100).batch(10), 5)
    with pytest.raises(ds.PipelineError, match="30 rows, fewer than when the state was saved"):
        values(restored(stream(30).batch(10), state))


def stored_pipeline():
    def sevens_are_bad(x):
        return int(x) // int(x % 7 > 0) + 100 * ds.row_rng().bit_generator.random_raw() % 1000

    data = ds.NumpySlicesDataset(np.arange(30, dtype=np.int64), num_shards=2, shard_id=1)
    return data.map(sevens_are_bad, error_samples_mode=SKIP).shuffle(4).repeat(2).batch(3)


@pytest.mark.filterwarnings("ignore:.*bad rows")
def test_a_stored_state_of_format_1_gives_the_rows_that_followed_it():
    stored = json.loads((STORED / "iterator_state_format_1.json").read_text())
    iterator = restored(stored_pipeline(), stored["state"], 2)
    assert [values(iterator), values(iterator)] == stored["rest"]


@pytest.mark.parametrize("step", [0, 3, 5, 7, 15])
def test_set_init_step_starts_where_that_many_steps_would_have_led(step):
    ds.config.set_seed(2)
    data = ds.NumpySlicesDataset(np.arange(10)).map(lambda x: x + ds.row_rng().random()).batch(2)
    iterator = data.create_tuple_iterator(num_epochs=4)
    everything = [batch for _ in range(4) for batch in values(iterator)]

    data.set_init_step(step)
    assert data.get_init_step() == data.take(9).get_init_step() == step
    iterator = data.create_tuple_iterator(num_epochs=4)
    assert [b for _ in range(4 - step // 5) for b in values(iterator)] == everything[step:]
    with pytest.raises(RuntimeError, match="has given"):
        next(iterator)

    data.set_init_step(step)
    assert [b for _ in range(4 - step // 5) for b in values(data)] == everything[step:]


@pytest.mark.parametrize("start", [311, 312, 700, 1450, 1999])
def test_leaping_through_two_shuffles_lands_on_the_same_rows(start):
    ds.config.set_seed(8)
    data = ds.NumpySlicesDataset(np.arange(2000), shuffle=False).shuffle(50).shuffle(90)
    assert values(data.skip(start)) == values(data)[start:]


def test_a_shuffle_whose_input_has_not_yet_ended_loses_no_held_row():
    def pipeline(gate):
        def generate():
            yield from range(10)
            gate.wait()

        return ds.GeneratorDataset(generate, "x").shuffle(3)

    gate = threading.Event()
    for seed in range(6):
        ds.config.set_seed(seed)
        gate.clear()
        with iter(pipeline(gate)) as iterator:
            first = values(itertools.islice(iterator, 8))
            state = iterator.state_dict()
            gate.set()
        assert sorted(first + values(restored(pipeline(gate), state))) == list(range(10))


def test_a_sampler_or_generator_that_replays_in_another_order_is_noticed():
    class Rotating(ds.Sampler):
        def __iter__(self):
            return iter(np.roll(np.arange(40), next(turns)))

    turns = itertools.count()
    sampled = ds.NumpySlicesDataset(np.arange(40), sampler=Rotating())
    with pytest.raises(ds.PipelineError, match="another order"):
        values(restored(sampled, state_after(sampled, 25)))

    generated = ds.GeneratorDataset(lambda: iter(Rotating()), "x")
    with pytest.warns(RuntimeWarning, match="first row is not what it was"):
        assert len(values(restored(generated, state_after(generated, 25)))) == 15


def test_callbacks_count_on_and_wait_for_no_replayed_step():
    class Following(ds.WaitedDSCallback):
        def sync_step_begin(self, trainer, context):
            pass

        def ds_step_begin(self, context):
            self.latest = context.cur_epoch_num, context.cur_step_num

    def train(iterator, callback, steps):
        for _ in itertools.islice(iterator, steps):
            callback.step_end(None)

    callbacks = Following(), Following()
    first, second = (numbers(5).map(abs, callbacks=c).create_tuple_iterator() for c in callbacks)
    train(first, callbacks[0], None)
    train(first, callbacks[0], 3)
    second.load_state_dict(first.state_dict())
    train(second, callbacks[1], None)
    assert callbacks[1].latest == (2, 10)


def test_a_source_may_grow_between_epochs_but_a_list_may_not_be_reordered():
    iterator = ds.GeneratorDataset(source := Recorded(3), "x").create_tuple_iterator()
    iterator.state_dict(), values(iterator), iterator.state_dict()
    source.length = 5
    next(iterator)
    again = restored(ds.GeneratorDataset(Recorded(5), "x"), iterator.state_dict(), -1)
    assert values(again) == values(iterator)
    with pytest.raises(ValueError, match="digest of the data"):
        restored(
            ds.GeneratorDataset(["b", "a"], "x"),
            state_after(ds.GeneratorDataset(["a", "b"], "x"), 1),
        )


@pytest.mark.filterwarnings("ignore:.*bad rows")
def test_set_init_step_and_split_count_only_the_rows_that_are_delivered():
    data = stream(7).map(lambda x: int(x) // int(x != 2), error_samples_mode=SKIP)
    assert list(map(values, data.split([0.5, 0.5], randomize=False))) == [[0, 1, 3], [4, 5, 6]]
    data.set_init_step(6 + 3)
    assert values(data) == [4, 5, 6]


def test_a_mixed_concat_keeps_its_order_when_a_parts_length_changes_with_the_epoch():
    def some():
        yield from range(ds.row_rng().integers(20, 200))

    def pipeline():
        (data := ds.GeneratorDataset(some, "x") + numbers(50, 1000)).use_sampler(ds.RandomSampler())
        return data

    ds.config.set_seed(0)
    values(iterator := pipeline().create_tuple_iterator())
    values(itertools.islice(iterator, 30))
    assert values(restored(pipeline(), iterator.state_dict(), -1)) == values(iterator)
