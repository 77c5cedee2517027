"""Decode, and what it becomes when it is fused with the transforms after it."""

from abc import abstractmethod
from typing import Any, Literal

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.formats.images import EncodedImage, decode_to_pil, decode_unchanged, unchanged_pixels
from streamds.transforms.base import Transform
from streamds.vision.base import ImageTransform
from streamds.vision.crops import CenterCrop
from streamds.vision.image import Image
from streamds.vision.partial_decoding import Decoder, decode_resized, decode_resized_crop
from streamds.vision.resize import RandomResize, Resize, resized_size
from streamds.vision.resized_crops import RandomCropDecodeResize, RandomResizedCrop, ResizedCrop


class Decode(ImageTransform, Decoder):
    """Decode an image file's bytes to (H, W, 3) uint8 RGB, whatever its format and colour mode.

    The bytes may be in a dict under ``"bytes"``, as in Hugging Face's Parquet files.
    Alpha is dropped, and 16-bit samples keep their high byte. A file that is cut short, or that
    has more pixels than ``PIL.Image.MAX_IMAGE_PIXELS``, is an error.

    Args:
        to_pil: Give a PIL image.
        mode: ``"unchanged"`` keeps the file's own channels and type, as a mask or a depth map
            needs: a palette image gives its (H, W) indices, and 16-bit samples stay uint16.
        apply_exif: Turn the image upright by its EXIF orientation. By default it is as stored.
        scaled_decode: Let a JPEG be decoded at 1/2, 1/4 or 1/8 of its size, where that is no
            smaller than what the next transform makes of it. This is faster, and changes the
            pixels a little. The next transform in the same list must be `RandomResizedCrop`,
            `ResizedCrop`, `Resize` or `RandomResize`, and `to_pil` must be False.

    Example:
        >>> vision.Decode()(jpeg_bytes).shape
        (48, 64, 3)
        >>> steps = [vision.Decode(scaled_decode=True), vision.Resize(12)]
        >>> transforms.Compose(steps)(jpeg_bytes).shape
        (12, 16, 3)
    """

    sees_whole_clips = True  # To refuse them: they are decoded already.

    def __init__(
        self,
        to_pil: bool = False,
        *,
        mode: Literal["rgb", "unchanged"] = "rgb",
        apply_exif: bool = False,
        scaled_decode: bool = False,
    ) -> None:
        self.to_pil = checks.flag("to_pil", to_pil)
        self.mode = checks.choice("mode", mode, ("rgb", "unchanged"))
        self.apply_exif = checks.flag("apply_exif", apply_exif)
        self.scaled_decode = checks.flag("scaled_decode", scaled_decode)
        if self.to_pil and self.scaled_decode:
            raise InputError("scaled_decode=True needs to_pil=False; put ToPIL() after the resize")
        if self.mode != "rgb" and self.scaled_decode:
            raise InputError('scaled_decode=True changes the pixels, so it needs mode="rgb"')

    def apply(self, value: Any) -> Image:
        self.check_unfused()
        if self.mode == "unchanged":
            decode = decode_unchanged if self.to_pil else unchanged_pixels
            return decode(value, self.apply_exif)
        if self.to_pil:
            return decode_to_pil(value, self.apply_exif)
        return self._open(value).pixels()

    def fused_with(self, following: Transform) -> Transform | None:
        if self.to_pil or self.mode != "rgb":
            return None
        if isinstance(following, RandomResizedCrop):
            return _DecodeAndRandomCrop(self, following)
        if isinstance(following, ResizedCrop):
            return _DecodeAndCrop(self, following)
        if isinstance(following, Resize | RandomResize) and self.scaled_decode:
            return _DecodeAndResize(self, following)
        return None

    def fused_with_both(self, second: Transform, third: Transform) -> Transform | None:
        if self.to_pil or self.mode != "rgb" or not isinstance(second, Resize):
            return None
        return _DecodeAndResize(self, second).fused_with(third)

    def check_unfused(self) -> None:
        if self.scaled_decode:
            raise InputError(
                "Decode(scaled_decode=True) takes its scale from the next transform, so put "
                "RandomResizedCrop, ResizedCrop, Resize or RandomResize directly after it, in the "
                "same map or Compose"
            )


class _DecodeAndRandomCrop(RandomCropDecodeResize):
    __name__ = "Decode + RandomResizedCrop"

    def __init__(self, decode: Decode, crop: RandomResizedCrop) -> None:
        self._crop, self.size, self.interpolation = crop, crop.size, crop.interpolation
        self._decode, self.scaled_decode = decode, decode.scaled_decode

    def _open(self, value: Any) -> EncodedImage:
        return self._decode._open(value)


class _FusedDecode(ImageTransform):
    moves_pixels = True
    sees_whole_clips = True

    def __init__(self, decode: Decode, *following: Transform) -> None:
        self._decode = decode
        self.is_random = any(step.is_random for step in following)
        self.__name__ = " + ".join(type(step).__name__ for step in (decode, *following))

    @abstractmethod
    def _transform(self, image: EncodedImage, scaled: bool) -> Array: ...

    def apply(self, value: Any) -> Array:
        return self._transform(self._decode._open(value), self._decode.scaled_decode)


class _DecodeAndCrop(_FusedDecode):
    def __init__(self, decode: Decode, crop: ResizedCrop) -> None:
        super().__init__(decode, crop)
        self._crop = crop

    def _transform(self, image: EncodedImage, scaled: bool) -> Array:
        box = self._crop.choose(image.height, image.width)
        return decode_resized_crop(image, box, self._crop.size, self._crop.interpolation, scaled)


class _DecodeAndResize(_FusedDecode):
    def __init__(self, decode: Decode, resize: Resize | RandomResize) -> None:
        super().__init__(decode, resize)
        self._resize = resize

    def _transform(self, image: EncodedImage, scaled: bool) -> Array:
        resize = self._resize
        interpolation = resize.interpolation if isinstance(resize, Resize) else resize.choose()
        size = resized_size((image.height, image.width), resize.size)
        return decode_resized(image, size, interpolation, scaled)

    def fused_with(self, following: Transform) -> Transform | None:
        if isinstance(self._resize, Resize) and isinstance(following, CenterCrop):
            return _DecodeResizeAndCrop(self._decode, self._resize, following)
        return None


class _DecodeResizeAndCrop(_FusedDecode):
    def __init__(self, decode: Decode, resize: Resize, crop: CenterCrop) -> None:
        super().__init__(decode, resize, crop)
        self._resize, self._crop = resize, crop

    def _transform(self, image: EncodedImage, scaled: bool) -> Array:
        size = resized_size((image.height, image.width), self._resize.size)
        kept = self._crop.box_in(*size)
        return self._crop(decode_resized(image, size, self._resize.interpolation, scaled, kept))
