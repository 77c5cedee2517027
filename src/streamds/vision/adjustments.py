"""Changes of colour and tone by a given amount, on arrays and PIL images alike.

A factor of 1 changes nothing. Integer images saturate; float images are not clipped.
"""

from collections.abc import Sequence

import numpy as np

from streamds.core.cells import Array
from streamds.core.lazy import PIL, cv2
from streamds.vision.image import Image, is_pil, single_image, with_opencv

_RGB = (3,)
_GREY_OR_RGB = (1, 3)
_LEVELS = np.arange(256)
_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13


def brightness(image: Image, factor: float) -> Image:
    if is_pil(image):
        return _enhanced(image, "Brightness", factor)
    return _scaled(single_image(image, _RGB), factor, 0)


def contrast(image: Image, factor: float) -> Image:
    if is_pil(image):
        return _enhanced(image, "Contrast", factor)
    mean = cv2.mean(grey(image))[0]
    if image.dtype.kind != "f":
        mean = round(mean)
    return _scaled(image, factor, (1 - factor) * mean)


def saturation(image: Image, factor: float) -> Image:
    if is_pil(image):
        return _enhanced(image, "Color", factor)
    return cv2.addWeighted(image, factor, cv2.merge([grey(image)] * 3), 1 - factor, 0)


def hue(image: Image, turn: float) -> Image:
    """Go `turn` of the way round the colour circle."""
    table = np.column_stack([_LEVELS + int(turn * 255), _LEVELS, _LEVELS]).astype(np.uint8)
    if not is_pil(image):
        hsv = cv2.cvtColor(single_image(image, _RGB, uint8=True), cv2.COLOR_RGB2HSV_FULL)
        return cv2.cvtColor(cv2.LUT(hsv, table[np.newaxis]), cv2.COLOR_HSV2RGB_FULL)
    if len(image.getbands()) < 3:
        return image
    turned = image.convert("HSV").point(table.T.ravel().tolist()).convert(image.mode)
    if image.mode == "RGBA":
        turned.putalpha(image.getchannel("A"))
    return turned


def sharpness(image: Image, factor: float) -> Image:
    if is_pil(image):
        return _enhanced(image, "Sharpness", factor)

    def sharpen(part: Array) -> Array:
        smooth = cv2.filter2D(part, -1, _SMOOTHING).reshape(part.shape)
        smooth[[0, -1]], smooth[:, [0, -1]] = part[[0, -1]], part[:, [0, -1]]
        return cv2.addWeighted(part, factor, smooth, 1 - factor, 0)

    return with_opencv(sharpen, single_image(image))


def invert(image: Image) -> Image:
    if is_pil(image):
        return PIL.ImageOps.invert(image)
    return _scaled(single_image(image, _GREY_OR_RGB), -1, 255)


def solarize(image: Array, low: float, high: float = np.inf) -> Array:
    """Invert the samples from `low` to `high`."""
    if single_image(image, _GREY_OR_RGB).dtype != np.uint8:
        chosen = (low <= image) & (image <= high)
        return np.ascontiguousarray(np.where(chosen, invert(image), image))
    return _look_up(image, np.where((low <= _LEVELS) & (high >= _LEVELS), 255 - _LEVELS, _LEVELS))


def posterize(image: Array, bits: int) -> Array:
    """Keep the highest `bits` bits of each sample."""
    mask = np.uint8(256 - 2 ** (8 - bits))
    return np.bitwise_and(single_image(image, uint8=True), mask, order="C")


def equalize(image: Image) -> Image:
    if is_pil(image):
        return PIL.ImageOps.equalize(image)
    return cv2.merge([cv2.equalizeHist(plane) for plane in _planes(image)]).reshape(image.shape)


def auto_contrast(image: Image, cutoff: float = 0.0, ignore: Sequence[int] = ()) -> Image:
    if is_pil(image):
        return PIL.ImageOps.autocontrast(image, cutoff, list(ignore))
    planes = [_stretched(plane, cutoff, ignore) for plane in _planes(image)]
    return cv2.merge(planes).reshape(image.shape)


def _enhanced(image: Image, quality: str, factor: float) -> Image:
    from PIL import ImageEnhance

    return getattr(ImageEnhance, quality)(image).enhance(factor)


def _stretched(plane: Array, cutoff: float, ignore: Sequence[int]) -> Array:
    counts = cv2.calcHist([plane], [0], None, [256], [0, 256]).ravel().astype(np.int64)
    counts[list(ignore)] = 0
    up_to = np.cumsum(counts)
    cut = up_to[-1] * int(cutoff) // 100
    darkest, brightest = np.searchsorted(up_to, [cut + 1, up_to[-1] - cut]).tolist()
    if brightest <= darkest:
        return plane
    gain = np.float32(255 / (brightest - darkest))
    stretched = _LEVELS.astype(np.float32) * gain - np.float32(darkest) * gain
    return _look_up(plane, np.clip(stretched, 0, 255))


def _planes(image: Array) -> Sequence[Array]:
    return cv2.split(single_image(image, _GREY_OR_RGB, uint8=True))


def grey(image: Array) -> Array:
    if single_image(image, _RGB).dtype in (np.uint8, np.uint16, np.float32):
        return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    weights = np.array([[0.299, 0.587, 0.114]])
    return with_opencv(lambda rgb: cv2.transform(rgb, weights), image)[..., 0]


def _scaled(image: Array, gain: float, offset: float) -> Array:
    return with_opencv(lambda part: cv2.addWeighted(part, gain, part, 0, offset), image)


def _look_up(image: Array, table: Array) -> Array:
    return cv2.LUT(image, table.astype(np.uint8)).reshape(image.shape)
