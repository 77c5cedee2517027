"""Decode."""

from typing import Any

from streamds.core import checks
from streamds.formats.images import EncodedImage, decode_to_pil
from streamds.transforms.base import Transform
from streamds.vision.base import ImageTransform
from streamds.vision.image import Image, encoded_image
from streamds.vision.resized_crops import RandomCropDecodeResize, RandomResizedCrop


class Decode(ImageTransform):
    """Decode an image file's bytes to (H, W, 3) uint8 RGB, whatever its format and colour mode.

    Alpha is dropped, and 16-bit samples keep their high byte. A file that is cut short, or that
    has more pixels than ``PIL.Image.MAX_IMAGE_PIXELS``, is an error.

    Args:
        to_pil: Give a PIL image.
        apply_exif: Turn the image upright by its EXIF orientation. By default it is as stored.

    Example:
        >>> vision.Decode()(jpeg_bytes).shape
        (48, 64, 3)
    """

    def __init__(self, to_pil: bool = False, *, apply_exif: bool = False) -> None:
        self.to_pil = checks.flag("to_pil", to_pil)
        self.apply_exif = checks.flag("apply_exif", apply_exif)

    def apply(self, value: Any) -> Image:
        value = encoded_image(value)
        if self.to_pil:
            return decode_to_pil(value, self.apply_exif)
        return EncodedImage(value, self.apply_exif).pixels()

    def fused_with(self, following: Transform) -> Transform | None:
        if self.to_pil or not isinstance(following, RandomResizedCrop):
            return None
        return _DecodeAndCrop(self, following)


class _DecodeAndCrop(RandomCropDecodeResize):
    __name__ = "Decode + RandomResizedCrop"

    def __init__(self, decode: Decode, crop: RandomResizedCrop) -> None:
        self._crop = crop
        self.apply_exif = decode.apply_exif
