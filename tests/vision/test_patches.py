"""SlicePatches."""

import numpy as np
import pytest

import streamds as ds
from streamds import vision
from tests.support import picture, rows


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("mode", vision.SliceMode)
def test_patches_join_up_to_the_padded_or_trimmed_image(mode, seed):
    image = picture(11, 14)
    down, across = np.random.default_rng(seed).integers(2, 12, 2)
    patches = vision.SlicePatches(down, across, mode, 7)(image)
    joined = np.vstack([np.hstack(patches[i * across : (i + 1) * across]) for i in range(down)])
    whole = np.ceil if mode is vision.SliceMode.PAD else np.floor
    padded = np.pad(image, [(0, 11), (0, 11), (0, 0)], constant_values=7)
    expected = padded[: int(whole(11 / down) * down), : int(whole(14 / across) * across)]
    np.testing.assert_array_equal(joined, expected, strict=True)


def test_each_patch_is_a_column():
    data = ds.NumpySlicesDataset({"image": np.uint8([[[1, 2], [3, 4]]])})
    (row,) = rows(data.map(vision.SlicePatches(2, 1), "image", ["top", "bottom"]))
    assert (row["top"].tolist(), row["bottom"].tolist()) == ([[1, 2]], [[3, 4]])


def test_more_patches_than_pixels_are_refused():
    with pytest.raises(ValueError, match=r"cannot cut 3 by 1 patches from an image of \(2, 2\)"):
        vision.SlicePatches(3)(np.ones((2, 2)))
