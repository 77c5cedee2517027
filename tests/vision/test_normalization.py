import numpy as np
import pytest
from PIL import Image

from streamds import vision
from tests.support import picture

IMAGE = picture()
CHW = IMAGE.transpose(2, 0, 1)
MEAN, STD = np.array([10, 20, 30]), np.array([2, 4, 8])


@pytest.mark.parametrize(
    ("transform", "image", "expected"),
    [
        (vision.Rescale(0.5, -3), IMAGE, IMAGE * 0.5 - 3),
        (vision.Normalize(MEAN, STD), IMAGE, (IMAGE - MEAN) / STD),
        (vision.Normalize(MEAN, STD), Image.fromarray(IMAGE), (IMAGE - MEAN) / STD),
        (vision.Normalize(MEAN, STD, False), CHW, ((IMAGE - MEAN) / STD).transpose(2, 0, 1)),
        (vision.Normalize([10], [2]), CHW[0], (CHW[0] - 10.0) / 2),
        (vision.ToTensor(), IMAGE, CHW / 255),
        (vision.ToTensor(), CHW[0], CHW[:1] / 255),
    ],
)
def test_results_are_the_formula_in_float32(transform, image, expected):
    result = transform(image)
    assert (result.dtype, result.shape) == (np.float32, expected.shape)
    assert result.flags.c_contiguous
    np.testing.assert_allclose(result, expected, 1e-6)


def test_hwc2chw_keeps_the_type_and_leaves_grey_alone():
    assert vision.HWC2CHW()(IMAGE).tobytes() == CHW.tobytes()
    assert np.array_equal(vision.HWC2CHW()(CHW[0]), CHW[0])


def test_normalize_in_the_wrong_layout_says_so():
    with pytest.raises(RuntimeError, match="is_hwc=True"):
        vision.Normalize(MEAN, STD)(CHW)
