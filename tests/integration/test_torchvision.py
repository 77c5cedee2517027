"""torchvision's v2 transforms on rows that are kept as they are. Run by `make test-torchvision`."""

import numpy as np
import pytest
from PIL import Image

import streamds as ds
from streamds import transforms, vision

torch = pytest.importorskip("torch")
v2 = pytest.importorskip("torchvision.transforms.v2")
tv_tensors = pytest.importorskip("torchvision.tv_tensors")

COLUMNS = ["image", "boxes"]
# Each worker process takes seconds to import torchvision.
ROUTES = pytest.mark.parametrize(
    ("executor", "device"), [("thread", None), ("thread", "meta"), ("process", "cpu")]
)


def boxes(count=1):
    return tv_tensors.BoundingBoxes([[0, 1, 2, 3]] * count, format="XYXY", canvas_size=(6, 10))


def samples(**options):
    rows = [(Image.new("RGB", (10, 6), "red"), boxes(count)) for count in (1, 2)]
    return ds.GeneratorDataset(rows, COLUMNS, shuffle=False, **options)


def first(data, device=None):
    return next(data.create_tuple_iterator(device=device))


def test_a_flip_moves_the_boxes():
    data = samples(as_is=True).map(v2.RandomHorizontalFlip(1), COLUMNS)
    image, flipped = first(data)
    assert isinstance(image, Image.Image)
    assert flipped.tolist() == [[8, 1, 10, 3]]


@ROUTES
def test_two_maps_in_a_row_and_a_device_keep_the_types(executor, device):
    data = samples(as_is=True).map(v2.RandomHorizontalFlip(1), COLUMNS, None, 1, executor=executor)
    data = data.map([v2.ToImage(), v2.Resize((12, 20))], COLUMNS, None, 1, executor=executor)
    image, moved = first(data, device)
    assert (type(image), image.shape) == (tv_tensors.Image, (3, 12, 20))
    assert (type(moved), tuple(moved.canvas_size)) == (tv_tensors.BoundingBoxes, (12, 20))
    assert moved.device.type == (device or "cpu")
    assert device == "meta" or moved.tolist() == [[16, 2, 20, 6]]


@ROUTES
def test_a_transform_takes_a_whole_row_and_a_batch_is_a_list_of_targets(executor, device):
    rows = [
        {"image": Image.new("RGB", (10, 6)), "target": {"boxes": boxes(n), "labels": torch.ones(n)}}
        for n in (1, 2)
    ]
    steps = v2.Compose([v2.RandomHorizontalFlip(1), v2.ToImage()])
    data = ds.GeneratorDataset(rows, shuffle=False, as_is=True).map_rows(steps, executor=executor)
    images, targets = first(data.batch(2), device)
    assert list(map(type, images)) == [tv_tensors.Image] * 2
    assert [type(target["boxes"]) for target in targets] == [tv_tensors.BoundingBoxes] * 2
    assert {x.device.type for target in targets for x in target.values()} == {device or "cpu"}
    assert device == "meta" or targets[1]["boxes"].tolist() == [[8, 1, 10, 3]] * 2
    assert rows[0]["target"]["boxes"].tolist() == [[0, 1, 2, 3]]


def test_torchs_default_collate_stacks_images():
    steps = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    data = samples(as_is=True).project("image").map(steps)
    (images,) = first(data.batch(2, collate_fn=torch.utils.data.default_collate), "cpu")
    assert (images.shape, images.max()) == ((2, 3, 6, 10), 1)


def test_without_as_is_a_warning_names_it():
    with pytest.warns(RuntimeWarning, match="as_is=True"):
        first(samples().map(v2.RandomHorizontalFlip(1), COLUMNS))


@pytest.mark.parametrize(
    "step",
    [vision.HorizontalFlip(), vision.Resize(4), vision.ToNumpy(), transforms.TypeCast(np.float32)],
    ids=repr,
)
def test_a_built_in_transform_refuses_a_tv_tensor(step):
    with pytest.raises(ds.PipelineError, match=r"row 0.*tv_tensors\.BoundingBoxes.*torchvision"):
        first(samples(as_is=True).map(step, "boxes"))


def test_duplicate_keeps_a_tv_tensor():
    _, one, other = first(
        samples(as_is=True)
        .map(transforms.Duplicate(), "boxes", ["a", "b"])
        .project(["image", "a", "b"])
    )
    assert one.canvas_size == other.canvas_size == (6, 10)
    assert one.data_ptr() != other.data_ptr()
