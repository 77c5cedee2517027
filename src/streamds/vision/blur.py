"""GaussianBlur."""

from collections.abc import Sequence
from typing import Any

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.lazy import cv2
from streamds.vision import arguments
from streamds.vision.base import ImageTransform
from streamds.vision.image import single_image, with_opencv


class GaussianBlur(ImageTransform):
    """Blur with a Gaussian kernel.

    Args:
        kernel_size: An odd int, or (width, height).
        sigma: A number, or (x, y). None or 0 means ``0.15 * kernel_size + 0.35``. Unlike
            torchvision's pair, which is a range to draw from, these two are fixed.

    Example:
        >>> vision.GaussianBlur(3)(np.uint8([[0, 0, 100, 0, 0]])).tolist()
        [[0, 24, 52, 24, 0]]
    """

    is_geometric = True
    moves_pixels = False

    def __init__(
        self, kernel_size: int | Sequence[int], sigma: float | Sequence[float] | None = None
    ) -> None:
        sides = (kernel_size,) * 2 if checks.is_integer(kernel_size) else kernel_size
        sides = arguments.items("kernel_size", sides, "an int or (width, height)", 2)
        self.kernel_size = arguments.height_and_width(sides, "kernel_size")
        if not all(side % 2 for side in self.kernel_size):
            raise checks.wrong_value("kernel_size", "odd", kernel_size)
        sigma = 0 if sigma is None else sigma
        sigmas = sigma if isinstance(sigma, list | tuple) else (sigma, sigma)
        sigmas = arguments.items("sigma", sigmas, "a number or (x, y)", 2)
        self.sigma = tuple(
            checks.number("sigma", each, 0) or 0.15 * side + 0.35
            for each, side in zip(sigmas, self.kernel_size, strict=True)
        )

    def apply(self, value: Any) -> Array:
        x, y = self.sigma
        return with_opencv(
            lambda part: cv2.GaussianBlur(part, self.kernel_size, sigmaX=x, sigmaY=y),
            single_image(value),
        )
