import asyncio
import pickle
import traceback

import numpy as np
import pytest

import streamds as ds
from streamds import vision
from tests.support import numbers, rows_then_error, stream, write_image_folder


def failing_at(row, error):
    def check(x):
        if x == row:
            raise error
        return x

    return check


def sources_failing_at(row, error):
    check = failing_at(row, error)

    def generator():
        yield from map(check, range(1000))

    async def async_generator():
        for number in range(1000):
            yield check(number)

    async def async_check(x):
        return check(x)

    def indexable(getter):
        kind = type("Items", (), {"__len__": lambda _: 1000, "__getitem__": staticmethod(getter)})
        return ds.GeneratorDataset(kind(), "x", None, None, None, 3, False, executor="thread")

    return {
        "generator": ds.GeneratorDataset(generator, "x"),
        "async generator": ds.GeneratorDataset(async_generator, "x"),
        "indexable": indexable(check),
        "async indexable": indexable(async_check),
        "map": stream(1000).map(check, num_parallel_workers=3),
        "async map": stream(1000).map(async_check),
    }


@pytest.mark.parametrize("place", sources_failing_at(0, None))
@pytest.mark.parametrize("row", [0, 700])
def test_rows_before_a_failure_arrive_and_then_one_error(place, row):
    cause = KeyError("boom")
    data = sources_failing_at(row, cause)[place].map(lambda x: x).repeat(2)
    delivered, error = rows_then_error(data)
    assert [int(each["x"]) for each in delivered] == list(range(row))
    assert error.__cause__ is cause
    assert (error.op, error.row) == ("Map" if "map" in place else "Generator", row)
    assert f"row {row}" in str(error)


@pytest.mark.parametrize("place", sources_failing_at(0, None))
@pytest.mark.parametrize("kind", [SystemExit, asyncio.CancelledError])
def test_exceptions_that_usually_mean_stop_are_failures_too(place, kind):
    delivered, error = rows_then_error(sources_failing_at(3, kind())[place])
    assert len(delivered) == 3
    assert isinstance(error.__cause__, kind)


@pytest.mark.parametrize("place", ["indexable", "map"])
def test_stop_iteration_from_a_function_does_not_end_the_epoch(place):
    delivered, error = rows_then_error(sources_failing_at(3, StopIteration())[place])
    assert len(delivered) == 3
    assert isinstance(error.__cause__, StopIteration)


def test_an_error_names_the_op_function_row_file_and_source_line(tmp_path):
    write_image_folder(tmp_path, {"a": 20})
    bad = tmp_path / "a" / "17.jpg"
    bad.write_bytes(b"junk")

    def reject_junk(data):
        if len(data) == 4:
            raise ValueError("not a photo")
        return data

    data = ds.ImageFolderDataset(tmp_path, shuffle=False).map([reject_junk, vision.Decode()])
    delivered, error = rows_then_error(data)
    assert len(delivered) == 17
    assert (error.op, error.row, error.file) == ("Map", 17, str(bad))
    for part in ["Map(id=0)", "reject_junk", "row 17", str(bad), "ValueError: not a photo"]:
        assert part in str(error)
    assert 'raise ValueError("not a photo")' in "".join(traceback.format_exception(error))


def test_the_file_is_still_named_after_shuffle_and_concat(tmp_path, photos):
    write_image_folder(tmp_path, {"a": 5})
    bad = tmp_path / "a" / "03.jpg"
    bad.write_bytes(b"junk")
    data = (ds.ImageFolderDataset(photos) + ds.ImageFolderDataset(tmp_path)).shuffle(4)
    assert rows_then_error(data.map(vision.Decode()))[1].file == str(bad)


def test_a_shuffled_row_is_named_by_its_index_in_the_source():
    ds.config.set_seed(0)
    data = ds.NumpySlicesDataset(np.arange(100)).map(failing_at(42, ValueError()))
    assert "item 42 of the source" in str(rows_then_error(data)[1])


def test_a_failed_iterator_keeps_failing():
    rows = iter(numbers(3).map(failing_at(0, ValueError())))
    for _ in range(2):
        with pytest.raises(ds.PipelineError):
            next(rows)


async def test_async_for_gets_the_same_plain_error():
    cause = ValueError("boom")
    with pytest.raises(ds.PipelineError) as caught:
        async for _ in numbers(9).map(failing_at(5, cause)).batch(2):
            pass
    assert caught.value.__cause__ is cause


def test_a_failure_past_what_is_taken_is_never_raised():
    assert len(list(numbers(9).map(failing_at(5, ValueError())).take(5))) == 5


def test_an_error_survives_pickling():
    error = pickle.loads(pickle.dumps(rows_then_error(numbers(3).map(failing_at(1, OSError())))[1]))
    assert (error.op, error.row) == ("Map", 1)


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lambda x: None, "return statement"),
        (lambda x: (x, x), "expected 1 value"),
        (lambda x: asyncio.sleep(0), "async def"),
    ],
)
def test_a_result_that_is_no_row_is_explained(function, problem):
    assert problem in str(rows_then_error(numbers(3).map(function))[1])
