"""MindSpore has no sink mode on the CPU, so this compares what surrounds it."""

import inspect

import mindspore
import numpy as np
import pytest

import streamds
from tests.oracle.compare import same, same_error


def top(lib):
    return streamds if lib.ds is streamds else mindspore


def five(lib):
    return lib.ds.NumpySlicesDataset({"x": np.arange(5)}, shuffle=False).batch(2)


@pytest.mark.parametrize(
    "pick",
    [
        lambda package, _: package.DatasetHelper,
        lambda package, _: package.connect_network_with_dataset,
        lambda _, dataset: dataset.device_que,
    ],
)
def test_parameters_and_defaults(pick):
    def parameters(package, dataset):
        listed = inspect.signature(pick(package, dataset)).parameters.values()
        return [(p.name, p.default) for p in listed if p.name != "queue_name"]

    theirs = parameters(mindspore, mindspore.dataset.Dataset)
    assert parameters(streamds, streamds.Dataset)[: len(theirs)] == theirs


def test_outside_sink_mode_each_loop_is_an_epoch_whatever_the_sink_size():
    def case(lib):
        helper = top(lib).DatasetHelper(five(lib), False, 2, 2)
        return [[(type(row) is list, row[0].asnumpy()) for row in helper] for _ in range(2)]

    same(case)


@pytest.mark.parametrize("arguments", [(1,), (False, 0), (False, -2), (False, "3")])
def test_wrong_arguments(arguments):
    same_error(lambda lib: top(lib).DatasetHelper(five(lib), *arguments))


def test_connecting_outside_sink_mode():
    def case(lib):
        helper = top(lib).DatasetHelper(five(lib), False)
        top(lib).connect_network_with_dataset(mindspore.nn.ReLU(), helper)

    same_error(case)


def test_a_device_queue_is_not_iterable():
    same_error(lambda lib: iter(five(lib).device_que()))
