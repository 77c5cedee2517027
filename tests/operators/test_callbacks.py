import collections

import pytest

import streamds as ds
from streamds.core import settings
from tests.support import numbers, rows_then_error, values


class Recorder(ds.DSCallback):
    def __init__(self, step_size=1):
        super().__init__(step_size)
        self.calls = collections.defaultdict(list)
        for hook in ["begin", "epoch_begin", "epoch_end", "step_begin", "step_end"]:
            setattr(self, f"ds_{hook}", self.recording(hook))

    def recording(self, hook):
        return lambda at: self.calls[hook].append(
            (at.cur_epoch_num, at.cur_step_num_in_epoch, at.cur_step_num)
        )


def test_hooks_get_the_epoch_and_step_and_a_later_repeat_lengthens_the_epoch():
    recorder = Recorder(step_size=3)
    read = numbers(2).map(abs, callbacks=recorder).repeat(2).create_tuple_iterator(num_epochs=2)
    assert values(read) + values(read) == [0, 1] * 4
    steps = [(1, 1, 1), (1, 4, 4), (2, 1, 5), (2, 4, 8)]
    assert recorder.calls == {
        "begin": [(0, 0, 0)],
        "epoch_begin": [(1, 0, 0), (2, 0, 4)],
        "step_begin": steps,
        "step_end": steps,
        "epoch_end": [(1, 4, 4), (2, 4, 8)],
    }


def test_queries_fire_nothing_and_an_epoch_begins_only_when_asked_for():
    recorder = Recorder()
    data = ds.NumpySlicesDataset([1]).map(abs, callbacks=[recorder])
    assert (data.output_shapes(), data.filter(bool).get_dataset_size()) == ([[]], 1)
    assert not recorder.calls
    with data.create_tuple_iterator() as read:
        values(read)
    assert len(recorder.calls["epoch_begin"]) == 1


def test_a_failing_hook_is_named():
    class Failing(ds.DSCallback):
        @staticmethod
        def ds_epoch_end(context):
            raise KeyError("boom")

    delivered, error = rows_then_error(numbers(2).map(abs, callbacks=Failing()))
    assert len(delivered) == 2
    assert "Failing.ds_epoch_end" in str(error)


class Feedback(ds.WaitedDSCallback):
    step = epoch = 0

    def sync_step_begin(self, train_run_context, ds_run_context):
        self.step = train_run_context

    def sync_epoch_begin(self, train_run_context, ds_run_context):
        self.epoch = train_run_context


def test_a_waited_callback_keeps_the_map_in_step_with_the_trainer():
    feedback, seen = Feedback(step_size=2), []
    data = numbers(4).map(lambda x: [feedback.epoch, feedback.step], callbacks=feedback).batch(2)
    read = data.create_tuple_iterator(num_epochs=2)
    for epoch in range(2):
        for (batch,) in read:
            seen.append(batch.tolist())
            feedback.step_end(len(seen))
        feedback.epoch_end(epoch + 1)
    assert seen == [[[0, 0]] * 2, [[0, 1]] * 2, [[1, 2]] * 2, [[1, 3]] * 2]


def test_end_lifts_all_waits():
    feedback = Feedback()
    read = iter(numbers(5).map(abs, callbacks=feedback))
    next(read)
    feedback.end(None)
    assert values(read) == [1, 2, 3, 4]


def test_a_silent_trainer_is_an_error_not_a_hang():
    settings.update(callback_timeout=0.01)
    delivered, error = rows_then_error(numbers(5).map(abs, callbacks=Feedback()))
    assert len(delivered) == 1
    assert "Feedback.step_end" in str(error)


def test_a_callback_that_overrides_nothing_is_refused():
    with pytest.raises(AttributeError, match="never be called"):
        numbers(1).map(abs, callbacks=ds.DSCallback())


def test_dropped_rows_leave_no_step_to_wait_for():
    feedback = Feedback(step_size=4)
    read = numbers(10).map(abs, callbacks=feedback).batch(4, True).create_tuple_iterator(None, 2)
    for _ in range(2):
        assert [feedback.step_end(None) for _ in read] == [None, None]
        feedback.epoch_end(None)
