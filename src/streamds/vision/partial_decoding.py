"""Decoding only as much of an image as a resize will look at."""

import math
from typing import Any

from streamds.core.cells import Array
from streamds.formats.images import EncodedImage
from streamds.formats.jpeg import reduced
from streamds.vision.enums import Inter
from streamds.vision.geometry import Box, crop_and_resize, resize

# How far the widest filter, the cubic one, reaches: in pixels of the coarser of the two images.
_FILTER_RADIUS = 2


class Decoder:
    """What the transforms that decode share."""

    apply_exif: bool
    scaled_decode: bool
    _latest_side = 0

    def _open(self, value: Any) -> EncodedImage:
        image = EncodedImage(value, self.apply_exif)
        self._latest_side = image.scalable_side
        return image


def latest_side(decoder: Decoder) -> int:
    """The `scalable_side` of the latest image that it opened, for the profiler to sample."""
    return decoder._latest_side


def decode_resized_crop(
    image: EncodedImage, box: Box, size: tuple[int, int], interpolation: Inter, scaled: bool
) -> Array:
    reduction = _reduction(image, box.height, box.width, size) if scaled else 1
    if reduction > 1:
        edges = box.top, box.left, box.top + box.height, box.left + box.width
        top, left, bottom, right = ((edge + reduction // 2) // reduction for edge in edges)
        box = Box(top, left, bottom - top, right - left)
    return crop_and_resize(image.pixels(box.window, reduction), box, size, interpolation)


def decode_resized(
    image: EncodedImage,
    size: tuple[int, int],
    interpolation: Inter,
    scaled: bool,
    kept: Box | None = None,
) -> Array:
    """If only a box of the result will be `kept`, the rest may hold anything."""
    reduction = _reduction(image, image.height, image.width, size) if scaled else 1
    if kept is None:
        return resize(image.pixels(None, reduction), size, interpolation)
    height, width = reduced(image.height, reduction), reduced(image.width, reduction)
    rows, columns = kept.window
    window = _sources(rows, height, size[0]), _sources(columns, width, size[1])
    # Resizing only the window would put the samples elsewhere, so the image keeps its full size.
    return resize(image.pixels(window, reduction, all_rows=True), size, interpolation)


def _reduction(image: EncodedImage, height: int, width: int, size: tuple[int, int]) -> int:
    return image.reduction_within(min(height // size[0], width // size[1]))


def _sources(kept: slice, before: int, after: int) -> slice:
    """Along a side that is resized from `before` to `after`, what the `kept` part is made from."""
    step = before / after
    reach = _FILTER_RADIUS * max(step, 1) + 1
    start, stop = math.floor(kept.start * step - reach), math.ceil(kept.stop * step + reach)
    return slice(max(start, 0), min(stop, before))
