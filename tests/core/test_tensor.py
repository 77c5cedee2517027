import numpy as np
import pytest

import streamds as ds


@pytest.mark.parametrize("convert", [ds.Tensor.asnumpy, np.asarray, np.from_dlpack])
def test_conversions_share_memory(convert):
    array = np.arange(6.0).reshape(2, 3)
    assert np.shares_memory(convert(ds.Tensor(array)), array)


def test_numpy_can_ask_for_a_copy_or_another_type():
    tensor = ds.Tensor([1, 2])
    assert not np.shares_memory(np.array(tensor), tensor.asnumpy())
    assert np.asarray(tensor, np.float32).dtype == tensor.astype(ds.dtype.float32).dtype == "f4"


def test_it_behaves_like_its_values():
    tensor = ds.Tensor([[1, 2], [3, 4]])
    assert (tensor.shape, tensor.ndim, tensor.size, len(tensor)) == ((2, 2), 2, 4, 2)
    assert tensor[1][0] == 3
    assert [row.tolist() for row in tensor] == (tensor + 0).tolist() == [[1, 2], [3, 4]]
    assert (int(tensor[0, 1]), "abc"[tensor[0, 1]], f"{tensor[0, 1]:.1f}") == (2, "c", "2.0")
    tensor *= 2
    assert isinstance(tensor, ds.Tensor)
    assert repr(tensor[0]) == "Tensor(shape=(2,), dtype=int64, value=[2, 4])"


def test_asking_for_a_torch_method_points_to_the_device_argument():
    with pytest.raises(AttributeError, match='device="cpu"'):
        ds.Tensor([1]).to("cuda")
