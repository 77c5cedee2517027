import collections
import threading

import numpy as np
import pytest

import streamds as ds
from streamds import transforms, vision
from tests.support import Recorded, numbers, pipeline_threads, rows_then_error, stream, values


def span(start, stop, name="col"):
    return ds.GeneratorDataset(lambda: ((np.array([n]),) for n in range(start, stop)), [name])


def heads(data):
    """The first number in each row."""
    return [int(row[0].flat[0]) for row in data.create_tuple_iterator(output_numpy=True)]


@pytest.mark.parametrize(
    "join",
    [
        lambda a, b, c: a + b + c,
        lambda a, b, c: a.concat(b).concat(c),
        lambda a, b, c: a + (b + c),
        lambda a, b, c: a + [b, c],  # noqa: RUF005
    ],
)
def test_parts_follow_one_another(join):
    data = join(span(0, 3), span(3, 10), span(10, 20))
    assert heads(data) == list(range(20))
    assert sum(1 for _ in data) == data.get_dataset_size() == 20


def test_repeat_applies_to_the_whole_or_to_a_part():
    low, high = [0, 1, 2], list(range(3, 10))
    assert heads((span(0, 3) + span(3, 10)).repeat(2)) == (low + high) * 2
    assert heads(span(0, 3).repeat(2) + span(3, 10).repeat(2)) == low * 2 + high * 2
    assert heads(span(0, 3).repeat(2) + span(3, 10)) == low * 2 + high


def test_parts_may_have_different_batch_sizes():
    assert heads(span(0, 3).batch(3) + span(10, 20).batch(5)) == [0, 10, 15]


def test_shuffling_after_concat_gives_mindspores_order():
    ds.config.set_seed(1)
    data = span(0, 3) + span(3, 10)
    assert data.get_dataset_size() == 10
    assert heads(data.shuffle(buffer_size=10)) == [8, 6, 2, 5, 0, 4, 9, 3, 7, 1]


def test_shuffling_batches_after_concat_gives_mindspores_order():
    ds.config.set_seed(1)
    data = span(0, 3).batch(3) + span(10, 20).batch(5)
    assert heads(data.shuffle(data.get_dataset_size())) == [15, 0, 10]


def test_different_names_fail_before_the_first_row_but_can_be_counted():
    data = span(0, 3) + span(3, 10, "other")
    delivered, error = rows_then_error(data)
    assert delivered == []
    assert "['other']" in str(error)
    assert data.get_dataset_size() == 10


@pytest.mark.parametrize(
    ("second", "problem"),
    [
        (span(3, 10).batch(3), "int64 of rank 2"),
        (span(3, 10).map(transforms.TypeCast(ds.dtype.float32)), "float32 of rank 1"),
    ],
)
def test_a_different_rank_or_type_fails_on_reaching_that_part(second, problem):
    delivered, error = rows_then_error(span(0, 3) + second)
    assert len(delivered) == 3
    assert problem in str(error)


def test_transformed_image_folders_concatenate(photos):
    steps = transforms.Compose([vision.Decode(True), vision.Resize((224, 224)), vision.ToTensor()])
    parts = [ds.ImageFolderDataset(photos, n, shuffle=False).map(steps, ["image"]) for n in (3, 2)]
    expected = [image for part in parts for image, _ in part]
    data = parts[0] + parts[1]
    assert np.array_equal([image for image, _ in data], expected)
    assert np.shape(expected) == (data.get_dataset_size(), 3, 224, 224)


def test_many_parts_neither_nest_nor_keep_their_threads():
    data = numbers(1)
    for number in range(1, 300):
        data = data + numbers(1, number)
    with data.create_tuple_iterator() as rows:
        assert values(rows) == list(range(300))
        assert len(pipeline_threads()) < 50


def test_many_parts_that_are_mixed_share_a_few_threads_and_each_keeps_to_one():
    threads = collections.defaultdict(set)

    def part(number):
        def rows():
            for row in range(3):
                threads[number].add(threading.get_ident())
                yield 3 * number + row

        return ds.GeneratorDataset(rows, "x")

    data = part(0).concat([part(number) for number in range(1, 200)])
    data.use_sampler(ds.RandomSampler())
    with data.create_tuple_iterator() as rows:
        values(rows)
        threads.clear()  # The parts were counted, on other threads.
        assert sorted(values(rows)) == list(range(600))
    assert {len(each) for each in threads.values()} == {1}
    assert len(set.union(*threads.values())) == 4


def test_a_part_does_not_wait_behind_a_call_that_the_one_before_it_abandoned():
    def stuck():
        yield 1
        is_stuck.set()
        gate.wait()

    is_stuck, gate = threading.Event(), threading.Event()
    first = ds.GeneratorDataset(stuck, "x").filter(lambda _: is_stuck.wait()).take(1)
    assert values(first + stream(2).filter(lambda _: True).take(2)) == [1, 0, 1]
    gate.set()


@pytest.mark.parametrize("shuffles", [False, True])
def test_a_shard_reads_only_its_own_rows(shuffles):
    first = ds.GeneratorDataset(source := Recorded(1000), "x", shuffle=False)
    data = (first.shuffle(50) if shuffles else first) + numbers(1, 1000)
    data.use_sampler(ds.DistributedSampler(7, 3, shuffle=False))
    assert sorted(values(data)) == sorted(source.read)


def test_a_shard_of_a_trillion_rows_starts_with_no_list_of_them():
    data = numbers(10**12) + numbers(10**12)
    data.use_sampler(ds.DistributedSampler(1000, 7, shuffle=False))
    assert values(data.take(2)) == [7, 1007]
    assert values(data.skip(10**9).batch(2).take(1)) == [[7, 1007]]
