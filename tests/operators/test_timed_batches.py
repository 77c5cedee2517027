import asyncio

import pytest

import streamds as ds
from tests.support import numbers, rows_then_error, values


class Inbox:
    """A source that gives what it is sent, until that is None."""

    def __init__(self):
        self.queue = asyncio.Queue()

    def send(self, *items):
        for item in items:
            self.queue.put_nowait(item)

    async def __call__(self):
        while (item := await self.queue.get()) is not None:
            yield item


@pytest.mark.parametrize(
    "batched",
    [
        lambda data: data.batch(16, timeout=0.001),
        lambda data: data.batch(16, timeout=0, collate_fn=lambda rows: {"x": [rows[0]["x"]]}),
        lambda data: data.map_rows(
            lambda batch: {"x": [batch["x"]]}, batch_size=16, batch_timeout=0.001
        ),
    ],
)
async def test_a_lone_row_is_answered(batched):
    inbox = Inbox()
    async with aiter(batched(ds.GeneratorDataset(inbox, "x"))) as rows:
        for item in 1, 2, 3:
            inbox.send(item)
            assert list(map(int, (await anext(rows))[0])) == [item]
        inbox.send(None)
        assert await anext(rows, None) is None


def test_batches_are_full_while_rows_come_in_time():
    assert values(numbers(10).batch(4, timeout=60)) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_the_rows_before_a_failure_still_come():
    data = numbers(10).map(lambda x: int(x) // int(x != 6)).batch(4, timeout=60)
    delivered, error = rows_then_error(data)
    assert ([row["x"].tolist() for row in delivered], error.row) == ([[0, 1, 2, 3], [4, 5]], 6)


def test_the_number_of_batches_is_not_claimed():
    with pytest.raises(TypeError, match="unknown"):
        len(numbers(10).batch(4, timeout=1))


def test_it_cannot_be_paired_by_position():
    data = numbers(4).batch(2, timeout=1).zip(numbers(4, name="y"))
    assert "must come after any zip" in str(rows_then_error(data)[1])


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (lambda d: d.batch(2, True, timeout=1), "drop_remainder"),
        (lambda d: d.batch(lambda info: 1, timeout=1), "callable"),
        (lambda d: d.batch(2, timeout=-1), "timeout"),
        (lambda d: d.map_rows(dict, batch_timeout=1), "needs a batch_size"),
    ],
)
def test_arguments_that_cannot_be_honoured_are_refused(build, problem):
    with pytest.raises(ValueError, match=problem):
        build(numbers(4))
