"""Fixed adjustments, colour conversions, patches, perspective and the learned policies."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image

from tests.oracle.compare import OURS, THEIRS, same, same_error
from tests.oracle.test_vision_pixels import (
    COLOUR,
    IMAGES,
    ONE_FRAME,
    PIL,
    PLAIN,
    RGB,
    build,
    mapped,
    one_epoch,
)
from tests.support import picture

# Corners off the image put no pixel exactly on its edge, where rounding would decide.
START, END = [[-3, -2], [63, -5], [67, 44], [-4, 47]], [(3, 5), (50, -2), (55, 33), (9, 38)]
MODES = list(OURS.vision.ConvertMode.__members__)

# The transform, the images that MindSpore takes, and the tolerance in levels.
CASES = [
    *[
        (f"Adjust{quality}({factor})", f"{COLOUR} {PIL}", 1)
        for quality in ("Brightness", "Contrast", "Saturation")
        for factor in (0, 0.3, 1, 1.7)
    ],
    ("AdjustBrightness(1.7)", "grey one float64 int32", 1),
    ("ConvertColor(ConvertMode.COLOR_RGB2BGRA)", "grey one L", 0),
    *[(f"AdjustSharpness({factor})", f"{ONE_FRAME} {PIL}", 1) for factor in (0, 0.3, 1, 2.5)],
    *[
        (
            f"ConvertColor(ConvertMode.{mode})",
            "grey one L" if "GRAY2" in mode else f"{COLOUR} four RGB RGBA",
            1e-4,
        )
        for mode in MODES
    ],
    (f"Perspective({START}, {END})", f"{ONE_FRAME} {PIL}", 8),
    (f"Perspective({START}, {END}, Inter.NEAREST)", f"{ONE_FRAME} int32 {PIL}", 0),
    (f"Perspective({END}, {START}, Inter.BICUBIC)", f"{ONE_FRAME} {PIL}", 8),
    (f"Perspective({START}, {END}, Inter.AREA)", PLAIN, 8),
    ("RandomPerspective(0.5, 0.0)", PIL, 0),
    ("RandomPerspective(0.0, 1.0, Inter.NEAREST)", PIL, 0),
    ("SlicePatches()", f"{ONE_FRAME} int32 {PIL}", 0),
]
GRIDS = ["2, 3", "3, 7, SliceMode.PAD, 9", "3, 7, SliceMode.DROP", "41, 1", "1, 59"]

REFUSED = [
    ("AdjustBrightness(2)", "four"),
    ("AdjustContrast(2)", "grey one four int32"),
    ("AdjustSaturation(2)", "grey one four int32"),
    ("AdjustSharpness(2)", "int32"),
    ("AutoAugment()", "grey four L"),
    ("TrivialAugmentWide()", "grey four float32 L"),
    ("ConvertColor(ConvertMode.COLOR_RGB2GRAY)", "grey one float64 int32"),
    ("ConvertColor(ConvertMode.COLOR_GRAY2RGB)", "rgb four"),
    (f"Perspective({START}, {END})", "int32"),
    (f"Perspective({START}, {END}, Inter.AREA)", "RGB"),
    ("SlicePatches(42, 1)", "rgb"),
    ("SlicePatches(1, 61, SliceMode.DROP)", "rgb"),
]

BAD_ARGUMENTS = {
    **{
        f"Adjust{quality}": "-1 | 'a' | None | True | (1, 2) | 2**25"
        for quality in ("Brightness", "Contrast", "Saturation", "Sharpness")
    },
    "AutoAugment": "'imagenet' | interpolation=1 | interpolation=Inter.ANTIALIAS | fill_value=256"
    " | fill_value=(1, 2) | fill_value=1.0 | interpolation=Inter.PILCUBIC",
    "ConvertColor": "4 | None",
    "Perspective": f"1, {END} | {START[:3]}, {END} | {START}, [1, 2, 3, 4] | {START}, {END}, 2"
    f" | {START}, {[*END[:3], (1, 2, 3)]} | {START}, {[*END[:3], (1.5, 2)]}"
    f" | {START}, {[*END[:3], (2**31, 2)]} | {START}, {END}, Inter.ANTIALIAS",
    "RandomPerspective": "-1.0 | 2.0 | 'a' | 0.5, 2.0 | 0.5, 'a' | 0.5, 1.0, 2",
    "SlicePatches": "0 | 1, 0 | 1.0 | True | 1, 1, 0 | fill_value=256 | fill_value=(1, 2, 3)",
    "TrivialAugmentWide": "1 | 2.0 | 2**25 | interpolation=1 | fill_value=-1"
    " | interpolation=Inter.ANTIALIAS",
}


@pytest.fixture(autouse=True)
def seeded():
    for lib in (OURS, THEIRS):
        lib.ds.config.set_seed(1)


@pytest.mark.parametrize(
    ("source", "kind", "tolerance"),
    [(source, kind, tolerance) for source, kinds, tolerance in CASES for kind in kinds.split()],
)
def test_called_directly(source, kind, tolerance):
    same(lambda lib: build(lib, source)(IMAGES[kind]), tolerance)


@pytest.mark.parametrize(("source", "kinds", "tolerance"), CASES)
def test_in_a_map(source, kinds, tolerance):
    image = IMAGES[kinds.split()[0]]
    steps = f"[ToPIL(), {source}, ToNumpy()]" if isinstance(image, Image.Image) else source
    same(lambda lib: mapped(lib, build(lib, steps), np.array(image)), tolerance)


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("kind", ["rgb", "grey", "one", "four", "float32", "int32", "RGB"])
def test_patches(grid, kind):
    same(lambda lib: build(lib, f"SlicePatches({grid})")(IMAGES[kind]))


def test_patches_are_columns_in_a_map():
    def case(lib):
        data = lib.ds.GeneratorDataset([(RGB, 7)] * 2, ["image", "label"], shuffle=False)
        return data.map(lib.vision.SlicePatches(2, 2), "image", list("abcd"))

    same(case)


@pytest.mark.parametrize(
    ("source", "kind"), [(source, kind) for source, kinds in REFUSED for kind in kinds.split()]
)
def test_unsuitable_images(source, kind):
    same_error(lambda lib: build(lib, source)(IMAGES[kind]))


@pytest.mark.parametrize(
    "source",
    [f"{name}({each})" for name, cases in BAD_ARGUMENTS.items() for each in cases.split(" | ")],
)
def test_bad_arguments(source):
    same_error(lambda lib: build(lib, source)(RGB))


def outcomes(lib, source, image, count):
    """Each distinct result, and the share of rows that had it."""
    results = [each for (each,) in one_epoch(mapped(lib, build(lib, source), image, count=count))]
    counts = Counter(each.tobytes() for each in results)
    distinct = np.stack([np.frombuffer(each, np.uint8) for each in counts]).astype(int)
    return distinct, np.array(list(counts.values())) / count


def test_random_perspective_covers_as_much():
    def moments(lib):
        steps = build(lib, "[ToPIL(), RandomPerspective(0.7, 0.8), ToNumpy()]")
        data = mapped(lib, steps, np.full((20, 30, 3), 100, np.uint8), count=1500)
        means = [each.mean() for (each,) in one_epoch(data)]
        return np.array([np.mean(means), np.std(means)])

    same(moments, 2.5)


@pytest.mark.parametrize(
    "source",
    [
        *[
            f"AutoAugment(AutoAugmentPolicy.{policy}, Inter.BILINEAR)"
            for policy in ("IMAGENET", "CIFAR10", "SVHN")
        ],
        "TrivialAugmentWide(4, Inter.BILINEAR)",
    ],
)
def test_policies_give_the_same_images(source):
    image = picture(40, 40) // 2 + 60
    ours, our_shares = outcomes(OURS, source, image, 8000)
    theirs, their_shares = outcomes(THEIRS, source, image, 8000)
    # MindSpore's shifts take the whole image out of view, and ours do not.
    in_view = theirs.min(axis=1) < theirs.max(axis=1)
    theirs, their_shares = theirs[in_view], their_shares[in_view]
    distances = np.array([np.abs(ours - each).mean(axis=1) for each in theirs])
    assert distances.min(axis=1).max() < 1
    if source.startswith("Trivial"):
        return  # MindSpore favours one sign, no strength and AutoContrast. Ours draws evenly.
    shares = (distances < 1) @ our_shares
    expected = [their_shares[np.abs(theirs - each).mean(axis=1) < 1].sum() for each in theirs]
    np.testing.assert_allclose(shares, expected, atol=0.025)


@pytest.mark.parametrize(
    "source",
    [
        *[f"Adjust{each}(1.1)" for each in ("Brightness", "Contrast", "Saturation", "Sharpness")],
        *[f"AutoAugment(AutoAugmentPolicy.{each})" for each in ("IMAGENET", "CIFAR10", "SVHN")],
        "ConvertColor(ConvertMode.COLOR_RGB2GRAY)",
        "DecodeVideo()",
        f"Perspective({START}, {END}, Inter.NEAREST)",
        "RandomPerspective(0.2)",
        "SlicePatches(1, 1, SliceMode.DROP, 3)",
        "TrivialAugmentWide(5)",
    ],
)
def test_mindspores_json_loads(source, photos):
    def saved(lib):
        data = lib.ds.ImageFolderDataset(str(photos)).map(build(lib, source), "image")
        return lib.ds.serialize(data)

    loaded = OURS.ds.deserialize(input_dict=saved(THEIRS))
    assert OURS.ds.serialize(loaded)["operations"] == saved(OURS)["operations"]
