"""The CUDA device against a model of CUDA. tests/integration/test_cuda.py needs a real GPU."""

import sys

import numpy as np
import pytest

import streamds as ds
from streamds.devices.torch_tensors import CudaDevice
from tests.devices.fake_cuda import FakeTorch, GpuTensor, HostTensor
from tests.devices.rows import one_row
from tests.sinks import (
    assert_blocks_match_labels,
    awkward_arrays,
    growing,
    growing_rows,
    labelled_blocks,
)
from tests.support import numbers


@pytest.fixture
def torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", FakeTorch())
    return sys.modules["torch"]


def on_gpu(data, device="cuda"):
    return data.create_tuple_iterator(num_epochs=1, device=device)


def memories(batches):
    return [[tensor.memory for tensor in batch] for batch in batches]


def read_by_late_kernels(torch, count):
    """The consumer drops each tensor while a kernel on its own stream has yet to read it."""
    stream, seen = torch.cuda.Stream(torch.device("cuda:0")), []
    with torch.cuda.stream(stream):
        for (tensor,) in on_gpu(numbers(count)):
            stream.enqueue(lambda memory=tensor.memory: seen.append(int(memory)))
    stream.run_until()
    return seen


def test_kept_batches_match_their_labels_and_two_buffers_serve_them_all(torch):
    batches = list(on_gpu(labelled_blocks(10, side=8)))
    assert_blocks_match_labels(memories(batches), 10)
    assert len(torch.pinned) == 2


async def test_batches_are_complete_when_an_async_consumer_gets_them(torch):
    rows = on_gpu(labelled_blocks(10, side=8))
    assert_blocks_match_labels([[t.memory.copy() for t in batch] async for batch in rows], 10)


def test_memory_is_not_reused_under_the_consumers_kernels(torch):
    assert read_by_late_kernels(torch, 30) == list(range(30))


@pytest.mark.parametrize("step", ["wait", "hand_over"])
def test_the_model_notices_a_missing_step(torch, monkeypatch, step):
    monkeypatch.setattr(CudaDevice, step, lambda *_: None)
    assert read_by_late_kernels(torch, 30) != list(range(30))


def test_iterators_share_one_stream_for_each_gpu(torch):
    """torch keeps freed memory for the stream that made it, so a new one can reuse none."""
    made, make = [], torch.cuda.Stream
    torch.cuda.Stream = lambda device: made.append(str(device)) or make(device)
    for device in ["cuda", "cuda:0", "cuda:1"] * 3:
        assert [int(x.memory) for (x,) in on_gpu(numbers(3), device)] == [0, 1, 2]
    assert made == ["cuda:0", "cuda:1"]


def test_two_live_iterators_share_a_stream_but_no_buffer(torch):
    pairs = list(zip(on_gpu(numbers(200)), on_gpu(numbers(200).map(np.negative)), strict=True))
    assert [(int(a.memory), int(b.memory)) for (a,), (b,) in pairs] == [(n, -n) for n in range(200)]
    assert len(torch.pinned) == 2


def test_buffers_grow_with_the_rows(torch):
    batches = list(on_gpu(growing()))
    for got, wanted in zip(memories(batches), growing_rows(), strict=True):
        assert all(map(np.array_equal, got, wanted))
    assert len(torch.pinned) < 25


@pytest.mark.parametrize("name", awkward_arrays())
def test_any_layout_is_staged(torch, name):
    array, device = awkward_arrays()[name], CudaDevice(torch, torch.device("cuda"))
    tensor = device.put(array)
    device.wait([tensor])
    assert np.array_equal(tensor.memory, array)
    assert tensor.memory.dtype.isnative


def test_cuda_means_the_consumers_gpu_at_creation_and_no_other_is_touched(torch):
    torch.cuda.set_device(torch.device("cuda:1"))
    rows = on_gpu(numbers(3))
    torch.cuda.set_device(torch.device("cuda:0"))
    assert {str(tensor.device) for (tensor,) in rows} == {"cuda:1"}
    assert torch.gpus_touched == {1}


@pytest.mark.parametrize(("gpus", "message"), [(0, "no usable GPU"), (2, "finds 2 GPU")])
def test_a_missing_gpu_is_an_error_at_creation(monkeypatch, gpus, message):
    monkeypatch.setitem(sys.modules, "torch", FakeTorch(gpus))
    for create in (numbers(1).create_dict_iterator, numbers(1).device_que):
        with pytest.raises(RuntimeError, match=f"'cuda:2' is not available.*{message}"):
            create(device="cuda:2")
    with pytest.raises(RuntimeError, match=message):
        ds.DatasetHelper(numbers(1), device="cuda:2")


async def test_a_row_that_a_helper_held_is_registered_with_the_networks_stream(torch):
    stream, seen = torch.cuda.Stream(torch.device("cuda:0")), []

    def late_kernel(tensor):
        stream.enqueue(lambda memory=tensor.memory: seen.append(int(memory)))

    async with ds.DatasetHelper(numbers(30), device="cuda") as helper:
        network = ds.connect_network_with_dataset(late_kernel, helper)
        async for _ in helper:
            with torch.cuda.stream(stream):
                network()
    stream.run_until()
    assert seen == list(range(30))


def tensors_in_lists(kind, count):
    rows = [{"x": [{"t": kind(np.array(n))}]} for n in range(count)]
    return ds.GeneratorDataset(rows, shuffle=False, as_is=True)


class Subclass(HostTensor):
    pass


def read_tensors_late(torch, kind):
    stream, seen = torch.cuda.Stream(torch.device("cuda:0")), []
    with torch.cuda.stream(stream):
        for ([held],) in on_gpu(tensors_in_lists(kind, 30)):
            stream.enqueue(lambda memory=held["t"].memory: seen.append(int(memory)))
    stream.run_until()
    return seen


@pytest.mark.parametrize("kind", [HostTensor, Subclass])
def test_tensors_in_containers_are_waited_for_and_registered(torch, kind):
    assert read_tensors_late(torch, lambda array: kind(torch, array)) == list(range(30))
    assert bool(torch.pinned) == (kind is HostTensor)


@pytest.mark.parametrize("step", ["wait", "hand_over"])
def test_the_model_notices_a_missing_step_for_tensors(torch, monkeypatch, step):
    monkeypatch.setattr(CudaDevice, step, lambda *_: None)
    assert read_tensors_late(torch, lambda array: HostTensor(torch, array)) != list(range(30))


def test_a_tensor_that_is_on_the_gpu_already_is_complete_when_it_arrives(torch):
    tensor = GpuTensor(stream := torch.default_streams[0], np.array(0))
    stream.enqueue(lambda: tensor.memory.fill(7))
    assert next(on_gpu(one_row(tensor)))[0].memory == 7


def test_a_sparse_tensor_is_refused_with_its_column(torch):
    tensor = HostTensor(torch, np.array(0))
    tensor.layout = "sparse"
    with pytest.raises(ds.PipelineError, match=r"column 'x' on row 0.*make it dense"):
        next(on_gpu(one_row(tensor)))
