"""Built-in transforms on what is not a plain array of numbers."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import streamds as ds
from streamds import transforms, vision

EQ = transforms.Relational.EQ


def through(step, values, route):
    data = ds.GeneratorDataset([{"x": x} for x in values], shuffle=False, as_is=route == "as_is")
    data = data.map_rows(dict) if route == "map_rows" else data
    return [x for (x,) in data.map(step).create_tuple_iterator(num_epochs=1, output_numpy=True)]


@pytest.fixture(params=["converted", "as_is", "map_rows"])
def route(request):
    return request.param


def black_file(kind):
    Image.new("RGB", (4, 3)).save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["PNG", "BMP"])
@pytest.mark.parametrize(
    "step",
    [
        vision.Decode(),
        [vision.Decode(to_pil=True), vision.ToNumpy()],
        [vision.Decode(), vision.RandomResizedCrop((3, 4))],
    ],
)
def test_bytes_are_decoded_even_if_they_end_in_nul(route, kind, step):
    assert black_file(kind).endswith(b"\0") == (kind == "BMP")
    images = through(step, [black_file(kind)] * 3, route)
    assert np.array_equal(images, np.zeros((3, 3, 4, 3)))


@pytest.mark.parametrize("value", ["a.png", Path("a.png"), {"data": b""}, Image.new("L", (1, 1))])
def test_decode_names_what_it_got_in_place_of_bytes(value):
    with pytest.raises(ds.PipelineError, match=f"row 0.*bytes, got a {type(value).__name__}"):
        through(vision.Decode(), [value], "as_is")


def test_a_pil_image_stays_one():
    (image,) = through(vision.Resize((2, 2)), [Image.new("RGB", (4, 3))], "as_is")
    assert image.size == (2, 2)


@pytest.mark.parametrize(
    ("step", "value", "wanted"),
    [
        (transforms.Fill(b"z"), b"a\0", b"z"),
        (transforms.Fill(b"z\0"), [b"a", b"b"], [b"z\0", b"z\0"]),
        (transforms.Fill("z\0"), "a", "z\0"),
        (transforms.Mask(EQ, b"a"), [b"a\0", b"a"], [False, True]),
        (transforms.Mask(EQ, "a\0"), [b"a\0", b"b\0"], [True, False]),
        (transforms.Mask(EQ, "a\0"), ["a", "b"], [False, False]),
        (transforms.PadEnd([3]), [b"a\0", b"b\0"], [b"a\0", b"b\0", b""]),
        (transforms.PadEnd([2], "long"), ["a\0"], ["a\0", "long"]),
        (transforms.PadEnd([2], b"\0"), [b"a"], [b"a", b"\0"]),
        (transforms.Slice(0), ["a\0", "b"], ["a\0"]),
        (transforms.Concatenate(append=np.array([b"end"])), [b"a\0"], [b"a\0", b"end"]),
        (transforms.TypeCast(str), "a\0", "a\0"),
        (transforms.TypeCast(bytes), b"a\0", b"a\0"),
    ],
    ids=repr,
)
def test_text_keeps_its_nuls(route, step, value, wanted):
    assert [x.tolist() for x in through(step, [value] * 40, route)] == [wanted] * 40


def test_rows_of_differing_lengths_are_padded(route):
    rows = through(transforms.PadEnd([2], -1), [[1], [2, 3], [4, 5, 6]] * 20, route)
    assert np.array_equal(rows, [[1, -1], [2, 3], [4, 5]] * 20)


@pytest.mark.parametrize(
    "step", [transforms.Fill(0), transforms.TypeCast(str), transforms.OneHot(2), vision.Resize(2)]
)
@pytest.mark.parametrize("value", [Path("a"), [[1], [2, 3]], [{"a": 1}]])
def test_an_object_is_refused_by_name(route, step, value):
    with pytest.raises(ds.PipelineError, match=f"row 0.*a {type(value).__name__} cannot become"):
        through(step, [value], route)


@pytest.mark.parametrize("as_is", [False, True])
def test_duplicate_copies_objects(as_is):
    value = [{"a": [1]}]
    data = ds.GeneratorDataset([{"x": value}], as_is=as_is)
    one, other = next(data.map(transforms.Duplicate(), "x", ["x", "y"]).create_tuple_iterator())
    assert one == other == value
    assert one[0] is not other[0]
