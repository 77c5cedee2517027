"""Tensors, and the number types that NumPy lacks, on torch's and JAX's devices."""

import numpy as np
import pytest

import streamds as ds
from streamds.devices.torch_tensors import CudaDevice
from tests.devices.fake_cuda import FakeTorch
from tests.devices.rows import one_row

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")
ml_dtypes = pytest.importorskip("ml_dtypes")

NUMBERS = [1.5, -2.0, 0.25]


@pytest.fixture(params=["torch", "jax"])
def device(request):
    return "cpu" if request.param == "torch" else jax.devices("cpu")[0]


def sent(value, device, as_is=True):
    return next(one_row(value, as_is).create_tuple_iterator(device=device))[0]


def assert_arrived(got, device, name, wanted):
    assert isinstance(got, torch.Tensor if device == "cpu" else jax.Array)
    assert (str(got.dtype).removeprefix("torch."), got.tolist()) == (name, wanted)


@pytest.mark.parametrize("as_is", [False, True])
@pytest.mark.parametrize("name", ["bfloat16", "float8_e5m2", "complex64", "float16"])
@pytest.mark.parametrize("pick", [np.s_[:], np.s_[::2], np.s_[0, ...]], ids=str)
def test_arrays_and_tensors_keep_their_type(device, as_is, name, pick):
    array, tensor = np.array(NUMBERS).astype(name), torch.tensor(NUMBERS).to(getattr(torch, name))
    for value in array[pick], tensor[pick]:
        assert_arrived(sent(value, device, as_is), device, name, np.array(NUMBERS)[pick].tolist())


def test_bfloat16_arrays_are_batched(device):
    data = ds.GeneratorDataset([np.array(NUMBERS, ml_dtypes.bfloat16)] * 2, "x").batch(2)
    (got,) = next(data.create_tuple_iterator(device=device))
    assert_arrived(got, device, "bfloat16", [NUMBERS] * 2)


def test_torch_takes_the_bfloat16_that_is_staged_for_cuda():
    model, staged = FakeTorch(), []
    model.from_numpy, model.bfloat16 = torch.from_numpy, torch.bfloat16
    device = CudaDevice(model, model.device("cuda"))
    device._copy = staged.append
    device.put(np.array(NUMBERS, ml_dtypes.bfloat16))
    assert_arrived(staged[0], "cpu", "bfloat16", NUMBERS)


def test_lazy_and_differentiable_tensors_arrive(device):
    one, other = sent([torch.tensor([1j]).conj(), torch.ones(1, requires_grad=True)], device)
    assert_arrived(one, device, "complex64", [-1j])
    assert_arrived(other, device, "float32", [1])


def test_jax_narrows_a_tensor_as_it_does_an_array():
    device = jax.devices("cpu")[0]
    assert_arrived(sent(np.array([1j]), device), device, "complex64", [1j])
    for value in torch.tensor([2**40]), np.array([1e300j]):
        with pytest.raises(ds.PipelineError, match=r"column 'x' on row 0.*does not fit"):
            sent([value], device)


def test_what_a_device_cannot_take_is_an_error_with_its_place():
    sparse, narrow = torch.eye(2).to_sparse(), np.zeros(2, ml_dtypes.int4)
    for value, device in (sparse, jax.devices("cpu")[0]), (narrow, "cpu"):
        with pytest.raises(ds.PipelineError, match=r"DeviceQueue.*column 'x' on row 0"):
            sent({"a": value}, device)


def test_a_subclass_stays_one_and_the_users_dict_is_unchanged():
    class Marked(torch.Tensor):
        pass

    given = {"a": torch.ones(1).as_subclass(Marked)}
    got = sent(given, "meta")
    assert (type(got["a"]), got["a"].is_meta, given["a"].is_meta) == (Marked, True, False)


def test_a_packed_sequences_batch_sizes_stay_on_the_cpu():
    got = sent([torch.nn.utils.rnn.pack_sequence([torch.ones(2)])], "meta")[0]
    assert (got.data.is_meta, got.batch_sizes.tolist()) == (True, [1, 1])
