import numpy as np
import pytest

import streamds as ds
from streamds.devices.choosing import device_for
from tests.devices import offloading
from tests.devices.rows import one_row
from tests.sinks import (
    assert_blocks_match_labels,
    awkward_arrays,
    evaluate_growing_rows,
    labelled_blocks,
)
from tests.support import numbers

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def to_numpy(tensor):
    assert tensor.is_cuda
    return tensor.cpu().numpy()


def test_a_connected_network_gets_rows_of_changing_shape():
    evaluate_growing_rows(lambda *row: list(map(torch.relu, row)), to_numpy, device="cuda")


def test_kept_batches_match_their_labels():
    batches = list(labelled_blocks(40).create_tuple_iterator(num_epochs=1, device="cuda"))
    assert_blocks_match_labels([list(map(to_numpy, batch)) for batch in batches], 40)


async def test_batches_are_complete_when_an_async_consumer_gets_them():
    async with labelled_blocks(40).create_tuple_iterator(device="cuda:0") as rows:
        assert_blocks_match_labels([list(map(to_numpy, batch)) async for batch in rows], 40)


@pytest.mark.parametrize("own_stream", [False, True])
def test_memory_is_not_reused_under_the_consumers_kernels(own_stream):
    copies = []
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        for batch in labelled_blocks(40).create_tuple_iterator(num_epochs=1, device="cuda"):
            torch.cuda._sleep(20_000_000)  # The GPU falls far behind the loop.
            copies.append([tensor.clone() for tensor in batch])
    torch.cuda.synchronize()
    assert_blocks_match_labels([list(map(to_numpy, batch)) for batch in copies], 40)


@pytest.mark.parametrize("name", awkward_arrays())
def test_any_layout_arrives(name):
    array, device = awkward_arrays()[name], device_for("cuda")
    tensor = device.put(array)
    device.wait([tensor])
    device.hand_over([tensor])
    assert np.array_equal(to_numpy(tensor), array)


def test_cuda_means_the_gpu_that_is_current_at_creation():
    last = torch.cuda.device_count() - 1
    with torch.cuda.device(last):
        helper = ds.DatasetHelper(numbers(3), device="cuda")
    assert {x.device.index for (x,) in helper} == {last}
    with pytest.raises(RuntimeError, match="not available"):
        numbers(3).create_tuple_iterator(device=f"cuda:{last + 1}")


class Marked(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x,
        lambda x: x.bfloat16(),
        lambda x: x.T,
        lambda x: x[:1].expand(3, -1),
        lambda x: x.as_subclass(Marked),
        lambda x: x.cuda() + 1,
    ],
)
def test_tensors_inside_containers_arrive(make):
    given = make(torch.arange(6.0).reshape(2, 3))
    ([got],) = next(one_row([{"a": given}]).create_tuple_iterator(device="cuda"))
    assert (type(got["a"]), got["a"].dtype, got["a"].is_cuda) == (type(given), given.dtype, True)
    assert got["a"].tolist() == given.tolist()


def test_a_tensors_memory_is_not_reused_under_the_consumers_kernels():
    data = numbers(40).map_rows(lambda row: {"x": [torch.full((512, 512), row["x"])]})
    copies = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for ([tensor],) in data.create_tuple_iterator(num_epochs=1, device="cuda"):
            torch.cuda._sleep(20_000_000)
            copies.append(tensor.clone())
    torch.cuda.synchronize()
    assert [each.unique().item() for each in copies] == list(range(40))


@pytest.mark.parametrize("name", ["bfloat16", "complex64"])
def test_other_number_types_arrive(name):
    pytest.importorskip("ml_dtypes")
    (got,) = next(one_row(np.array([1.5, -2]).astype(name)).create_tuple_iterator(device="cuda"))
    assert (got.dtype, got.is_cuda, got.tolist()) == (getattr(torch, name), True, [1.5, -2])


@pytest.mark.parametrize("batch_size", [3, None])
@pytest.mark.parametrize("case", offloading.CASES)
def test_offloaded_steps_give_the_hosts_tensors(case, batch_size):
    for got, wanted in offloading.pairs(case, "cuda", batch_size):
        offloading.assert_same_bits(to_numpy(got), to_numpy(wanted))
        assert got.is_contiguous()


def test_offloaded_results_are_not_reused_under_the_consumers_kernels():
    data = offloading.images((224, 224, 3), 160).map(offloading.NORMALIZE, offload=True).batch(4)
    copies = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for image, _ in data.create_tuple_iterator(num_epochs=1, device="cuda"):
            torch.cuda._sleep(20_000_000)
            copies.append(image.clone())
    torch.cuda.synchronize()
    for got, (wanted, _) in zip(copies, data, strict=True):
        offloading.assert_same_bits(to_numpy(got), wanted.asnumpy())
