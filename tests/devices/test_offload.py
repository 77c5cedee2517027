"""Offloading, on the model of CUDA. Warnings are errors, so no fallback goes unseen."""

import json
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamds as ds
from streamds import transforms, vision
from tests.devices.fake_cuda import FakeTorch
from tests.devices.offloading import (
    CASES,
    NORMALIZE,
    UNIT,
    assert_same_bits,
    images,
    pairs,
    rows_on,
)
from tests.support import picture

TABLE_BYTES = 3 * 256 * 4


@pytest.fixture(autouse=True)
def torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", FakeTorch())
    return sys.modules["torch"]


def arrays(value):
    if type(value) is list:
        return [array for each in value for array in arrays(each)]
    return [value.memory.copy()]  # A dropped tensor's memory is used again.


def sent(data):
    """The arrays that arrive, and the bytes that were copied for them."""
    torch = sys.modules["torch"]
    before = torch.bytes_sent
    return arrays(rows_on("cuda", data)), torch.bytes_sent - before


def share_sent(build):
    """Check that offloading changes no row. Gives the share of the bytes that still travel."""
    (got, fewer), (wanted, whole) = sent(build(True)), sent(build(False))
    assert wanted
    for pair in zip(got, wanted, strict=True):
        assert_same_bits(*pair)
    return fewer / whole


def normalized(offload, **options):
    return images((64, 64, 3)).map(NORMALIZE, "image", offload=offload, **options)


def listed(*cells, **options):
    return ds.GeneratorDataset([(cell,) for cell in cells], "image", shuffle=False, **options)


@pytest.mark.parametrize("batch_size", [3, None])
@pytest.mark.parametrize("case", CASES)
def test_the_values_are_the_hosts_bit_for_bit(case, batch_size):
    for got, wanted in pairs(case, "cuda", batch_size):
        assert_same_bits(got.memory, wanted.memory)


def test_a_quarter_of_the_bytes_travel_with_a_table_for_each_batch():
    fewer, whole = (sent(normalized(each).project("image").batch(4))[1] for each in (True, False))
    assert fewer == whole // 4 + 2 * TABLE_BYTES


_STEPS = [
    *NORMALIZE,
    UNIT,
    vision.Normalize([3], [2]),
    vision.Rescale(0.5, 1),
    vision.ToTensor(),
    vision.RandomHorizontalFlip(),
    transforms.TypeCast("float64"),
    transforms.TypeCast("float16"),
    vision.ToTensor("uint8"),
]


@given(
    st.sampled_from([(4, 3), (3, 3, 3), (3, 4, 2), (5, 4, 3), (2, 3, 3, 3)]),
    st.lists(st.lists(st.sampled_from(_STEPS), min_size=1, max_size=3), min_size=1, max_size=3),
    st.integers(0, 3),
)
def test_any_maps_give_the_same_rows_or_fail_in_the_same_op(shape, maps, batch_at):
    def outcome(is_auto):
        ds.config.set_auto_offload(is_auto)
        data = images(shape, 4)
        for index, steps in enumerate(maps):
            data = (data.batch(2) if index == batch_at else data).map(steps)
        try:
            return [(a.shape, a.dtype, a.tobytes()) for a in sent(data.batch(2))[0]]
        except ds.PipelineError as error:
            return str(error).partition(" ")[0], error.row, str(error.__cause__)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(channels last|encountered in)")
        assert outcome(True) == outcome(False)


MOVERS = {
    "shuffle, repeat, skip and take": lambda d: d.shuffle(4).repeat(2).skip(1).take(9).batch(4),
    "rename and project": lambda d: d.rename("image", "x").batch(4).project(["label", "x"]),
    "two batches": lambda d: d.batch(2).batch(2),
    "a batch size that varies": lambda d: d.batch(lambda info: info.get_batch_num() + 2),
    "padding of another column": lambda d: d.padded_batch(4, pad_info={"label": None}),
    "a random map on another": lambda d: d.map(lambda x: ds.row_rng().random(), "label").batch(4),
    "zip": lambda d: ds.zip((ds.NumpySlicesDataset(np.arange(8), "n"), d)).batch(4),
    "split": lambda d: d.shuffle(3).split([6, 2])[0].batch(3),
}


@pytest.mark.parametrize("name", MOVERS)
def test_it_reaches_past_ops_that_only_move_the_column(name):
    ds.config.set_seed(1)  # A split takes it when it is built.
    assert share_sent(lambda offload: MOVERS[name](normalized(offload))) < 0.3


def declared(data):
    data.set_dynamic_columns({"image": [3, None, None]})
    return data


USERS = {
    "Map": lambda d: d.map(lambda image: image + 1),
    "Filter": lambda d: d.filter(lambda image: image.min() < 0, "image"),
    "Batch": lambda d: d.padded_batch(4, pad_info={"image": ([3, 70, 70], 0)}),
    "Concat": lambda d: d + normalized(False),
    "CheckShapes": declared,
}


@pytest.mark.parametrize("op", USERS)
def test_an_op_that_may_use_the_column_keeps_the_steps_on_the_host_with_one_warning(op):
    with pytest.warns(RuntimeWarning, match=rf"Map\(id=\d\): offload=True .* {op}\(id=") as caught:
        assert share_sent(lambda offload: USERS[op](normalized(offload))) == 1
    assert len(caught) == 1


def test_a_batch_function_sees_the_finished_images():
    def build(offload):
        return normalized(offload).batch(
            4, per_batch_map=lambda x, info: ([each[0] for each in x],), input_columns="image"
        )

    with pytest.warns(RuntimeWarning, match="Batch"):
        assert share_sent(build) == 1


class Shifted(vision.Rescale):
    def convert(self, rows):
        return super().convert(rows) + rows.mean()


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([*NORMALIZE, lambda x: x], "does not end in"),
        ([Shifted(1, 0)], "does not end in"),
        ([vision.Rescale(0.5, 0), transforms.TypeCast("uint8")], "does not end in"),
        ([lambda x: x / 2, *NORMALIZE], "not uint8"),
    ],
)
def test_a_map_that_does_not_suit_says_why_once(steps, reason):
    with pytest.warns(RuntimeWarning, match=reason) as caught:
        assert (
            share_sent(lambda offload: images(count=1).repeat(4).map(steps, offload=offload)) == 1
        )
    assert len(caught) == 1


def test_consecutive_maps_share_one_table_and_each_column_has_its_own():
    def build(offload):
        data = images((64, 64, 3)).map(lambda x: (x, x[::-1]), "image", ["image", "other"])
        data = data.map(vision.HWC2CHW(), offload=offload).shuffle(2)
        data = data.map(vision.ToTensor(), "other", offload=offload)
        return data.map([vision.Rescale(1 / 255, 0), UNIT], "image", "x", offload=offload).batch(4)

    assert share_sent(build) < 0.3


def test_the_setting_offloads_every_map_that_does_not_opt_out_and_never_warns():
    whole = sent(normalized(None).batch(4))[1]
    ds.config.set_auto_offload(True)
    assert ds.config.get_auto_offload()
    assert sent(normalized(None).map(lambda x: x, "label").batch(4))[1] < 0.3 * whole
    assert sent(normalized(False).batch(4))[1] == whole
    assert sent(normalized(None).map(lambda x: x).batch(4))[1] == whole


def test_without_a_device_everything_runs_on_the_host():
    data, ((wanted, _), *_) = normalized(True), normalized(False)
    sent(data)
    with ds.DatasetHelper(data) as helper:
        for image, _ in (next(iter(data)), next(iter(helper))):
            assert_same_bits(image.asnumpy(), wanted.asnumpy())
    assert (data.output_types()[0], data.output_shapes()[0]) == (np.float32, [3, 64, 64])


def test_a_users_own_device_gets_finished_images():
    class Types(ds.Device):
        def put(self, array):
            return array.dtype

    with pytest.warns(RuntimeWarning, match="only torch and JAX"):
        assert rows_on(Types(), normalized(True))[0][0] == np.float32


@pytest.mark.parametrize("as_is", [False, True])
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    "batch",
    [
        lambda d: d,
        lambda d: d.batch(2),
        lambda d: d.batch(2).batch(2),
        lambda d: d.batch(lambda _: 3),
        lambda d: ds.zip((d, images().project("label"))).padded_batch(2, pad_info={"label": None}),
    ],
)
def test_images_that_only_the_steps_make_alike_still_share_a_batch(batch, first, as_is):
    grey = picture(4, 5)[..., 0]
    cells = [grey.astype(np.uint16), grey, grey, grey[..., np.newaxis], grey + 1, grey, grey / 2]
    cells = [*cells, grey, grey][first:][:8]

    def build(offload):
        return batch(listed(*cells, as_is=as_is).map(vision.ToTensor(), offload=offload))

    with pytest.warns(RuntimeWarning, match="its images"):
        share_sent(build)


def test_images_kept_as_they_are_travel_as_uint8_if_a_batch_can_stack_them():
    def build(offload, *sides):
        cells = [vision.ToPIL()(picture(side, side)) for side in sides]
        return listed(*cells, as_is=True).map(vision.ToTensor(), offload=offload).batch(2)

    assert share_sent(lambda offload: build(offload, 32, 32)) < 0.3
    with pytest.warns(RuntimeWarning, match="differ in type or shape"):
        assert share_sent(lambda offload: build(offload, 32, 16)) == 1


@pytest.mark.parametrize("bad", [picture(4, 5)[..., :2], picture(4, 5)[:0], "text"])
def test_a_bad_row_fails_or_is_skipped_as_on_the_host(bad):
    def build(offload, mode=None):
        data = listed(picture(4, 5), picture(4, 5, 1), bad, picture(4, 5, 2))
        return data.map(NORMALIZE, offload=offload, error_samples_mode=mode).batch(2)

    def message(offload):
        with pytest.raises(ds.PipelineError, match=r"Map\(id=2\) .* Normalize .* row 2") as caught:
            sent(build(offload))
        return str(caught.value)

    assert message(True) == message(False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*skip")
        share_sent(lambda offload: build(offload, ds.config.ErrorSamplesMode.SKIP))


def test_a_value_that_the_device_lacks_is_an_error_only_if_an_image_has_it():
    steps = [vision.Rescale(2.0**56, 0), transforms.TypeCast("uint64")]
    with pytest.warns(RuntimeWarning, match="does not fit"):
        share_sent(lambda offload: listed(np.uint8([1, 127])).map(steps, offload=offload))
    with pytest.raises(ds.PipelineError, match="does not fit"):
        sent(listed(np.uint8([128])).map(steps, offload=True))


def test_worker_processes_that_outlive_an_iterator_get_the_next_ones_steps():
    data = normalized(True, executor="process", num_parallel_workers=1).batch(4)
    got = sent(data)[0][0]
    with data.create_tuple_iterator(output_numpy=True) as rows:
        assert_same_bits(got, next(rows)[0])


async def test_it_follows_an_async_step():
    async def flip(image):
        return image[::-1]

    assert (
        share_sent(lambda o: images((64, 64, 3)).map([flip, *NORMALIZE], offload=o).batch(4)) < 0.3
    )


def test_columns_that_only_a_row_names_need_input_columns():
    def build(offload, column):
        rows = ds.GeneratorDataset([{"image": picture()}] * 2, shuffle=False)
        return rows.map(NORMALIZE, column, offload=offload).batch(2)

    assert share_sent(lambda offload: build(offload, "image")) < 0.3
    with pytest.warns(RuntimeWarning, match="needs input_columns"):
        assert share_sent(lambda offload: build(offload, None)) == 1


@pytest.mark.parametrize("saver", [True, False])
def test_a_state_passes_between_iterators_with_and_without_it(saver):
    def iterator(offload):
        ds.config.set_seed(3)
        data = images().map([vision.RandomCrop(4), *NORMALIZE], offload=offload)
        return data.shuffle(4).batch(2).create_tuple_iterator(device="cuda")

    with iterator(saver) as first, iterator(not saver or None) as second:
        next(first), next(second)
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        for pair in zip(arrays(list(second)), arrays(list(first)), strict=True):
            assert_same_bits(*pair)


def test_a_helper_and_a_queue_report_the_finished_types_and_shapes(torch):
    data, wanted = normalized(True).batch(4), ([np.float32, np.int32], [[4, 3, 64, 64], [4]])
    with ds.DatasetHelper(data, device="cuda") as helper:
        assert helper.get_data_info() == helper.types_shapes() == wanted
        assert sum(image.memory.nbytes for image, _ in helper) > 3 * torch.bytes_sent
    queue = data.device_que(create_data_info_queue=True, device="cuda")
    queue.send()
    assert queue.get_data_info() == wanted
    queue.release()


def test_the_steps_run_on_the_transfers_stream(torch):
    torch.default_streams[0].enqueue = None  # Any use of it fails.
    assert share_sent(lambda offload: normalized(offload).batch(2)) < 0.3


@pytest.mark.parametrize("offload", [True, False, None])
def test_json_keeps_the_argument_if_it_was_given(offload, photos):
    data = ds.ImageFolderDataset(photos).map([vision.Decode(), *NORMALIZE], offload=offload)
    described = ds.serialize(data)
    assert described.get("offload", "absent") == ("absent" if offload is None else offload)
    assert ds.serialize(ds.deserialize(described)) == described


def test_only_a_bool_is_accepted():
    for call in (ds.config.set_auto_offload, normalized):
        with pytest.raises(TypeError, match="offload"):
            call("yes")
