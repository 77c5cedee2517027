"""Each image transform, with its random range pinned to one value, on each kind of image."""

import numpy as np
import pytest
from PIL import Image

from tests.oracle.compare import OURS, THEIRS, assert_same, same, same_error
from tests.support import encode, picture

NOISE = np.random.default_rng(0).integers(20, 230, (41, 60, 4), np.uint8)
RGB = NOISE[..., :3].copy()
IMAGES = {
    "rgb": RGB,
    "tall": RGB.transpose(1, 0, 2).copy(),
    "grey": RGB[..., 0].copy(),
    "one": RGB[..., :1].copy(),
    "four": NOISE,
    "frames": np.stack([RGB, RGB[::-1]]),
    "float32": RGB.astype(np.float32),
    "float64": RGB.astype(np.float64),
    "uint16": RGB.astype(np.uint16),
    "int32": RGB.astype(np.int32),
    "RGB": Image.fromarray(RGB),
    "L": Image.fromarray(RGB[..., 0]),
    "RGBA": Image.fromarray(NOISE),
}
PIL = "RGB L RGBA"
PLAIN = "rgb tall grey one"
COLOUR = "rgb float32 uint16"
ONE_FRAME = f"{PLAIN} four float32 float64 uint16"
ANY = f"{ONE_FRAME} frames"

# The transform, the images that MindSpore takes, and the tolerance in levels.
CASES = [
    ("ToPIL()", f"{PLAIN} four {PIL}", 0),
    ("ToNumpy()", f"{ANY} {PIL}", 0),
    ("ToType(np.float32)", f"{ANY} {PIL}", 0),
    ("Crop((1, 2), (3, 4))", f"{ONE_FRAME} int32 {PIL}", 0),
    ("Crop([0, 0], 41)", PLAIN, 0),
    *[(f"CenterCrop({size})", f"{PLAIN} frames int32 {PIL}", 0) for size in (10, 11, (50, 31), 65)],
    ("FiveCrop((10, 11))", PIL, 0),
    ("FiveCrop((12, 13))", PIL, 0),
    ("RandomCrop((41, 60))", f"rgb grey one frames int32 {PIL}", 0),
    ("RandomCrop((47, 64), (1, 2, 3, 4), fill_value=(7, 8, 9))", f"rgb grey one {PIL}", 0),
    ("RandomCrop((45, 62), (1, 2), padding_mode=Border.REFLECT)", f"rgb grey one {PIL}", 0),
    *[
        (f"Pad({arguments})", f"{PLAIN} float32 int32 {PIL}", 0)
        for arguments in (
            "0",
            "2, 7",
            "(1, 2), (7, 8, 9)",
            "(1, 2, 3, 4), 0, Border.EDGE",
            "70, 0, Border.REFLECT",
            "3, 0, Border.SYMMETRIC",
        )
    ],
    ("HorizontalFlip()", f"{ANY} int32 {PIL}", 0),
    ("VerticalFlip()", f"{ANY} int32 {PIL}", 0),
    *[(f"RandomHorizontalFlip({prob})", f"{ANY} int32 {PIL}", 0) for prob in (0, 1)],
    *[(f"RandomVerticalFlip({prob})", f"{ONE_FRAME} int32 {PIL}", 0) for prob in (0, 1)],
    *[(f"Resize({size})", f"{ANY} {PIL}", 1) for size in (23, 77, (10, 90))],
    ("Resize(23, Inter.NEAREST)", f"{ANY} int32 {PIL}", 0),
    ("Resize(77, Inter.BICUBIC)", f"{ANY} {PIL}", 1),
    ("Resize(23, Inter.AREA)", ANY, 1),
    ("Resize(23, Inter.PILCUBIC)", "rgb tall", 0),
    ("Resize(23, Inter.ANTIALIAS)", PIL, 0),
    ("RandomResize((41, 60))", f"rgb grey frames {PIL}", 0),
    ("ResizedCrop(3, 4, 20, 30, (33, 17))", f"{ONE_FRAME} {PIL}", 1),
    ("ResizedCrop(3, 4, 20, 30, 9, Inter.NEAREST)", f"{ONE_FRAME} {PIL}", 0),
    # No box of twice the image's area fits, so these settle for the central one.
    ("RandomResizedCrop(30, (2, 2), (1, 1))", f"{ONE_FRAME} {PIL}", 1),
    ("RandomResizedCrop(30, (2, 2), (3, 3))", ONE_FRAME, 1),
    ("RandomResizedCrop((30, 20), (2, 2), (0.3, 0.3))", f"{ONE_FRAME} {PIL}", 1),
    ("RandomRotation((30, 30), fill_value=7)", f"{ONE_FRAME} int32 RGB RGBA", 0),
    ("RandomRotation((90, 90), expand=True)", f"{ONE_FRAME} RGB", 0),
    ("RandomRotation((90, 90), Inter.ANTIALIAS, True)", PIL, 0),
    ("RandomRotation((-17.3, -17.3), Inter.BILINEAR)", f"{ONE_FRAME} RGB", 8),
    ("RandomRotation((30, 30), Inter.AREA)", PLAIN, 8),
    ("RandomRotation((30, 30), Inter.BICUBIC, True, (5, 7))", f"{ONE_FRAME} RGB", 8),
    ("RandomAffine((30, 30))", f"{ONE_FRAME} int32 {PIL}", 0),
    ("RandomAffine(0, (0.11, 0.11), fill_value=(1, 2, 3))", ONE_FRAME, 0),
    ("RandomAffine(0, (0.11, 0.11, -0.2, -0.2))", ONE_FRAME, 0),
    ("RandomAffine((20, 20), None, (1.3, 1.3), (10, 10, 20, 20), Inter.BILINEAR)", PLAIN, 8),
    ("RandomAffine((20, 20), None, (1.3, 1.3), (10, 10, 20, 20), Inter.BILINEAR)", PIL, 0),
    ("RandomAffine(0, shear=(-15, -15))", f"{PLAIN} {PIL}", 0),
    *[
        (f"RandomColorAdjust({name}=({factor}, {factor}))", COLOUR, 1)
        for name in ("brightness", "contrast", "saturation")
        for factor in (0, 0.3, 1.7)
    ],
    *[(f"RandomColorAdjust(hue=({turn}, {turn}))", "rgb RGB L", 1) for turn in (-0.3, 0.2, 0.5)],
    # MindSpore takes a PIL image to HSV and back even for a hue of 0, which loses precision.
    *[
        (f"RandomColorAdjust({name}=(1.5, 1.5))", "RGB L", 10)
        for name in ("brightness", "contrast", "saturation")
    ],
    ("RandomColorAdjust()", COLOUR, 0),
    *[(f"RandomColor(({x}, {x}))", f"{COLOUR} {PIL}", 1) for x in (0, 1.6)],
    *[(f"RandomSharpness(({x}, {x}))", f"{ONE_FRAME} {PIL}", 1) for x in (0, 1.7)],
    *[(f"RandomPosterize({bits})", f"{PLAIN} four {PIL}", 0) for bits in ("", 1, (3, 3))],
    ("RandomSolarize((99, 99))", f"{PLAIN} float32 uint16 RGB L", 0),
    ("Grayscale()", PIL, 0),
    ("Grayscale(3)", PIL, 0),
    ("RandomGrayscale(1.0)", PIL, 0),
    ("RandomGrayscale(0.0)", PIL, 0),
    *[
        (f"AutoContrast({arguments})", f"{PLAIN} RGB L", 1)
        for arguments in ("", "7.5", "49.9", "0, 20", "3, [20, 21, 229]")
    ],
    ("Equalize()", f"{PLAIN} RGB L", 0),
    ("Invert()", f"{COLOUR} float64 RGB L", 0),
    *[(f"GaussianBlur({a})", f"{ONE_FRAME} {PIL}", 1) for a in ("5", "3, 0", "(3, 7), (1, 2)")],
    ("CutOut(41, 500)", "rgb one four float32 int32 RGB", 0),
    ("CutOut(4, 20000, False)", "four", 0),
    ("RandomErasing(0.0)", "rgb float32", 0),
    ("RandomSelectSubpolicy([[(Invert(), 1), (Equalize(), 0), (Resize(9), 1)]])", "rgb RGB", 1),
    ("RandAugment(0)", "rgb RGB", 0),
    ("Rescale(1 / 255, -0.3)", f"{ANY} int32 {PIL}", 1e-6),
    ("Normalize([100], [7])", f"{ANY} int32 {PIL}", 0),
    ("Normalize([1, 20, 100], [2, 7, 60])", f"{COLOUR} frames RGB", 0),
    ("HWC2CHW()", f"{ONE_FRAME} int32 {PIL}", 0),
    ("ToTensor()", f"{ONE_FRAME} int32 {PIL}", 1e-6),
    ("ToTensor(np.float64)", f"{PLAIN} {PIL}", 1e-6),
    ("ToTensor(np.float16)", f"{PLAIN} {PIL}", 1e-3),
]

REFUSED = [
    ("ToPIL()", "frames float32"),
    ("Crop((40, 0), 3)", "rgb RGB"),
    ("ResizedCrop(0, 0, 50, 4, 3)", "rgb"),
    ("FiveCrop(50)", "RGB"),
    ("RandomCrop(50)", "rgb RGB"),
    ("Resize(3)", "int32"),
    ("Resize(3, Inter.ANTIALIAS)", "rgb"),
    ("RandomRotation(9, Inter.PILCUBIC)", "rgb RGB"),
    ("RandomRotation(9, Inter.ANTIALIAS)", "rgb RGB"),
    ("RandomAffine(9, resample=Inter.PILCUBIC)", "rgb RGB"),
    ("RandomAffine(0, (0.2, 0.1))", "rgb"),
    ("RandomColorAdjust(0.5)", "grey one four"),
    ("RandomColorAdjust(hue=0.2)", "uint16 float64"),
    ("RandomColor()", "grey one four int32"),
    ("RandomSharpness()", "int32"),
    ("RandomPosterize()", "float32"),
    ("RandomSolarize()", "four"),
    ("AutoContrast()", "four float32 RGBA"),
    ("Equalize()", "four float32 RGBA"),
    ("Invert()", "four RGBA"),
    ("GaussianBlur(3)", "int32"),
    ("CutOut(2)", "grey L"),
    ("CutOut(42)", "rgb"),
    ("RandomErasing(1.0)", "grey RGB"),
    ("RandAugment()", "grey four float32 L"),
    ("Normalize([1, 2], [1, 2])", "rgb grey RGB"),
    ("Decode()", "rgb"),
]


def build(lib, source):
    return eval(source, {"np": np, "Compose": lib.transforms.Compose, **vars(lib.vision)})


def mapped(lib, operations, *columns, count=2):
    names = [f"column_{index}" for index in range(len(columns))]
    data = lib.ds.GeneratorDataset([columns] * count, names, shuffle=False)
    return data.map(operations, names, num_parallel_workers=1)


def one_epoch(data):
    return list(data.create_tuple_iterator(num_epochs=1, output_numpy=True))


@pytest.mark.parametrize(
    ("source", "kind", "tolerance"),
    [(source, kind, tolerance) for source, kinds, tolerance in CASES for kind in kinds.split()],
)
def test_called_directly(source, kind, tolerance):
    same(lambda lib: build(lib, source)(IMAGES[kind]), tolerance)


@pytest.mark.parametrize(("source", "kinds", "tolerance"), CASES)
def test_in_a_map(source, kinds, tolerance):
    image = IMAGES[kinds.split()[0]]

    def case(lib):
        steps = [build(lib, source)]
        if isinstance(image, Image.Image):
            steps = [lib.vision.ToPIL(), *steps, lambda *images: np.stack(images)]
        return mapped(lib, steps, np.array(image))

    same(case, tolerance)


@pytest.mark.parametrize(
    ("source", "kind"), [(source, kind) for source, kinds in REFUSED for kind in kinds.split()]
)
def test_unsuitable_images(source, kind):
    same_error(lambda lib: build(lib, source)(IMAGES[kind]))


@pytest.mark.parametrize("dtype", ["bool", "int16", "uint16", "int32", "float32", "float64"])
def test_to_pil_of_one_plane(dtype):
    same(lambda lib: lib.vision.ToPIL()(IMAGES["one"].astype(dtype)))


@pytest.mark.parametrize("to_pil", [False, True])
@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGB", "JPEG"), ("L", "JPEG"), ("RGBA", "PNG"), ("P", "PNG"), ("RGB", "BMP")],
)
def test_decode(mode, kind, to_pil):
    data = encode(Image.fromarray(picture()).convert(mode), kind)
    same(lambda lib: lib.vision.Decode(to_pil)(data))
    same(lambda lib: mapped(lib, lib.vision.Decode(to_pil), np.frombuffer(data, np.uint8)))


@pytest.mark.parametrize("ratio", [0.5, 1, 3])
def test_decode_and_crop_of_a_jpeg(ratio):
    data = np.frombuffer(encode(picture(120, 160)), np.uint8)
    same(lambda lib: lib.vision.RandomCropDecodeResize(50, (2, 2), (ratio, ratio))(data), 4)


@pytest.mark.parametrize("to_pil", [False, True])
def test_decode_of_something_else(to_pil):
    same_error(lambda lib: lib.vision.Decode(to_pil)(np.arange(99, dtype=np.uint8)))


@pytest.mark.parametrize(
    ("source", "tolerance"),
    [
        ("[Decode(), Resize(40), CenterCrop(32), Normalize([120] * 3, [60] * 3), HWC2CHW()]", 0.02),
        ("[Decode(), RandomResizedCrop(32, (2, 2)), RandomHorizontalFlip(1)]", 1),
        ("[RandomCropDecodeResize(32, (2, 2))]", 1),
        (
            "[Decode(True), Resize(40), CenterCrop(9), ToTensor(), Normalize([0.5], [2], False)]",
            1e-6,
        ),
        (
            "[Decode(True), ToTensor(), Normalize([0.5] * 3, [0.2] * 3, False), RandomErasing(0)]",
            1e-6,
        ),
        ("[Decode(), ToPIL(), Resize(20), Grayscale(), ToTensor()]", 1e-6),
        ("[Decode(True), Resize(20), ToNumpy(), Resize(30), Rescale(0.5, 0)]", 0.5),
        ("[Decode(True), Resize(30), GaussianBlur(3), Resize(20), ToPIL(), Grayscale(3)]", 1),
        ("[Compose([Decode(True), Compose([Resize(30)])]), Compose([Resize(20, Inter.AREA)])]", 1),
        ("[Compose([Decode(True), Resize(30, Inter.PILCUBIC)]), Resize(20)]", 1),
        ("[Decode(True), RandomResizedCrop(20, (2, 2), interpolation=Inter.AREA)]", 1),
        ("[Decode(True), RandomRotation((30, 30), Inter.AREA)]", 8),
        ("[Decode(True), RandomAffine((30, 30), resample=Inter.AREA)]", 8),
        ("[Decode(True), RandAugment(0), Resize(20), HWC2CHW()]", 1),
        ("[Decode(True), FiveCrop(9), lambda *five: np.stack([*map(ToTensor(), five)])]", 1e-6),
    ],
)
def test_lists_that_mix_arrays_and_pil_images(source, tolerance):
    data = np.frombuffer(encode(picture(), "PNG"), np.uint8)
    same(lambda lib: mapped(lib, build(lib, source), data), tolerance)


@pytest.mark.parametrize(
    "source",
    [
        "RandomHorizontalFlip(1)",
        "RandomVerticalFlip(1)",
        "RandomCrop((43, 62), 1)",
        "RandomResizedCrop(9, (2, 2), interpolation=Inter.NEAREST)",
        "RandomResize((41, 60))",
    ],
)
def test_an_image_with_its_mask(source):
    same(lambda lib: mapped(lib, build(lib, source), RGB, IMAGES["grey"]))


@pytest.mark.parametrize("magnitude", [0, 9, 23, 30])
def test_rand_augment_has_the_same_operations(magnitude):
    def results(lib):
        augment = lib.vision.RandAugment(1, magnitude, 31, lib.vision.Inter.BILINEAR)
        data = mapped(lib, augment, picture(41, 60), count=400)
        distinct = {each.tobytes(): each for (each,) in one_epoch(data)}
        return [each.astype(int) for each in distinct.values()]

    ours = results(OURS)
    # MindSpore's shifts take the whole image out of view, and ours do not.
    for theirs in filter(np.any, results(THEIRS)):
        assert_same(min(ours, key=lambda mine: np.abs(mine - theirs).max()), theirs, 8)
