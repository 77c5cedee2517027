"""Masks, boxes and keypoints stay on what they mark, whatever is done to the image."""

import numpy as np
import pytest
from PIL import Image

import streamds as ds
from streamds import transforms, vision
from streamds.core.lazy import cv2
from streamds.vision import Border, Inter, Joint
from streamds.vision.base import ImageTransform
from streamds.vision.matrices import from_opencv
from tests.support import encode, picture, rows

BOX, MIDDLE = [22, 14, 37, 25], [29.5, 19.5]
MASK = np.zeros((41, 60), np.uint8)
MASK[14:25, 22:37] = 15
IMAGE = np.dstack([MASK * 17] * 3)
ALL = ["image", "mask", "boxes", "keypoints"]
CORNERS = [(0, 0), (59, 0), (59, 40), (0, 40)]
LEFT_HALF = vision.Crop((0, 0), (41, 30))


class Tilt(ImageTransform):
    """A perspective, as a transform with a whole 3 x 3 matrix has."""

    is_geometric = True

    def __init__(self, tilt=((1.1, 0.1, 2), (0, 1.2, -1), (0.002, 0.001, 1))):
        self.tilt = np.array(tilt)

    def apply(self, value):
        return cv2.warpPerspective(np.asarray(value), self.tilt, (60, 41))

    def matrix(self, image, result):
        return from_opencv(self.tilt)


# None of these takes any of the box out of view.
UPRIGHT = [
    vision.CenterCrop((30, 33)),
    vision.CenterCrop((44, 67)),
    vision.Crop((3, 5), (30, 40)),
    vision.HorizontalFlip(),
    vision.Pad((1, 2, 3, 4)),
    vision.RandomCrop((40, 56), 3),
    vision.RandomCrop(70, pad_if_needed=True),
    vision.RandomHorizontalFlip(),
    vision.RandomResize((123, 180)),
    vision.RandomResizedCrop((90, 70), (0.7, 1), (1.3, 1.6)),
    vision.RandomVerticalFlip(),
    vision.Resize(100),
    vision.Resize((30, 45), Inter.AREA),
    vision.ResizedCrop(2, 9, 30, 40, (60, 120)),
    vision.VerticalFlip(),
    transforms.RandomApply([vision.Pad(3), vision.RandomHorizontalFlip()]),
    transforms.RandomChoice([transforms.Compose([vision.Pad(3)]), vision.GaussianBlur(1)]),
    transforms.RandomOrder([vision.Pad((5, 0, 0, 0)), vision.RandomHorizontalFlip()]),
]
SLANTED = [
    vision.RandomAffine(40, (0.05, 0.1), (0.9, 1.2), (5, 15, -9, 0), Inter.BILINEAR),
    vision.RandomAffine(40, (0.05, 0.1), resample=Inter.AREA),
    vision.RandomRotation(180, Inter.BILINEAR),
    vision.RandomRotation(180, Inter.BILINEAR, expand=True),
    vision.RandomRotation((90, 90), expand=True),
    vision.RandomRotation(20, Inter.BILINEAR, True, (20, 15)),
    vision.RandomSelectSubpolicy([[(vision.RandomRotation(50, Inter.BILINEAR), 0.7)]]),
    vision.Perspective(CORNERS, [(2, -1), (62, 1), (59, 42), (5, 44)]),
    vision.RandomPerspective(0.2, 0.8, Inter.BILINEAR),
    Tilt(),
]


def name_of(transform):
    return type(transform).__name__


def middle(weights):
    return [np.average(axis + 0.5, weights=weights) for axis in np.indices(weights.shape)[::-1]]


def bounds(mask):
    y, x = np.nonzero(mask)
    return [x.min(), y.min(), x.max() + 1, y.max() + 1]


def seeded(seed, transform, *values):
    ds.config.set_seed(seed)
    return transform(*values)


@pytest.mark.parametrize("kind", [np.asarray, Image.fromarray], ids=["array", "pil"])
@pytest.mark.parametrize("step", UPRIGHT + SLANTED, ids=name_of)
def test_every_column_stays_on_the_shape_in_the_image(step, kind):
    joint = Joint([step], ALL)
    for seed in range(6):
        image, mask, (box,), (point,) = seeded(seed, joint, kind(IMAGE), MASK, [BOX], [MIDDLE])
        shape = np.asarray(image)[..., 0]
        assert set(np.unique(mask)) == {0, 15}
        assert mask.shape == shape.shape
        np.testing.assert_allclose(point, middle(shape), atol=0.15)
        np.testing.assert_allclose(point, middle(mask), atol=0.5)
        np.testing.assert_allclose(box, bounds(mask), atol=0.501 if step in UPRIGHT else 1.5)


def test_the_image_gets_just_what_the_same_list_would_give_it_alone():
    steps = [vision.Decode(), vision.RandomResizedCrop(40), vision.RandomColorAdjust(0.3)]
    steps += [
        *UPRIGHT[6:12],
        *UPRIGHT[14:],
        *SLANTED[:-1],
        vision.ToTensor(),
        vision.Normalize([0.5], [2], False),
    ]
    data = encode(picture(41, 60))
    for seed in range(3):
        left, right, mask = seeded(seed, Joint(steps, ["image", "image", "mask"]), data, data, MASK)
        np.testing.assert_array_equal(left, seeded(seed, transforms.Compose(steps), data))
        np.testing.assert_array_equal(left, right)
        assert (mask.shape, mask.dtype) == (left.shape[1:], np.uint8)


@pytest.mark.parametrize("border", Border)
def test_a_mask_is_padded_as_its_image_is(border):
    noise = np.random.default_rng(0).integers(0, 200, (5, 7), np.uint8)
    steps = [vision.Pad((1, 9, 3, 0), 255, border), vision.RandomCrop(12, 4, False, 255, border)]
    image, mask = Joint(steps, ["image", "mask"], mask_fill=255)(noise, noise)
    np.testing.assert_array_equal(mask, image)


@pytest.mark.parametrize(
    "step", [vision.Pad(2, 99), vision.RandomRotation((45, 45), fill_value=99)]
)
@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "float32"])
def test_each_mask_keeps_its_type_and_has_its_own_fill(step, dtype):
    joint = Joint([step], ["image", "mask", "mask"], mask_fill=[-1, 0])
    image, classes, flags = joint(IMAGE, MASK.astype(dtype), np.ones((41, 60, 5), bool))
    assert (classes.dtype, flags.dtype, flags.shape[2]) == (dtype, bool, 5)
    np.testing.assert_array_equal(classes == -1, image[..., 0] == 99)
    np.testing.assert_array_equal(flags[..., 4], classes != -1)


def test_a_box_that_leaves_takes_its_labels_mask_and_keypoints_with_it():
    boxes = np.array([[30, 0, 40, 9], [20, 5, 50, 99], [1, 2, 3, 4]])
    planes = np.arange(3).reshape(3, 1, 1) * np.ones((41, 60), int)
    points = np.array([[[35, 5, 2]], [[45, 6, 2]], [[2, 3, 1]]])
    joint = Joint([LEFT_HALF], ["boxes", "labels", "labels", "mask", "mask", "keypoints", "image"])
    boxes, ids, names, planes, whole, points, _ = joint(
        boxes, np.arange(3), ["a", "b", {"c": 1}], planes, MASK, points, IMAGE
    )
    assert (boxes.tolist(), boxes.dtype) == ([[20, 5, 30, 41], [1, 2, 3, 4]], np.float32)
    assert (ids.tolist(), names, planes[:, 0, 0].tolist()) == ([1, 2], ["b", {"c": 1}], [1, 2])
    assert whole.shape == (41, 30)
    assert points.tolist() == [[[45, 6, 0]], [[2, 3, 1]]]


def test_visibility_is_counted_over_all_steps_and_a_cropped_part_never_comes_back():
    steps = [LEFT_HALF, vision.Resize((82, 60)), vision.Crop((0, 0), (20, 60)), vision.Pad(50)]
    boxes = [[20, 0, 40, 20]]  # Half is left of it, and then half of that.
    for least, expected in (0.25, [[90, 50, 110, 70]]), (0.26, []):
        joint = Joint(steps, ["image", "boxes"], min_visibility=least)
        assert joint(IMAGE, boxes)[1].tolist() == expected


def test_an_image_may_have_no_boxes():
    joint = Joint([vision.RandomRotation(9), LEFT_HALF], [*ALL, "labels"], flip_pairs=[(0, 1)])
    _, *others = joint(IMAGE, np.zeros((0, 41, 60), bool), [], [], [])
    assert list(map(np.shape, others)) == [(0, 41, 30), (0, 4), (0, 2), (0,)]


def test_paired_keypoints_trade_places_in_a_mirror_image_only():
    def moved(*steps):
        joint = Joint(steps, ["image", "keypoints"], flip_pairs=[(1, 2)])
        return joint(IMAGE, [[30, 9], [10, 5], [40, 6]])[1].tolist()

    assert moved(vision.HorizontalFlip()) == [[30, 9], [20, 6], [50, 5]]
    assert moved(vision.HorizontalFlip(), vision.VerticalFlip()) == [[30, 32], [50, 36], [20, 35]]


def test_a_box_beyond_the_horizon_of_a_perspective_is_dropped():
    road = Tilt([[-1, -3, 30], [0, -4, 60], [0, -0.1, 1]])  # Its horizon is at y = 10.
    _, _, labels = Joint([road], ["image", "boxes", "labels"])(IMAGE, [[9, 1, 20, 5], BOX], [0, 1])
    assert labels == [1]


def test_a_clip_has_a_mask_for_each_frame_and_boxes_for_them_all():
    joint = Joint([vision.RandomRotation(30), vision.RandomColorAdjust(0.5), LEFT_HALF], ALL[:3])
    boxes = [BOX, [55, 18, 58, 22]]
    image, mask, kept = seeded(1, joint, IMAGE, MASK, boxes)
    clip, masks, in_clip = seeded(1, joint, np.stack([IMAGE] * 2), np.stack([MASK] * 2), boxes)
    np.testing.assert_array_equal(clip, [image] * 2)
    np.testing.assert_array_equal(masks, [mask] * 2)
    assert in_clip.tolist() == kept.tolist() != []


def test_workers_and_a_resume_change_nothing():
    def build(workers):
        ds.config.set_seed(3)
        joint = Joint([vision.RandomResizedCrop(16), vision.RandomRotation(30)], ALL)
        data = ds.GeneratorDataset([(IMAGE, MASK, [BOX], [[1, 2]])] * 12, ALL)
        return data.map(joint, ALL, num_parallel_workers=workers)

    expected = rows(build(1))
    assert len({row["mask"].tobytes() for row in expected}) > 6
    first, second = (build(n).create_dict_iterator(1, output_numpy=True) for n in (3, 2))
    seen = [next(first) for _ in range(5)]
    second.load_state_dict(first.state_dict())
    first.close()
    np.testing.assert_equal([*seen, *second], expected)


@pytest.mark.parametrize(
    ("steps", "kinds", "options", "message"),
    [
        ([vision.RandAugment()], ALL, {}, "RandAugment moves pixels"),
        ([transforms.RandomApply([vision.FiveCrop(2)])], ALL, {}, "FiveCrop moves pixels"),
        ([vision.RandomCropDecodeResize(2)], ALL, {}, "such as Decode, RandomResizedCrop"),
        ([LEFT_HALF], ["image", "box"], {}, 'each of kinds must be "image", "mask"'),
        ([LEFT_HALF], ["mask"], {}, 'one or more "image"'),
        ([LEFT_HALF], ["image", "boxes", "boxes"], {}, 'at most one "boxes"'),
        ([LEFT_HALF], ["image", "labels"], {}, "label of the whole image"),
        ([LEFT_HALF], ALL, {"mask_fill": [1, 2]}, "a list of 1"),
        ([LEFT_HALF], ALL, {"flip_pairs": [(0, 1), (1, 2)]}, "no keypoint twice"),
    ],
)
def test_what_cannot_work_is_refused_at_once(steps, kinds, options, message):
    with pytest.raises(ValueError, match=message):
        Joint(steps, kinds, **options)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"mask": MASK.T}, r"shape \(60, 41\) does not fit an image of \(41, 60\)"),
        ({"mask": np.zeros(9, np.uint8)}, 'mode="unchanged"'),
        ({"mask": MASK > 0}, "mask_fill=255 does not fit in a mask of bool"),
        ({"boxes": [[20, 10, 5, 5]]}, r"convert \(x, y, width, height\)"),
        ({"boxes": [[0, 0, np.inf, 5]]}, "a box must be"),
        ({"boxes": BOX}, r"must be \(N, 4\)"),
        ({"keypoints": [[1, 2, 3, 4]]}, "keypoints must be"),
        ({"boxes": [BOX], "labels": [1, 2]}, "there are 1 boxes"),
        ({"boxes": [BOX], "mask": np.stack([MASK] * 2)}, "there are 1 boxes"),
    ],
)
def test_a_column_that_does_not_fit_is_named(columns, message):
    with pytest.raises(ValueError, match=message):
        Joint([LEFT_HALF], ["image", *columns], mask_fill=255)(IMAGE, *columns.values())


def test_a_function_that_resizes_the_image_by_itself_is_caught():
    joint = Joint([LEFT_HALF, lambda image: image[::2], vision.Pad(1)], ["image", "boxes"])
    with pytest.raises(ValueError, match="changed the image's size"):
        joint(IMAGE, [BOX])
