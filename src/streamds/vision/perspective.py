"""Changes of perspective, which take four corners to four others."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.lazy import PIL, cv2
from streamds.core.randomness import draws
from streamds.vision import arguments, warps
from streamds.vision.base import ImageTransform
from streamds.vision.enums import Inter
from streamds.vision.image import (
    OPENCV_TYPES,
    Image,
    as_image,
    contiguous,
    is_pil,
    opencv_interpolation,
    pil_interpolation,
    single_image,
    size_of,
    with_opencv,
)

Corners: TypeAlias = tuple[tuple[int, int], ...]  # Four of (x, y).


class Perspective(ImageTransform):
    """Warp an image so that each of `start_points` lands on the same one of `end_points`.

    The size stays the same, and what the image no longer covers is 0.

    Args:
        start_points, end_points: Four of (x, y), in whole pixels, with no three on one line.

    Example:
        >>> square, wider = [(0, 0), (1, 0), (1, 1), (0, 1)], [(1, 0), (3, 0), (3, 1), (1, 1)]
        >>> vision.Perspective(square, wider)(np.uint8([[10, 30, 50, 70]])).tolist()
        [[5, 10, 20, 30]]
    """

    is_geometric = True

    def __init__(
        self,
        start_points: Sequence[Sequence[int]],
        end_points: Sequence[Sequence[int]],
        interpolation: Inter = Inter.BILINEAR,
    ) -> None:
        self.start_points = _corners("start_points", start_points)
        self.end_points = _corners("end_points", end_points)
        self.interpolation = warps.checked_interpolation("interpolation", interpolation)

    def apply(self, value: Any) -> Image:
        return warp(as_image(value), self.start_points, self.end_points, self.interpolation)

    def matrix(self, image: Image, result: Image) -> Array:
        return _point_matrix(image, self.start_points, self.end_points)


class RandomPerspective(ImageTransform):
    """With probability `prob`, move each corner of an image inward by a random amount.

    The size stays the same, and what the image no longer covers is 0.

    Args:
        distortion_scale: How far a corner may move, as a share of half the width and the height.

    Example:
        >>> vision.RandomPerspective(0.5, 1.0)(vision.Decode(to_pil=True)(jpeg_bytes)).size
        (64, 48)
    """

    is_random = True
    is_geometric = True

    def __init__(
        self, distortion_scale: float = 0.5, prob: float = 0.5, interpolation: Inter = Inter.BICUBIC
    ) -> None:
        self.distortion_scale = checks.number("distortion_scale", distortion_scale, 0, 1)
        self.prob = checks.number("prob", prob, 0, 1)
        self.interpolation = warps.checked_interpolation("interpolation", interpolation)

    def apply(self, value: Any) -> Image:
        image = as_image(value)
        corners = self.choose(*size_of(image))
        return contiguous(image) if corners is None else warp(image, *corners, self.interpolation)

    def matrix(self, image: Image, result: Image) -> Array:
        corners = self.choose(*size_of(image))
        return np.eye(3) if corners is None else _point_matrix(image, *corners)

    def choose(self, height: int, width: int) -> tuple[Corners, Corners] | None:
        """The image's corners and where they go, or None to leave it as it is."""
        random = draws()
        if not random.chance(self.prob):
            return None

        def inward(end: int, side: int) -> int:
            distance = random.below(int(side / 2 * self.distortion_scale) + 1)
            return end - distance if end else distance

        start = (0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)
        end = tuple((inward(x, width), inward(y, height)) for x, y in start)
        return None if _has_three_in_line(start) or _has_three_in_line(end) else (start, end)


def _point_matrix(image: Image, start: Corners, end: Corners) -> Array:
    """Where `warp` takes each point, measured from the image's corner as Pillow does."""
    offset = 0 if is_pil(image) else 0.5  # OpenCV measures from the middle of the first pixel.
    return homography(np.add(start, offset), np.add(end, offset))


def homography(start: Corners | Array, end: Corners | Array) -> Array:
    """The 3 x 3 matrix that takes each (x, y, 1) of `start` to a multiple of that of `end`."""
    return cv2.getPerspectiveTransform(np.array(start, np.float32), np.array(end, np.float32))


def warp(image: Image, start: Corners, end: Corners, interpolation: Inter) -> Image:
    if is_pil(image):  # Pillow takes the map from output to input.
        coefficients = homography(end, start).ravel()[:8].tolist()
        method = PIL.Image.Transform.PERSPECTIVE
        return image.transform(image.size, method, coefficients, pil_interpolation(interpolation))
    if interpolation is Inter.NEAREST and image.dtype not in OPENCV_TYPES:  # A mask of labels.
        return warp(image.astype(float), start, end, interpolation).astype(image.dtype)
    height, width = single_image(image).shape[:2]
    matrix = homography(start, end)
    flag = opencv_interpolation(Inter.BILINEAR if interpolation is Inter.AREA else interpolation)
    return with_opencv(
        lambda part: cv2.warpPerspective(part, matrix, (width, height), flags=flag), image
    )


def _corners(name: str, value: Any) -> Corners:
    allowed = "four of (x, y)"
    given = value.tolist() if isinstance(value, np.ndarray) else value
    points = (
        arguments.items(name, point, allowed, 2)
        for point in arguments.items(name, given, allowed, 4)
    )
    lowest = -checks.INT32_MAX - 1
    corners = tuple(
        (checks.integer(name, x, lowest), checks.integer(name, y, lowest)) for x, y in points
    )
    if _has_three_in_line(corners):
        raise InputError(f"{name} must have no three points on one line, got {corners}")
    return corners


def _has_three_in_line(corners: Corners) -> bool:
    return any(
        (bx - ax) * (cy - ay) == (by - ay) * (cx - ax)
        for (ax, ay), (bx, by), (cx, cy) in combinations(corners, 3)
    )
