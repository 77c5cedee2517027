"""MixUpBatch and CutMixBatch."""

import numpy as np
import pytest

import streamds as ds
from streamds import transforms, vision
from streamds.vision import ImageBatchFormat
from tests.support import rows

LEVELS = np.arange(8) * 30
IMAGES = LEVELS.astype(np.uint8).repeat(16 * 20 * 3).reshape(8, 16, 20, 3)
LABELS = np.eye(8, dtype=np.int32)
IMAGES.flags.writeable = LABELS.flags.writeable = False
MIXERS = [vision.MixUpBatch(), vision.CutMixBatch(ImageBatchFormat.NHWC)]


@pytest.fixture(autouse=True)
def seeded():
    ds.config.set_seed(0)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(
    ("mix", "axes"),
    [
        (MIXERS[0], (0, 1, 2, 3)),
        (MIXERS[0], (0, 3, 1, 2)),
        (MIXERS[1], (0, 1, 2, 3)),
        (vision.CutMixBatch(ImageBatchFormat.NCHW), (0, 3, 1, 2)),
    ],
)
def test_labels_say_how_much_of_each_image_is_there(mix, axes, dtype):
    given = IMAGES.astype(dtype, copy=False).transpose(axes)
    for _ in range(20):
        images, labels = mix(given, LABELS)
        assert (images.shape, images.dtype, labels.dtype) == (given.shape, dtype, np.float32)
        assert images.flags.c_contiguous
        np.testing.assert_allclose(labels.sum(axis=1), 1, atol=1e-6)
        np.testing.assert_allclose(images.mean(axis=(1, 2, 3)), labels @ LEVELS, atol=0.501)


@pytest.mark.parametrize("alpha", [0.2, 1, 5])
def test_mix_up_draws_one_beta_share_for_a_batch_and_uses_every_image_once(alpha):
    mixed = np.stack([vision.MixUpBatch(alpha)(IMAGES[:, :1], LABELS)[1] for _ in range(400)])
    np.testing.assert_allclose(mixed.sum(axis=1), 1, atol=1e-6)
    own = mixed.diagonal(axis1=1, axis2=2)
    shares = own.min(axis=1)
    assert (np.isclose(own, 1) | (own == shares[:, np.newaxis])).all()
    spread = (4 * (2 * alpha + 1)) ** -0.5
    assert (shares.mean(), shares.std()) == pytest.approx((0.5, spread), abs=0.05)


def test_cut_mix_pastes_one_box_as_often_as_asked():
    mix = vision.CutMixBatch(ImageBatchFormat.NHWC, alpha=20, prob=0.4)
    pasted = np.concatenate([mix(IMAGES, LABELS)[0] != IMAGES for _ in range(100)])[..., 0]
    areas = pasted.sum(axis=(1, 2))
    np.testing.assert_array_equal(areas, pasted.any(axis=1).sum(1) * pasted.any(axis=2).sum(1))
    assert np.mean(areas > 0) == pytest.approx(0.4 * 7 / 8, abs=0.05)


@pytest.mark.parametrize("mix", MIXERS)
def test_several_labels_for_an_image_are_mixed_alike(mix):
    _, labels = mix(IMAGES, np.stack([LABELS, LABELS[:, ::-1]], axis=1))
    np.testing.assert_array_equal(labels[:, 0], labels[:, 1, ::-1])


@pytest.mark.parametrize("mix", MIXERS)
def test_mixing_in_a_pipeline_follows_the_seed_and_takes_a_last_batch_of_one(mix):
    def run(workers):
        ds.config.set_seed(3)
        data = ds.NumpySlicesDataset({"image": IMAGES[:7], "label": np.arange(7)}, shuffle=False)
        batches = data.map(transforms.OneHot(8), "label").batch(3)
        return rows(batches.map(mix, ["image", "label"], num_parallel_workers=workers))

    np.testing.assert_equal(run(1), run(3))
    np.testing.assert_allclose(run(1)[-1]["label"], LABELS[6:7], atol=1e-6)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ((IMAGES,), "two columns"),
        ((IMAGES[0], LABELS), "batch first"),
        ((IMAGES, np.arange(8)), "apply OneHot"),
        ((IMAGES, LABELS[:3]), "N = 8"),
        ((IMAGES.transpose(0, 3, 1, 2), LABELS), "as NHWC"),
    ],
)
def test_what_cannot_be_mixed_is_refused_with_the_reason(columns, message):
    with pytest.raises(ValueError, match=message):
        MIXERS[1](*columns)
