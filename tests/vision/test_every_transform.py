"""What holds for every image transform, whatever it does to the pixels."""

import inspect
import pickle

import numpy as np
import pytest
from PIL import Image

import streamds as ds
from streamds import vision
from streamds.core.randomness import draws
from streamds.vision import Border, ImageBatchFormat, Inter, c_transforms, py_transforms
from tests.support import picture, rows

CORNERS = [(0, 0), (9, 0), (9, 9), (0, 9)], [(1, 2), (8, 0), (9, 7), (0, 9)]
FOR_BOTH = [
    vision.AdjustBrightness(1.2),
    vision.AdjustContrast(1.2),
    vision.AdjustSaturation(1.2),
    vision.AutoContrast(5, [0, 1]),
    vision.CenterCrop((5, 20)),
    vision.Equalize(),
    vision.Invert(),
    vision.Joint([vision.RandomRotation(9), vision.RandomColor()], ["image"]),
    vision.Pad(0),
    vision.Pad((1, 2), (7, 8, 9)),
    vision.Pad(2, padding_mode=Border.REFLECT),
    vision.Perspective(*CORNERS),
    vision.RandomAffine(20, (0.1, 0.2), (0.8, 1.2), 10, Inter.BILINEAR, 7),
    vision.RandomColor(),
    vision.RandomColorAdjust(),
    vision.RandomColorAdjust(0.4, 0.4, 1.5, 0.1),
    vision.RandomCrop(8, 2),
    vision.RandomHorizontalFlip(),
    vision.RandomPerspective(),
    vision.RandomResizedCrop(8),
    vision.RandomRotation(30, center=(2, 3)),
    vision.RandomSharpness(),
    vision.RandomVerticalFlip(),
    vision.Resize(6),
]
GIVING_ARRAYS = [
    vision.AdjustSharpness(2),
    vision.AutoAugment(),
    vision.ConvertColor(vision.ConvertMode.COLOR_RGB2BGR),
    vision.Crop((1, 2), 4),
    vision.CutOut(4, 2),
    vision.GaussianBlur((3, 5)),
    vision.HorizontalFlip(),
    vision.HWC2CHW(),
    vision.Normalize([1, 2, 3], [4, 5, 6]),
    vision.RandAugment(4),
    vision.RandomPosterize((2, 6)),
    vision.RandomResize(6),
    vision.RandomSelectSubpolicy([[(vision.Invert(), 0.5)], [(vision.RandomRotation(9), 1)]]),
    vision.RandomSolarize(),
    vision.Rescale(0.5, 1),
    vision.ResizedCrop(1, 2, 5, 6, 4),
    vision.SlicePatches(),
    vision.ToNumpy(),
    vision.ToTensor(),
    vision.ToType(np.float32),
    vision.TrivialAugmentWide(),
    vision.VerticalFlip(),
]
ON_ARRAYS = [*FOR_BOTH, *GIVING_ARRAYS, vision.RandomErasing(value="random")]
OTHERS = [
    vision.CutMixBatch(ImageBatchFormat.NCHW, 2, 0.5),
    vision.Decode(True, apply_exif=True),
    vision.DecodeClip(2, stride=2),
    vision.DecodeClip(2, sampling="center"),
    vision.DecodeVideo(),
    vision.FiveCrop(3),
    vision.Grayscale(3),
    vision.MixUpBatch(0.3),
    vision.RandomAffine(5),
    vision.RandomCropDecodeResize(8, (0.5, 1)),
    vision.RandomErasing(value=3),
    vision.RandomErasing(value=[1, 2, 3]),
    vision.RandomGrayscale(),
    vision.ToPIL(),
    c_transforms.Decode(),
    py_transforms.Cutout(2),
    py_transforms.Decode(),
    py_transforms.Normalize([0.5], [0.5]),
    py_transforms.ToType("int32"),
]
IMAGES = np.stack([picture(12, 15, seed) for seed in range(24)])


def name_of(transform):
    return type(transform).__name__


def mapped(operations, images=IMAGES, **options):
    ds.config.set_seed(1)
    data = ds.NumpySlicesDataset({"image": images}, shuffle=False).map(operations, **options)
    return [row["image"] for row in rows(data)]


def assert_all_equal(left, right):
    for one, other in zip(left, right, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def test_these_lists_leave_no_transform_out():
    public = {name for name in vision.__all__ if hasattr(getattr(vision, name), "apply")}
    assert public <= set(map(name_of, ON_ARRAYS + OTHERS))


@pytest.mark.parametrize("transform", ON_ARRAYS, ids=name_of)
def test_a_read_only_view_gives_what_its_copy_gives_in_contiguous_memory(transform):
    view = picture(15, 24).transpose(1, 0, 2)[::-2, :, ::-1]
    view.flags.writeable = False
    copy = view.copy()
    for seed in range(8):
        ds.config.set_seed(seed)
        result = transform(view)
        ds.config.set_seed(seed)
        np.testing.assert_array_equal(result, transform(copy), strict=True)
        np.testing.assert_array_equal(copy, view)
        assert result.flags.c_contiguous


@pytest.mark.parametrize("transform", FOR_BOTH, ids=name_of)
def test_a_pil_image_stays_one_and_is_not_changed(transform):
    image = Image.fromarray(IMAGES[0])
    assert transform(image).mode == "RGB"
    np.testing.assert_array_equal(image, IMAGES[0])


@pytest.mark.parametrize("transform", GIVING_ARRAYS, ids=name_of)
def test_an_array_transform_takes_a_pil_image_as_its_pixels(transform):
    assert_all_equal(mapped([vision.ToPIL(), transform]), mapped(transform))


@pytest.mark.parametrize("transform", ON_ARRAYS, ids=name_of)
def test_workers_and_whole_chunk_forms_change_nothing(transform):
    row_by_row = mapped(lambda image: transform(image), num_parallel_workers=1)
    assert_all_equal(mapped(transform, num_parallel_workers=3), row_by_row)


@pytest.mark.parametrize("images", [IMAGES[..., 0], IMAGES.reshape(8, 3, 12, 15, 3)])
def test_whole_chunk_forms_find_the_axes_of_grey_images_and_of_frames(images):
    steps = [
        vision.Pad((1, 2, 3, 4), 9),
        vision.RandomVerticalFlip(),
        vision.RandomHorizontalFlip(),
        vision.Crop((1, 2), (14, 11)),
        vision.VerticalFlip(),
        vision.CenterCrop((13, 12)),
        vision.HorizontalFlip(),
        vision.RandomCrop((11, 17), 1, pad_if_needed=True, fill_value=(1, 2, 3)),
        vision.RandomCrop(9, (2, 3), padding_mode=vision.Border.REFLECT),
        vision.Resize(7),
    ]
    assert all(step.has_stacked_form for step in steps)
    assert_all_equal(mapped(steps, images), mapped([*steps, lambda image: image], images))


@pytest.mark.parametrize(
    "transform",
    [*ON_ARRAYS, vision.Grayscale(), vision.RandomGrayscale(0.5), vision.FiveCrop(3)],
    ids=name_of,
)
def test_each_frame_of_a_clip_gets_what_it_would_alone_with_the_same_draws(transform):
    def with_next_draw(value, seed):
        ds.config.set_seed(seed)
        ds.row_rng().random()
        return np.array(transform(value)), (ds.row_rng().random(), draws().uniform())

    for seed in range(4):
        clip, next_draw = with_next_draw(IMAGES[:6].reshape(2, 3, 12, 15, 3), seed)
        frames = np.moveaxis(clip, (-5, -4), (0, 1))  # FiveCrop's five come first.
        for frame, image in zip([*frames[0], *frames[1]], IMAGES, strict=False):
            expected, expected_draw = with_next_draw(image, seed)
            np.testing.assert_array_equal(frame, expected, strict=True)
            assert next_draw == expected_draw


def test_fused_steps_give_a_clip_its_channels_after_its_frames():
    clips = IMAGES.reshape(6, 4, 12, 15, 3)
    steps = [vision.ToTensor(), vision.Normalize([0.1, 0.2, 0.3], [1, 2, 3], is_hwc=False)]
    expected = np.reshape(mapped(steps), (6, 4, 3, 12, 15))
    assert_all_equal(mapped(steps, clips), expected)
    assert_all_equal(mapped([lambda clip: clip, *steps], clips), expected)


@pytest.mark.parametrize("transform", ON_ARRAYS + OTHERS, ids=name_of)
def test_a_transform_can_be_rebuilt_from_its_attributes_or_pickled(transform):
    kind = type(transform)
    given = {name: getattr(transform, name) for name in inspect.signature(kind).parameters}
    assert repr(kind(**given)) == repr(transform)
    assert repr(pickle.loads(pickle.dumps(transform))) == repr(transform)


@pytest.mark.parametrize(
    "transform", [*FOR_BOTH, vision.Crop((0, 0), 1), vision.RandAugment()], ids=name_of
)
def test_undecoded_bytes_get_a_hint(transform):
    with pytest.raises(ValueError, match=r"put Decode\(\) first"):
        transform(np.zeros(99, np.uint8))


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 7, 3), (4, 1, 3), (2, 2, 3)])
def test_tiny_images_keep_their_channels(shape):
    unfit = (vision.Crop, vision.CutOut, vision.RandomCrop, vision.ResizedCrop)
    for transform in ON_ARRAYS:
        if not isinstance(transform, (*unfit, vision.HWC2CHW, vision.ToTensor)):
            assert transform(np.full(shape, 9, np.uint8)).shape[2:] == (3,), transform


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: vision.AutoContrast(50), ValueError, "cutoff must be less than 50"),
        (lambda: vision.AutoContrast(0, [256]), ValueError, "ignore .* 0 to 255"),
        (lambda: vision.Crop(1, 3), TypeError, r"coordinates must be \(top, left\)"),
        (lambda: vision.CutMixBatch(0), TypeError, "ImageBatchFormat.NHWC"),
        (lambda: vision.CutOut(0), ValueError, "length"),
        (lambda: vision.GaussianBlur((3, 4)), ValueError, "kernel_size must be odd"),
        (lambda: vision.GaussianBlur(3, -1), ValueError, "sigma"),
        (lambda: vision.Grayscale(2), ValueError, "1 or 3"),
        (lambda: vision.MixUpBatch(0), ValueError, "alpha must be greater than 0"),
        (lambda: vision.Pad((1, 2, 3)), ValueError, "padding"),
        (lambda: vision.RandAugment(2, 31), ValueError, "magnitude .* 0 to 30"),
        (lambda: vision.RandomAffine(0, (0, 0, 1, 0)), ValueError, "translate .* in that order"),
        (lambda: vision.RandomAffine(0, shear=(1, 2, 3)), TypeError, "shear"),
        (lambda: vision.RandomColorAdjust(hue=0.6), ValueError, "hue .* 0 to 0.5"),
        (lambda: vision.RandomErasing(value="noise"), ValueError, '"random"'),
        (lambda: vision.RandomPosterize((4, 3)), ValueError, "bits .* in that order"),
        (lambda: vision.RandomRotation(float("nan")), ValueError, "degrees"),
        (lambda: vision.RandomAffine(9, resample=Inter.PILCUBIC), ValueError, "Inter.NEAREST"),
        (lambda: vision.RandomSelectSubpolicy([[]]), ValueError, "each list in policy"),
        (lambda: vision.RandomSelectSubpolicy([[(vision.Invert, 1)]]), TypeError, r"Invert\(...\)"),
        (lambda: vision.RandomSolarize((0.5, 1)), TypeError, "threshold"),
    ],
)
def test_a_bad_argument_is_named_at_construction(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_padding_that_dwarfs_the_crop_is_not_done_to_a_whole_chunk():
    assert vision.RandomCrop(64, 8).has_stacked_form
    assert not vision.RandomCrop(4, (0, 100)).has_stacked_form
