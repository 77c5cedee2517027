"""Rotations and affine maps, on arrays and PIL images alike.

The two kinds place the centre and the shear differently, each as ported code expects of it.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamds.core.cells import Array
from streamds.core.lazy import PIL, cv2
from streamds.vision import arguments, matrices
from streamds.vision.arguments import Color
from streamds.vision.enums import Inter
from streamds.vision.image import (
    OPENCV_TYPES,
    Image,
    is_pil,
    opencv_interpolation,
    pil_color,
    pil_interpolation,
    single_image,
    size_of,
    with_opencv,
)

Point: TypeAlias = tuple[float, float]  # (x, y)


class Motion(NamedTuple):
    """An affine map about the image's centre. Angles are in degrees, and turn clockwise."""

    angle: float = 0.0
    shift: Point = (0.0, 0.0)
    scale: float = 1.0
    shear: Point = (0.0, 0.0)


def checked_interpolation(name: str, value: Any) -> Inter:
    return arguments.interpolation(name, value, but_not=[Inter.ANTIALIAS, Inter.PILCUBIC])


def rotate(
    image: Image,
    angle: float,
    interpolation: Inter,
    fill: Color,
    center: Point | None = None,
    expand: bool = False,
) -> Image:
    """Turn counter-clockwise by `angle` degrees."""
    is_exact = center is None and angle % 90 == 0
    if interpolation is Inter.PILCUBIC or (interpolation is Inter.ANTIALIAS and not is_exact):
        raise arguments.UnfitInterpolation(
            f"Inter.{interpolation.name} cannot turn an image by {angle:g} degrees; "
            "use Inter.BICUBIC"
        )
    if is_pil(image):
        resample = pil_interpolation(interpolation)
        return image.rotate(angle, resample, expand, center, fillcolor=pil_color(image, fill))
    matrix, size = _opencv_rotation(single_image(image), angle, center, expand)
    return _warp(image, matrix, size, interpolation, fill)


def rotation_matrix(
    image: Image, result: Image, angle: float, center: Point | None, expand: bool
) -> Array:
    """Where `rotate` took the points of `image`."""
    if not is_pil(image):
        matrix, _ = _opencv_rotation(image, angle, center, expand)
        return matrices.from_opencv(matrices.square(matrix))
    size = np.array(image.size)
    matrix = _about(_rotation(-angle), size / 2 if center is None else np.array(center))
    matrix[:, 2] += (result.size - size) / 2
    return matrices.square(matrix)


def _opencv_rotation(
    image: Array, angle: float, center: Point | None, expand: bool
) -> tuple[Array, tuple[int, int]]:
    """The 2 x 3 matrix, and the result's (width, height)."""
    size = np.array(size_of(image)[::-1], float)
    matrix = _about(_rotation(-angle), (size - 1) / 2 if center is None else np.array(center))
    if expand:
        bounds = np.abs(matrix[:, :2]) @ size
        matrix[:, 2] += (bounds - size) / 2
        size = bounds
    return matrix, (round(size[0]), round(size[1]))


def move(image: Image, motion: Motion, interpolation: Inter, fill: Color) -> Image:
    if is_pil(image):
        return image.transform(
            image.size,
            PIL.Image.Transform.AFFINE,
            _pil_coefficients(motion, image.size),
            pil_interpolation(interpolation),
            fillcolor=pil_color(image, fill) if any(fill) else None,  # None is transparent.
        )
    height, width = single_image(image).shape[:2]
    return _warp(image, _opencv_motion(motion, height, width), (width, height), interpolation, fill)


def motion_matrix(image: Image, motion: Motion) -> Array:
    """Where `move` takes the points of `image`."""
    if is_pil(image):
        inverse = np.reshape(_pil_coefficients(motion, image.size), (2, 3))
        return np.linalg.inv(matrices.square(inverse))
    return matrices.from_opencv(matrices.square(_opencv_motion(motion, *size_of(image))))


def _opencv_motion(motion: Motion, height: int, width: int) -> Array:
    slant_x, slant_y = np.tan(np.radians(motion.shear))
    shear = np.array([[1, 0], [-slant_y, 1]]) @ np.array([[1, -slant_x], [0, 1]])
    linear = motion.scale * _rotation(motion.angle) @ shear
    matrix = _about(linear, np.array([width - 1, height - 1]) / 2)
    matrix[:, 2] += motion.shift
    return matrix


def _pil_coefficients(motion: Motion, size: tuple[int, int]) -> list[float]:
    """Pillow takes the map from output to input. Here a shear turns one axis further."""
    x_axis = _rotation(motion.angle + motion.shear[1])[:, 0]
    y_axis = _rotation(motion.angle + motion.shear[0])[:, 1]
    inverse = np.linalg.pinv(motion.scale * np.column_stack([x_axis, y_axis]))
    matrix = _about(inverse, (np.array(size) + 1) / 2)
    matrix[:, 2] -= inverse @ motion.shift
    return matrix.ravel().tolist()


def _rotation(angle: float) -> Array:
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return np.array([[cos, -sin], [sin, cos]])


def _about(linear: Array, center: Array) -> Array:
    """The 2 x 3 matrix that applies `linear` and leaves `center` where it is."""
    return np.column_stack([linear, center - linear @ center])


def _warp(
    image: Array, matrix: Array, size: tuple[int, int], interpolation: Inter, fill: Color
) -> Array:
    if interpolation is Inter.NEAREST and image.dtype not in OPENCV_TYPES:  # A mask of labels.
        return _warp(image.astype(float), matrix, size, interpolation, fill).astype(image.dtype)
    flag = opencv_interpolation(Inter.BILINEAR if interpolation is Inter.AREA else interpolation)
    # OpenCV takes four channels at a time, and would repeat a colour in each four.
    border = (fill[0],) * 4 if image.ndim == 3 and image.shape[2] > 4 else fill
    return with_opencv(
        lambda part: cv2.warpAffine(part, matrix, size, flags=flag, borderValue=border), image
    )
