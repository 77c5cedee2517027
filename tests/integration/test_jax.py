import socket
import subprocess
import sys

import numpy as np
import pytest

import streamds as ds
from streamds.devices.choosing import device_for
from tests.devices import offloading
from tests.sinks import (
    assert_blocks_match_labels,
    awkward_arrays,
    evaluate_growing_rows,
    labelled_blocks,
)
from tests.support import numbers

jax = pytest.importorskip("jax")
jax.config.update("jax_num_cpu_devices", 2)
Spec = jax.sharding.PartitionSpec
enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64


def sharded(*spec):
    mesh = jax.sharding.Mesh(np.array(jax.devices("cpu")), ("batch",))
    return jax.sharding.NamedSharding(mesh, Spec(*spec))


@pytest.fixture(params=["device", "sharding"])
def target(request):
    return jax.devices("cpu")[1] if request.param == "device" else sharded("batch")


def batches_of(array, target):
    data = ds.NumpySlicesDataset({"ids": array}, shuffle=False).batch(len(array))
    return data.create_tuple_iterator(device=target)


def shards(array):
    return [shard.data.tolist() for shard in array.addressable_shards]


def test_a_connected_function_gets_rows_of_changing_shape(target):
    relu = jax.jit(lambda *row: list(map(jax.nn.relu, row)))
    results = evaluate_growing_rows(relu, device=target)
    devices = getattr(target, "device_set", {target})
    assert all(output.devices() == devices for row in results for output in row)


def test_a_connected_function_can_be_differentiated_but_not_compiled():
    with ds.DatasetHelper(numbers(3, 5), device=jax.devices("cpu")[0]) as helper:
        network = ds.connect_network_with_dataset(lambda weight, x: weight * x, helper)
        for compiled in (jax.jit(network), jax.jit(lambda weight: jax.grad(network)(weight))):
            with pytest.raises(RuntimeError, match="same row for good"):
                compiled(1.0)
        assert [jax.grad(network)(1.0) for _ in helper] == [5, 6, 7]


async def test_kept_arrays_never_change(target):
    async with labelled_blocks(12).create_tuple_iterator(device=target) as rows:
        assert_blocks_match_labels([batch async for batch in rows], 12)


@pytest.mark.parametrize("name", awkward_arrays())
def test_any_layout_arrives(name):
    array = awkward_arrays()[name]
    value = device_for(jax.devices("cpu")[0]).put(array)
    assert (value.shape, value.tolist()) == (array.shape, array.tolist())


def test_an_integer_that_does_not_fit_names_its_column(target):
    (fitting,) = next(batches_of(np.array([-(2**31), 2**31 - 1]), target))
    assert (fitting.dtype, fitting.tolist()) == (np.int32, [-(2**31), 2**31 - 1])
    with pytest.raises(ds.PipelineError, match=f"column 'ids'.*{2**31} does not.*jax_enable_x64"):
        next(batches_of(np.array([1, 2**31]), target))


def test_rounding_floats_is_not_silent(target):
    with pytest.warns(UserWarning, match="rounded to float32"):
        assert next(batches_of(np.array([0.1, 0.2]), target))[0].dtype == np.float32


@pytest.mark.parametrize("wide", [[2**40, 1], [0.1, 1e300]])
def test_x64_on_the_consumers_thread_keeps_wide_types(target, wide):
    with enable_x64(True):
        assert next(batches_of(np.array(wide), target))[0].tolist() == wide


def test_a_sharding_is_cut_to_each_columns_rank():
    row = np.array([[1, 2], [3, 4]]), np.array([5, 6]), 7, np.zeros((0, 2), np.int32)
    data = ds.GeneratorDataset([row], list("abcd"))
    ((matrix, vector, scalar, empty),) = ds.DatasetHelper(data, device=sharded("batch", None))
    assert shards(matrix) == [[[1, 2]], [[3, 4]]]
    assert (shards(vector), shards(scalar), empty.shape) == ([[5], [6]], [7, 7], (0, 2))


def test_a_last_batch_that_does_not_divide_is_replicated_with_a_warning():
    with pytest.warns(UserWarning, match="does not divide among 2 devices.*drop_remainder"):
        batches = list(ds.DatasetHelper(numbers(7).batch(4), device=sharded("batch")))
    assert [shards(x) for (x,) in batches] == [[[0, 1], [2, 3]], [[4, 5, 6], [4, 5, 6]]]


JOINING = """
import sys, jax, numpy as np, streamds as ds
address, rank = sys.argv[1], int(sys.argv[2])
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
no_collectives = "none" if jax.__version__ == "0.5.0" else None
jax.config.update("jax_cpu_collectives_implementation", no_collectives)
jax.distributed.initialize(
    address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
"""

ONE_OF_TWO = """
mesh = jax.sharding.Mesh(np.array(jax.devices()), ("batch",))
sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("batch"))
rows = ds.NumpySlicesDataset(np.arange(6), shuffle=False, num_shards=2, shard_id=rank)
for data in (rows.batch(2), rows):
    try:
        for (x,) in ds.DatasetHelper(data, device=sharding):
            print(x.shape, [(s.index[0].start, s.data.item()) for s in x.addressable_shards])
    except ds.PipelineError as error:
        print(error)
pixels = np.arange(96, dtype=np.uint8).reshape(4, 2, 4, 3)
images = ds.NumpySlicesDataset(pixels, shuffle=False, num_shards=2, shard_id=rank)
images = images.map([ds.vision.Normalize([1, 2, 3], [4, 5, 6]), ds.vision.HWC2CHW()], offload=True)
((x,),), ((own,),) = ds.DatasetHelper(images.batch(2), device=sharding), images.batch(2)
print(x.shape, np.array_equal([s.data[0] for s in x.addressable_shards], own.asnumpy()))
"""


SCATTERED = """
pixels = np.arange(rank, 256, 2, dtype=np.uint8)[:96].reshape(4, 2, 4, 3)
for order, spec in [
    ([[0, 2, 1, 3]], ["b"]),
    ([[2, 0, 1, 3]], [("a", "b")]),
    ([[0, 2], [3, 1]], ["a"]),
    ([[0, 2], [3, 1]], [("b", "a")]),
    ([[0, 2, 1, 3]], ["a", "b"]),
    ([[0, 2, 1, 3]], [None, None, None, "b"]),
]:
    mesh = jax.sharding.Mesh(np.array(jax.devices())[np.array(order)], ("a", "b"))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*spec))
    # With the channels split, each of a process's two devices has three of its six.
    own = np.concatenate([pixels, ~pixels], -1) if spec == ["a", "b"] else pixels
    count = own.shape[-1]
    steps = [ds.vision.Normalize([*range(count)], [*range(2, count + 2)]), ds.vision.HWC2CHW()]
    for offload in (False, True):
        data = ds.NumpySlicesDataset(own, shuffle=False).map(steps, offload=offload).batch(4)
        ((got,),), ((local,),) = ds.DatasetHelper(data, device=sharding), data
        wanted = jax.make_array_from_process_local_data(sharding, local.asnumpy())
        assert (got.shape, got.sharding) == (wanted.shape, wanted.sharding)
        for a, b in zip(got.addressable_shards, wanted.addressable_shards, strict=True):
            assert a.index == b.index and np.array_equal(a.data, b.data), (order, spec, offload)
    print(got.shape)
"""


def lines_of_two_processes(script):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", JOINING + script, address]
    ranks = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE, text=True) for rank in "01"]
    try:
        return [rank.communicate()[0].splitlines() for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()


@pytest.mark.timeout(600)
def test_a_process_may_have_devices_that_are_not_next_to_each_other_in_the_mesh():
    shapes = [(8, 3, 2, 4), (8, 3, 2, 4), (4, 3, 2, 4), (8, 3, 2, 4), (4, 12, 2, 4), (4, 3, 2, 8)]
    assert lines_of_two_processes(SCATTERED) == [list(map(str, shapes))] * 2


@pytest.mark.timeout(600)
def test_processes_each_give_their_part_of_a_global_batch():
    outputs = lines_of_two_processes(ONE_OF_TWO)
    assert [lines[0] for lines in outputs] == ["(4,) [(0, 0), (1, 2)]", "(4,) [(2, 1), (3, 3)]"]
    for _, uneven, scalar, offloaded in outputs:
        assert offloaded == "(4, 3, 2, 4) True"
        assert "does not divide among 2 devices" in uneven
        assert "the shape () lacks an axis" in scalar


def assert_same_arrays(pairs):
    for got, wanted in pairs:
        offloading.assert_same_bits(np.asarray(got), np.asarray(wanted))
        assert (got.sharding, got.committed) == (wanted.sharding, wanted.committed)
        assert shards(got) == shards(wanted)


@pytest.mark.parametrize("case", offloading.CASES)
def test_offloaded_steps_give_the_hosts_arrays(case, target):
    assert_same_arrays(offloading.pairs(case, target))


@pytest.mark.parametrize("spec", [(), (None, "batch"), (None, None, None, "batch")])
def test_a_sharding_splits_the_axes_of_the_offloaded_result(spec):
    assert_same_arrays(offloading.pairs("six channels", sharded(*spec)))


def test_offloading_takes_other_kinds_of_sharding_and_a_last_batch_that_does_not_divide():
    targets = [jax.sharding.SingleDeviceSharding(jax.devices("cpu")[1])]
    if hasattr(jax.sharding, "AxisType"):
        explicit = jax.make_mesh((2,), ("batch",), axis_types=(jax.sharding.AxisType.Explicit,))
        targets.append(jax.sharding.NamedSharding(explicit, Spec("batch")))
    for target in targets:
        assert_same_arrays(offloading.pairs("to half", target))
    with pytest.warns(UserWarning, match="does not divide"):
        assert_same_arrays(offloading.pairs("to half", sharded("batch"), 5))


def test_a_sharding_in_other_memory_keeps_the_steps_on_the_host():
    if len(jax.devices("cpu")[0].addressable_memories()) == 1:
        pytest.skip("this release of JAX has one kind of memory on the CPU")
    with pytest.warns(RuntimeWarning, match="the devices' own memory"):
        pinned = sharded("batch").with_memory_kind("pinned_host")
        assert_same_arrays(offloading.pairs("to half", pinned))


@pytest.mark.parametrize("x64", [False, True])
def test_an_offloaded_cast_follows_x64(x64, target):
    data = offloading.images().map(ds.transforms.TypeCast("int64"), offload=True).batch(4)
    with enable_x64(x64):
        (image, _), _ = offloading.rows_on(target, data)
    assert image.dtype == (np.int64 if x64 else np.int32)
    assert np.array_equal(np.asarray(image), next(iter(data))[0].asnumpy())


def test_jax_is_sent_uint8_when_the_steps_are_offloaded(target, monkeypatch):
    sent, put = [], jax.device_put
    monkeypatch.setattr(jax, "device_put", lambda x, to: sent.append(x.nbytes) or put(x, to))
    data = offloading.images().map(offloading.NORMALIZE, offload=True).project("image").batch(4)
    arrived = [image.nbytes for (image,) in offloading.rows_on(target, data)]
    assert [4 * each for each in sent] == arrived
