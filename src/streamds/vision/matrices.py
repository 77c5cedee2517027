"""The 3 x 3 matrices that say where a transform takes each point (x, y, 1) of an image.

Points are measured from the image's top left corner, so the middle of its first pixel is
(0.5, 0.5). Pillow does the same. OpenCV puts (0, 0) at the middle of that pixel.
"""

import numpy as np

from streamds.core.cells import Array


def shift(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def stretch(before: tuple[int, int], after: tuple[int, int]) -> Array:
    """From one (height, width) to another."""
    return np.diag([after[1] / before[1], after[0] / before[0], 1])


def mirror_horizontally(size: tuple[int, int]) -> Array:
    return shift(size[1], 0) @ np.diag([-1, 1, 1])


def mirror_vertically(size: tuple[int, int]) -> Array:
    return shift(0, size[0]) @ np.diag([1, -1, 1])


def square(affine: Array) -> Array:
    """A 2 x 3 matrix with its last row."""
    return np.vstack([affine, [0, 0, 1]])


def from_opencv(matrix: Array) -> Array:
    return shift(0.5, 0.5) @ matrix @ shift(-0.5, -0.5)


def to_opencv(matrix: Array) -> Array:
    return shift(-0.5, -0.5) @ matrix @ shift(0.5, 0.5)
