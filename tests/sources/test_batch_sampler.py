"""``GeneratorDataset(batch_sampler=, collate_fn=)``."""

import numpy as np
import pytest

import streamds as ds
from streamds.testing import check_resume
from tests.support import Recorded, rows, rows_then_error, values

BATCHES = [[0, 1], (4,), np.array([5, 2, 3])]
PAIRS = [(n, [n] * n) for n in range(6)]


def batched(source=range(6), names="x", batch_sampler=BATCHES, **options):
    return ds.GeneratorDataset(source, names, batch_sampler=batch_sampler, **options)


class Windows(ds.Sampler):
    def __iter__(self):
        return ([n, n + 1] for n in range(self.dataset_size - 1))


class Reusing:
    buffer = np.zeros(1, int)

    def __len__(self):
        return 6

    def __getitem__(self, index):
        self.buffer[0] = index
        return self.buffer


class Awaited(Reusing):
    async def __getitem__(self, index):
        return super().__getitem__(index)


def test_each_list_of_indices_is_a_row():
    data = batched()
    assert values(data) == values(data) == [[0, 1], [4], [5, 2, 3]]
    assert (len(data), data.get_batch_size(), data.output_shapes()) == (3, -1, [[2]])
    assert [values(part) for part in data.split([1, 2], False)] == [[[0, 1]], [[4], [5, 2, 3]]]
    assert values(data.cache().repeat(2)) == values(data) * 2


@pytest.mark.parametrize(
    ("source", "options"),
    [(Reusing(), {}), (Awaited(), {}), (np.arange(6)[:, None], {"executor": "process"})],
    ids=["reused buffer", "async", "processes"],
)
def test_every_kind_of_indexable_is_read(source, options):
    assert values(batched(source, **options)) == [[[0], [1]], [[4]], [[5], [2], [3]]]


def test_a_sampler_is_told_the_size_and_limits_the_batches():
    assert batched(batch_sampler=Windows()).get_dataset_size() == 5
    assert values(batched(batch_sampler=Windows(2))) == [[0, 1], [1, 2]]
    assert values(batched(batch_sampler=iter(BATCHES)).repeat(2)) == values(batched()) * 2


def test_collate_fn_gets_a_list_for_each_column():
    data = batched(PAIRS, ["n", "run"], [[1, 2]], collate_fn=lambda n, run: (n, np.hstack(run)))
    assert {name: x.tolist() for name, x in rows(data)[0].items()} == {
        "n": [1, 2],
        "run": [1, 2, 2],
    }


def test_types_are_checked_before_collating():
    options = {"collate_fn": lambda x: np.array(x, float)}
    assert values(batched(column_types=[np.int64], **options))[1] == [4.0]
    _, error = rows_then_error(batched(column_types=[float], **options))
    assert "'x' is int64, but was declared float64" in str(error)


def test_it_resumes_without_reading_earlier_batches():
    check_resume(lambda: batched(range(40), batch_sampler=Windows()))
    source = Recorded(6)
    assert values(batched(source).skip(2)) == [[5, 2, 3]]
    assert source.read == [5, 2, 3]


def test_another_order_is_not_resumed():
    sampler = list(BATCHES)
    data = batched(batch_sampler=sampler)
    with data.create_tuple_iterator() as first, data.create_tuple_iterator() as second:
        next(first)
        second.load_state_dict(first.state_dict())
        sampler.reverse()
        with pytest.raises(ds.PipelineError, match="another order"):
            next(second)


def test_a_batch_that_fails_is_one_bad_row():
    data = batched(batch_sampler=[[0], [1, 9], [2]])
    delivered, error = rows_then_error(data)
    assert (len(delivered), error.row) == (1, 1)
    ds.config.set_error_samples_mode(ds.ErrorSamplesMode.SKIP)
    with pytest.warns(RuntimeWarning):
        assert values(data) == [[0], [2]]


@pytest.mark.parametrize("sampler", [[0, 1], [[]]])
def test_what_is_no_batch_is_an_error(sampler):
    assert "lists of one or more indices" in str(rows_then_error(batched(batch_sampler=sampler))[1])


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"shuffle": False}, "takes the place of"),
        ({"names": None}, "needs column_names"),
        ({"source": iter([1])}, "need a source with __getitem__"),
        ({"batch_sampler": None, "collate_fn": abs}, "needs a batch_sampler"),
        ({"batch_sampler": ds.RandomSampler()}, "must be your own"),
    ],
)
def test_arguments_that_conflict_are_refused(options, problem):
    with pytest.raises(ValueError, match=problem):
        batched(**options)
