"""What random image transforms draw: the same outcomes, about as often."""

import numpy as np
import pytest

from tests.oracle.compare import OURS, THEIRS, same, same_error
from tests.oracle.test_vision_pixels import build, mapped, one_epoch

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
BATCH = np.arange(8, dtype=np.uint8).repeat(64 * 64 * 3).reshape(8, 64, 64, 3) * 30
LABELS = np.eye(8, dtype=np.int32)
MIXERS = ["MixUpBatch()", "CutMixBatch(ImageBatchFormat.NHWC)"]


@pytest.fixture(autouse=True)
def seeded():
    for lib in (OURS, THEIRS):
        lib.ds.config.set_seed(1)


def results(lib, source, *values, count=600):
    """The last column of each row. Called directly, MindSpore would restart from its seed."""
    return [row[-1] for row in one_epoch(mapped(lib, build(lib, source), *values, count=count))]


@pytest.mark.parametrize(
    ("source", "image"),
    [
        ("RandomCrop(15)", RAMP),
        ("RandomCrop((17, 15), pad_if_needed=True)", RAMP),
        ("[ToPIL(), RandomCrop((17, 15), pad_if_needed=True)]", RAMP),
        ("RandomPosterize((3, 5))", RAMP),
        ("RandomSolarize((10, 13))", RAMP),
        ("[ToPIL(), RandomAffine(0, (0.125, 0.0625))]", RAMP),
        ("CutOut(2)", np.ones((3, 4, 1), np.uint8)),
        ("CutOut(3, 1, False)", np.ones((1, 3, 4), np.uint8)),
        ("RandomErasing(0.9, (0.2, 0.2), (0.4, 0.4), (1, 2, 3))", np.zeros((3, 7, 6), np.float32)),
        ("RandomErasing(1.0, (1, 1), (1, 1), 5)", np.zeros((1, 6, 6), np.uint8)),
        ("RandomSelectSubpolicy([[(VerticalFlip(), 0.5)], [(HorizontalFlip(), 1)]])", RAMP),
    ],
)
def test_the_same_outcomes_are_possible(source, image):
    same(lambda lib: {each.tobytes() for each in results(lib, source, image)})


@pytest.mark.parametrize(
    ("source", "image", "tolerance"),
    [
        ("CutOut(8)", np.ones((16, 16, 1)), 0.02),
        ("RandomErasing()", np.ones((1, 32, 32)), 0.02),
        ("RandomErasing(1.0, value='random')", np.full((1, 32, 32), 9.0), 0.15),
        ("RandomRotation(45)", np.ones((32, 32), np.float32), 0.02),
        ("RandomAffine(0, (0, 0.5), (0.5, 1), 30)", np.ones((32, 32), np.float32), 0.03),
        ("RandomColorAdjust(0.5)", np.ones((2, 2, 3), np.float32), 0.05),
        ("RandomColorAdjust(2)", np.ones((2, 2, 3), np.float32), 0.15),
        ("RandomResizedCrop(8)", RAMP, 5),
    ],
)
def test_the_mean_level_has_the_same_distribution(source, image, tolerance):
    def moments(lib):
        means = [each.mean() for each in results(lib, source, image, count=1500)]
        return np.array([np.mean(means), np.std(means)], float)

    same(moments, tolerance)


@pytest.mark.parametrize(
    "source", [*MIXERS, "MixUpBatch(3.0)", "CutMixBatch(ImageBatchFormat.NHWC, 5.0, 0.5)"]
)
def test_mixed_labels_have_the_same_distribution(source):
    def moments(lib):
        shares = [labels.diagonal() for labels in results(lib, source, BATCH, LABELS)]
        return np.array([np.mean(shares), np.std(shares)], float)

    same(moments, 0.05)


@pytest.mark.parametrize("source", MIXERS)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("labels", [np.ones((8, 2), np.int32), np.ones((8, 3, 2))])
def test_mixing_equal_rows_changes_only_the_type_of_labels(source, dtype, labels):
    images = np.full((8, 4, 4, 3), 8, dtype)
    same(lambda lib: mapped(lib, build(lib, source), images, labels), 1e-5)


@pytest.mark.parametrize("source", MIXERS)
@pytest.mark.parametrize(
    "columns", [(BATCH,), (BATCH[..., 0], LABELS), (BATCH, LABELS[0]), (BATCH, LABELS[:3])]
)
def test_what_cannot_be_mixed(source, columns):
    same_error(lambda lib: build(lib, source)(*columns))
