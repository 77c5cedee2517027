import inspect
import json
import re
from pathlib import Path

import numpy as np
import pytest

import streamds as ds
from streamds.devices.choosing import device_for
from streamds.devices.torch_tensors import CudaDevice
from tests.checkpoint import global_draws
from tests.devices import offloading
from tests.devices.fake_cuda import FakeTorch
from tests.sinks import (
    assert_blocks_match_labels,
    awkward_arrays,
    evaluate_growing_rows,
    labelled_blocks,
)
from tests.support import numbers

torch = pytest.importorskip("torch")


def first(array, device="cpu"):
    data = ds.NumpySlicesDataset({"ids": array}, shuffle=False).batch(len(array))
    return next(data.create_tuple_iterator(device=device))[0]


def test_the_manuals_code_for_devices_runs(photos, tmp_path, monkeypatch):
    page, names = Path(__file__).parents[2] / "docs/devices.md", {}
    (tmp_path / "photos").symlink_to(photos)
    monkeypatch.chdir(tmp_path)
    for block in re.findall(r"^```py\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        exec(compile(block, page.name, "exec"), names)
    assert names["image"].dtype == torch.float32


def test_a_connected_module_gets_rows_of_changing_shape():
    class Relu(torch.nn.Module):
        def forward(self, *inputs):
            return list(map(torch.relu, inputs))

    evaluate_growing_rows(Relu(), torch.Tensor.numpy, device="cpu")


def test_a_connected_module_can_be_trained():
    module, data = torch.nn.Linear(2, 1), ds.NumpySlicesDataset(np.ones((4, 2), np.float32))
    with ds.DatasetHelper(data, device=torch.device("cpu")) as helper:
        network = ds.connect_network_with_dataset(module, helper)
        network.eval()
        network().backward()
    assert not module.training
    assert [each.grad.tolist() for each in network.parameters()] == [[[1, 1]], [1]]


def test_a_module_with_no_device_is_told_to_get_one():
    with ds.DatasetHelper(numbers(1)) as helper, pytest.raises(TypeError, match="With no device"):
        ds.connect_network_with_dataset(torch.nn.ReLU(), helper)()


def test_the_cpu_shares_the_rows_memory():
    array = np.zeros((3, 2), np.float32)
    assert device_for("cpu").put(array).data_ptr() == array.ctypes.data


async def test_kept_tensors_never_change():
    async with labelled_blocks(12).create_tuple_iterator(device="cpu") as rows:
        batches = [[tensor.numpy() for tensor in batch] async for batch in rows]
    assert_blocks_match_labels(batches, 12)


def test_writing_to_a_tensor_changes_neither_the_source_nor_other_rows():
    rows = ds.NumpySlicesDataset(np.ones((50, 2))).create_tuple_iterator(device="cpu")
    assert [x.add_(1).sum().item() for _ in range(2) for (x,) in rows] == [4] * 100


@pytest.mark.parametrize("name", awkward_arrays())
def test_any_layout_arrives(name):
    array = awkward_arrays()[name]
    tensor = device_for("cpu").put(array)
    assert (tensor.shape, tensor.tolist()) == (array.shape, array.tolist())


@pytest.mark.parametrize("name", awkward_arrays())
def test_torch_takes_what_is_staged_for_cuda(name):
    array, model, staged = awkward_arrays()[name], FakeTorch(), []
    from_numpy = model.from_numpy
    model.from_numpy = lambda each: staged.append(torch.from_numpy(each)) or from_numpy(each)
    CudaDevice(model, model.device("cuda")).put(array)
    on_cpu = device_for("cpu").put(array)
    torch.testing.assert_close(staged, [on_cpu], rtol=0, atol=0)
    assert staged[0].is_contiguous()


def test_an_image_folders_labels_suit_cross_entropy_once_cast(photos):
    data = ds.ImageFolderDataset(photos).project("label")
    (kept,), (cast,) = (
        next(each.batch(2).create_tuple_iterator(device="cpu"))
        for each in (data, data.map(ds.transforms.TypeCast(np.int64), "label"))
    )
    with pytest.raises(RuntimeError, match=r"Long.* Int"):
        torch.nn.functional.cross_entropy(torch.zeros(2, 2), kept)
    assert torch.nn.functional.cross_entropy(torch.zeros(2, 2), cast) > 0


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "uint64"])
def test_unsigned_labels_suit_torchs_losses(dtype):
    labels = first(np.array([0, 2], dtype))
    assert (labels.dtype, labels.tolist()) == (torch.int64, [0, 2])
    assert torch.nn.functional.cross_entropy(torch.zeros(2, 3), labels) > 0


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"]
)
def test_other_types_are_kept(dtype):
    assert first(np.ones(2, dtype)).dtype == getattr(torch, dtype)


def test_an_integer_that_does_not_fit_names_its_column():
    with pytest.raises(ds.PipelineError, match=f"column 'ids'.*{2**63} does not fit the int64"):
        first(np.array([1, 2**63], np.uint64))


def test_another_device_gets_a_plain_copy():
    assert first(np.zeros((3, 2)), "meta").device.type == "meta"


def test_an_unknown_or_absent_device_is_an_error_at_creation(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for device, error, message in [
        ("gpu", ValueError, "device must be"),
        ("cuda", RuntimeError, "'cuda' is not available"),
        ("xla", RuntimeError, "cannot use the device 'xla'"),
    ]:
        with pytest.raises(error, match=message):
            numbers(1).create_dict_iterator(device=device)


def test_torch_takes_the_arguments_that_the_model_of_cuda_does():
    cuda = torch.cuda
    for function, parameters in [
        (cuda.Stream.__new__, ["cls", "device"]),
        (cuda.Event.__new__, ["cls", "enable_timing", "blocking"]),
        (cuda.Event.record, ["self", "stream"]),
        (cuda.set_device, ["device"]),
        (cuda.current_stream, ["device"]),
        (cuda.stream, ["stream"]),
    ]:
        assert list(inspect.signature(function).parameters)[: len(parameters)] == parameters


@pytest.mark.parametrize("cut", [20, 40, 41, 61])
@pytest.mark.parametrize("has_generator", [False, True])
@pytest.mark.parametrize("kind", ["WeightedRandomSampler", "RandomSampler"])
def test_torchs_random_samplers_resume_in_any_epoch(kind, has_generator, cut):
    def start(seed):
        torch.manual_seed(seed)
        generator = torch.Generator().manual_seed(seed) if has_generator else None
        sampler = getattr(torch.utils.data, kind)(range(1, 41), num_samples=40, generator=generator)
        data = ds.NumpySlicesDataset(np.arange(40), sampler=sampler)
        return data.create_tuple_iterator(num_epochs=3)

    def steps(iterator, count):
        return [row and int(row[0]) for row in (next(iterator, None) for _ in range(count))]

    steps(first := start(0), cut)
    state, rest = json.loads(json.dumps(first.state_dict())), steps(first, 123 - cut)
    again, users = start(1), torch.get_rng_state()
    again.load_state_dict(state)
    assert steps(again, 123 - cut) == rest
    assert torch.get_rng_state().equal(users)


@pytest.mark.parametrize("batch_size", [3, None])
@pytest.mark.parametrize("case", offloading.CASES)
def test_offloaded_steps_give_the_hosts_tensors(case, batch_size):
    for got, wanted in offloading.pairs(case, "cpu", batch_size):
        offloading.assert_same_bits(got.numpy(), wanted.numpy())
        assert got.is_contiguous()


@pytest.mark.parametrize("build", global_draws.BUILDS)
@pytest.mark.parametrize(
    "draw", [lambda x: torch.rand(1), lambda x: torch.empty(1).uniform_()], ids=["rand", "in place"]
)
def test_a_state_warns_of_draws_from_torch_on_threads(build, draw):
    for (message,) in global_draws.resume(build(draw)):
        assert "global generator of `torch`" in message


def test_the_loops_dropout_is_not_taken_for_a_draw_of_the_datasets():
    def own_generator(x):
        generator = torch.Generator().manual_seed(int(ds.row_rng().integers(99)))
        return torch.rand(20_000, generator=generator).sum() + let_it_draw()

    with global_draws.drawing_meanwhile(
        lambda: torch.dropout(torch.ones(()), 0.5, True)
    ) as let_it_draw:
        assert global_draws.resume(global_draws.with_source(own_generator)) == ([], [])
