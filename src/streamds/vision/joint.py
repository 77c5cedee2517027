"""Joint, which keeps masks, boxes and keypoints in step with their image."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.callables import is_async, name_of
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.randomness import drawing_from, draws, with_same_draws
from streamds.transforms.base import Step, Transform, as_result, numeric_array
from streamds.transforms.compose import Compose, fused, opened, warn_of_wrong_layout
from streamds.transforms.random_steps import RandomSteps
from streamds.vision import annotations, arguments
from streamds.vision.annotations import Movement
from streamds.vision.base import ImageTransform, MultiImageTransform, common_size
from streamds.vision.image import as_image, image_array, is_pil, size_of
from streamds.vision.policies import RandomSelectSubpolicy

_KINDS = ("image", "mask", "boxes", "keypoints", "labels")
_CHECKS = {
    "mask": numeric_array,
    "boxes": annotations.checked_boxes,
    "keypoints": annotations.checked_keypoints,
}


class Joint(MultiImageTransform):
    """Transform an image together with its masks, boxes and keypoints, with one draw for them all.

    A transform that moves pixels moves the other columns to match. Any other transform, and any
    function of your own, gets each image alone. An image may be a clip of frames.

    Args:
        kinds: What each input column is:

            - ``"image"``.
            - ``"mask"``: (H, W) or (H, W, C), or (N, H, W) with one plane for each box. Its values
              are never blended.
            - ``"boxes"``: (N, 4), each (x1, y1, x2, y2) in pixels. They are clipped to the image,
              and dropped when they leave it.
            - ``"keypoints"``: (K, 2), or (N, K, 2) with K for each box. A third number after x
              and y is a visibility, which becomes 0 when the point leaves the image.
            - ``"labels"``: one item for each box, dropped with it.
        mask_fill: What a mask gets where the image gets its `fill_value`. A list has one for
            each mask column.
        min_visibility: Also drop a box if less than this share of its area is left.
        flip_pairs: Pairs of keypoints, by index, that trade places in a mirror image, such as
            the left and the right eye.

    Example:
        >>> joint = vision.Joint([vision.Crop((0, 4), (8, 4))], ["image", "boxes", "labels"])
        >>> image, boxes, labels = joint(np.zeros((8, 8, 3)), [[0, 0, 2, 2], [3, 1, 6, 5]], [7, 9])
        >>> boxes.tolist(), labels
        ([[0.0, 1.0, 2.0, 5.0]], [9])
    """

    moves_pixels = True

    def __init__(
        self,
        transforms: Sequence[Step],
        kinds: Sequence[str],
        *,
        mask_fill: float | Sequence[float] = 0,
        min_visibility: float = 0.0,
        flip_pairs: Sequence[Sequence[int]] = (),
    ) -> None:
        self.transforms = Compose(transforms).transforms
        self.kinds = _checked_kinds(kinds)
        self.mask_fill = _checked_fills(mask_fill, self.kinds.count("mask"))
        self.min_visibility = checks.number("min_visibility", min_visibility, 0, 1)
        self.flip_pairs = _checked_pairs(flip_pairs)
        steps = opened(self.transforms)
        for step in itertools.chain.from_iterable(map(_nested_steps, steps)):
            _check_can_follow(step)
        warn_of_wrong_layout(steps)
        self.is_random = any(isinstance(step, Transform) and step.is_random for step in steps)
        self._steps = [
            step
            for moves, run in itertools.groupby(steps, _moves_pixels)
            for step in (list(run) if moves else fused(list(run)))
        ]

    def __call__(self, *values: Any) -> Any:
        if len(values) != len(self.kinds):
            raise InputError(f"kinds is {self.kinds}, but there are {len(values)} input column(s)")
        row = _Row(self, values)
        for step in self._steps:
            row.apply(step)
        return as_result(tuple(row.values))


class _Row:
    """One row's columns, on their way through the steps."""

    def __init__(self, joint: Joint, values: Sequence[Any]) -> None:
        self._joint = joint
        self.values = [
            _CHECKS[kind](value) if kind in _CHECKS else value
            for kind, value in zip(joint.kinds, values, strict=True)
        ]
        self._size: tuple[int, int] | None = None  # Unknown at first: an image may be encoded.
        self._visibility: Array | float = 1.0

    def apply(self, step: Step) -> None:
        if not _moves_pixels(step):
            self._set("image", with_same_draws(step, self._get("image")))
        elif isinstance(step, ImageTransform) and step.moves_pixels:
            self._move(step)
        else:
            if isinstance(step, RandomSelectSubpolicy):  # It makes arrays of PIL images.
                self._set("image", list(map(image_array, self._get("image"))))
            for inner in _steps_for_this_row(step):
                self.apply(inner)

    def _move(self, step: ImageTransform) -> None:
        images = list(map(as_image, self._get("image")))
        size = self._size_of(images)
        replay = draws().copy()
        results = with_same_draws(step, images)
        with drawing_from(replay):
            # It may have made an array of a PIL image, and the two kinds are moved differently.
            image = images[0] if is_pil(results[0]) else image_array(images[0])
            matrix = step.matrix(image, results[0])
        self._size = size_of(results[0])
        movement = Movement(matrix, size, self._size, step.padding_mode)
        self._set("image", results)
        frame_axes = 0 if is_pil(image) else max(image.ndim - 3, 0)
        for index in self._columns("boxes"):
            self.values[index], shares = annotations.move_boxes(self.values[index], movement)
            self._visibility = visibility = self._visibility * shares
            kept = (visibility > 0) & (visibility >= self._joint.min_visibility)
            self._keep(kept, size, frame_axes)
            self._visibility = visibility[kept]
        for index, fill in zip(self._columns("mask"), self._joint.mask_fill, strict=True):
            self.values[index] = annotations.move_mask(self.values[index], movement, fill)
        for index in self._columns("keypoints"):
            pairs = self._joint.flip_pairs
            self.values[index] = annotations.move_keypoints(self.values[index], movement, pairs)

    def _size_of(self, images: Sequence[Any]) -> tuple[int, int]:
        size = common_size(list(map(size_of, images)))
        if len(set(map(is_pil, images))) > 1:
            raise InputError("images transformed together must be all arrays or all PIL images")
        if self._size not in (None, size):
            raise InputError(
                f"a step changed the image's size from {self._size} to {size}, and the other "
                "columns cannot follow it; use one of streamds' transforms for that"
            )
        return size

    def _keep(self, kept: Array, size: tuple[int, int], frame_axes: int) -> None:
        """Drop boxes, and their items in each column that has one for each box."""
        for index, (kind, value) in enumerate(zip(self._joint.kinds, self.values, strict=True)):
            if kind == "mask":
                is_per_box = value.ndim - annotations.has_channels(value, size) > 2 + frame_axes
            else:
                is_per_box = kind in ("boxes", "labels") or (kind == "keypoints" and value.ndim > 2)
            if is_per_box:
                self.values[index] = _picked(kind, value, kept)

    def _columns(self, kind: str) -> list[int]:
        return [index for index, each in enumerate(self._joint.kinds) if each == kind]

    def _get(self, kind: str) -> list[Any]:
        return [self.values[index] for index in self._columns(kind)]

    def _set(self, kind: str, values: Sequence[Any]) -> None:
        for index, value in zip(self._columns(kind), values, strict=True):
            self.values[index] = value


def _picked(kind: str, items: Any, kept: Array) -> Any:
    is_list = isinstance(items, list | tuple)
    shape = (len(items),) if is_list else tuple(np.shape(items))
    if shape[:1] != kept.shape:
        raise InputError(
            f"there are {len(kept)} boxes, so a {kind!r} column of shape {shape} must have "
            f"{len(kept)} items along its first axis"
        )
    return list(itertools.compress(items, kept)) if is_list else items[kept]


def _inner_steps(step: Step) -> Sequence[Step]:
    if isinstance(step, RandomSelectSubpolicy):
        return [inner for subpolicy in step.policy for inner, _ in subpolicy]
    return step.transforms if isinstance(step, Compose | RandomSteps) else ()


def _steps_for_this_row(step: Step) -> Iterable[Step]:
    if isinstance(step, RandomSteps | RandomSelectSubpolicy):
        return step.draw_steps()
    return _inner_steps(step)


def _nested_steps(step: Step) -> Iterator[Step]:
    yield step
    for inner in _inner_steps(step):
        yield from _nested_steps(inner)


def _moves_pixels(step: Step) -> bool:
    return any(isinstance(s, ImageTransform) and s.moves_pixels for s in _nested_steps(step))


def _check_can_follow(step: Step) -> None:
    if is_async(step):
        raise checks.wrong_type("transforms", "free of async functions", step)
    has_no_matrix = getattr(type(step), "matrix", None) is ImageTransform.matrix
    if has_no_matrix and isinstance(step, ImageTransform) and step.moves_pixels:
        raise InputError(
            f"{name_of(step)} moves pixels in a way that masks and boxes cannot follow; in Joint, "
            "use single transforms, such as Decode, RandomResizedCrop and RandomAffine"
        )


def _checked_kinds(value: Any) -> list[str]:
    kinds = [checks.choice("each of kinds", k, _KINDS) for k in checks.sequence("kinds", value)]
    if "image" not in kinds or kinds.count("boxes") > 1:
        raise checks.wrong_value("kinds", 'one or more "image" and at most one "boxes"', value)
    if "labels" in kinds and "boxes" not in kinds:
        raise ValueError(
            '"labels" are those of boxes, and kinds has no "boxes"; '
            "leave a label of the whole image out of the map's input_columns"
        )
    return kinds


def _checked_fills(value: Any, masks: int) -> list[float]:
    fills = value if isinstance(value, list | tuple) else [value] * masks
    fills = arguments.items("mask_fill", fills, f"a number, or a list of {masks}", masks)
    numbers = (checks.number("mask_fill", fill) for fill in fills)
    return [int(number) if number.is_integer() else number for number in numbers]


def _checked_pairs(value: Any) -> list[list[int]]:
    pairs = [
        [checks.integer("flip_pairs", i, 0) for i in arguments.items("flip_pairs", p, "pairs", 2)]
        for p in checks.sequence("flip_pairs", value)
    ]
    if len({index for pair in pairs for index in pair}) < 2 * len(pairs):
        raise checks.wrong_value("flip_pairs", "pairs that name no keypoint twice", value)
    return pairs
