"""Masks, boxes and keypoints, and how each follows its image through a matrix."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.lazy import cv2
from streamds.transforms.base import numeric_array
from streamds.vision import matrices
from streamds.vision.enums import Border
from streamds.vision.image import OPENCV_TYPES

_THINNEST_BOX = 0.01  # In pixels. Less is rounding error, and may be nothing at all in float32.


class Movement(NamedTuple):
    """What one transform did to an image. Sizes are (height, width)."""

    matrix: Array
    before: tuple[int, int]
    after: tuple[int, int]
    border: Border


def checked_boxes(value: Any) -> Array:
    boxes = _coordinates(value, empty=(0, 4))
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise InputError(f"boxes must be (N, 4), each (x1, y1, x2, y2), got shape {boxes.shape}")
    is_sound = np.isfinite(boxes).all(1) & (boxes[:, :2] <= boxes[:, 2:]).all(1)
    if not is_sound.all():
        raise InputError(
            "a box must be (x1, y1, x2, y2) with x1 <= x2 and y1 <= y2, got "
            f"{boxes[~is_sound][0].tolist()}; convert (x, y, width, height) first"
        )
    return boxes


def checked_keypoints(value: Any) -> Array:
    points = _coordinates(value, empty=(0, 2))
    if points.ndim < 2 or points.shape[-1] not in (2, 3):
        raise InputError(
            "keypoints must be (K, 2) or (N, K, 2), or have 3 for (x, y, visibility), "
            f"got shape {points.shape}"
        )
    return points


def _coordinates(value: Any, empty: tuple[int, int]) -> Array:
    array = numeric_array(value)
    # One type for all, or a row of ints or an empty list would not batch with the others.
    return (array.reshape(empty) if array.shape == (0,) else array).astype(np.float32)


def move_boxes(boxes: Array, movement: Movement) -> tuple[Array, Array]:
    """The upright boxes around the moved ones, clipped, and the share of each that is left."""
    corners = _move_points(boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]], movement)
    whole = np.stack([corners.min(1), corners.max(1)], 1)
    clipped = whole.clip(0, movement.after[::-1])
    sides, whole_sides = clipped[:, 1] - clipped[:, 0], whole[:, 1] - whole[:, 0]
    is_left = (sides >= _THINNEST_BOX).all(1)
    shares = np.divide(sides.prod(1), whole_sides.prod(1), np.zeros(len(boxes)), where=is_left)
    return clipped.reshape(-1, 4).astype(np.float32), shares


def move_keypoints(points: Array, movement: Movement, flip_pairs: Sequence[Sequence[int]]) -> Array:
    moved = points.copy()
    moved[..., :2] = places = _move_points(points[..., :2], movement)
    is_inside = ((places >= 0) & (places <= movement.after[::-1])).all(-1)
    moved[~is_inside, 2:] = 0
    if not (flip_pairs and points.size):
        return moved
    if (last := max(map(max, flip_pairs))) >= points.shape[-2]:
        raise InputError(f"flip_pairs names keypoint {last}, but the shape is {points.shape}")
    if np.linalg.det(_facing_forward(movement)) < 0:
        left, right = np.transpose(flip_pairs)
        moved[..., [*left, *right], :] = moved[..., [*right, *left], :]
    return moved


def _move_points(points: Array, movement: Movement) -> Array:
    """(..., 2) to the same. A point beyond the horizon of a perspective becomes NaN."""
    matrix = _facing_forward(movement)
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    return moved[..., :2] / np.where(moved[..., 2:] > 0, moved[..., 2:], np.nan)


def _facing_forward(movement: Movement) -> Array:
    """A perspective's matrix may have either sign. This one has a positive divisor in view."""
    matrix, (height, width) = movement.matrix, movement.after
    if not matrix[2, :2].any():
        return matrix / matrix[2, 2]
    return matrix * np.sign(np.linalg.solve(matrix, [width / 2, height / 2, 1])[2])


def has_channels(mask: Array, size: tuple[int, int]) -> bool:
    """Whether a mask for an image of this size is (..., H, W, C), and not (..., H, W)."""
    if size not in (mask.shape[-2:], mask.shape[-3:-1]) or mask.ndim < 2:
        hint = '; decode it first, with Decode(mode="unchanged")' if mask.ndim < 2 else ""
        raise InputError(f"a mask of shape {mask.shape} does not fit an image of {size}{hint}")
    return mask.shape[-2:] != size


def move_mask(mask: Array, movement: Movement, fill: float) -> Array:
    """Each pixel takes the value of the nearest one, so no new value appears but `fill`."""
    if has_channels(mask, movement.before):
        planes = _move_planes(np.moveaxis(mask, -1, 0), movement, fill)
        return np.ascontiguousarray(np.moveaxis(planes, 0, -1))
    return _move_planes(mask, movement, fill)


def _move_planes(planes: Array, movement: Movement, fill: float) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        if planes.dtype.kind != "f" and np.array(fill).astype(planes.dtype) != fill:
            raise InputError(f"mask_fill={fill} does not fit in a mask of {planes.dtype}")
    matrix = _facing_forward(movement)
    if matrix[[0, 1, 2, 2], [1, 0, 0, 1]].any():
        moved = np.empty((*planes.shape[:-2], *movement.after), planes.dtype)
        for index in np.ndindex(planes.shape[:-2]):
            moved[index] = _warp(planes[index], matrix, movement.after, fill)
        return moved
    # Rows stay rows and columns stay columns, so picking them is enough.
    rows, columns = (
        _sources(matrix[axis, axis], matrix[axis, 2], before, after, movement.border)
        for axis, before, after in zip((1, 0), movement.before, movement.after, strict=True)
    )
    moved = planes.take(rows, -2).take(columns, -1)
    moved[..., rows < 0, :] = moved[..., columns < 0] = fill
    return moved


def _sources(scale: float, offset: float, before: int, after: int, border: Border) -> Array:
    """Along one side, the index that each new pixel is taken from, or -1 for the fill."""
    sources = np.floor((np.arange(after) + 0.5 - offset) / scale).astype(np.intp)
    if border is Border.CONSTANT:
        return np.where((sources >= 0) & (sources < before), sources, -1)
    margins = max(-sources.min(), 0), max(sources.max() + 1 - before, 0)
    return np.pad(np.arange(before), margins, border.value)[sources + margins[0]]


def _warp(plane: Array, matrix: Array, size: tuple[int, int], fill: float) -> Array:
    if plane.dtype not in OPENCV_TYPES:
        plane = plane.astype(np.uint8 if plane.dtype == bool else float)
    matrix = matrices.to_opencv(matrix)
    options: dict[str, Any] = {"flags": cv2.INTER_NEAREST, "borderValue": fill}
    if matrix[2, :2].any():
        return cv2.warpPerspective(plane, matrix, size[::-1], **options)
    return cv2.warpAffine(plane, matrix[:2], size[::-1], **options)
