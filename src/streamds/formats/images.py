"""Decoding image files to RGB or as they are, by their content and never by their name."""

import io
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError, describe
from streamds.core.lazy import PIL, cv2
from streamds.formats import turbojpeg
from streamds.formats.file_bytes import file_bytes
from streamds.formats.jpeg import (
    REDUCTIONS,
    JpegHeader,
    Window,
    decode_with_opencv,
    has_end_marker,
    read_header,
)

if TYPE_CHECKING:
    from PIL.Image import Image

# Not all that Pillow knows: opening EPS, for one, runs a program on the file.
_COMMON_FORMATS = ("JPEG", "PNG", "BMP", "GIF")
_FORMATS = (*_COMMON_FORMATS, "WEBP", "TIFF", "PPM", "JPEG2000", "AVIF")
_EXIF_ORIENTATION = 0x0112
_SIDEWAYS = (5, 6, 7, 8)
_DEEP_COLOR = re.compile(r"(RGBA?|LA);16[BLN]")  # Pillow's names for the layouts that it narrows.


class EncodedImage:
    """An image file's bytes. Its size is known, and checked, before any pixel is decoded."""

    def __init__(self, encoded: Any, apply_exif: bool = False) -> None:
        self._data = file_bytes(encoded, "image")
        self._apply_exif = apply_exif
        self._jpeg = jpeg = read_header(self._data)
        if jpeg is None:
            self._pixels = np.array(_decode_with_pillow(self._data, apply_exif))
            self.height, self.width = self._pixels.shape[:2]
            return
        _check_size(jpeg.height, jpeg.width)
        orientation = _orientation(self._data) if apply_exif else 1
        self._needs_pillow = orientation != 1 or not has_end_marker(self._data)
        self.height, self.width = jpeg.height, jpeg.width
        if orientation in _SIDEWAYS:
            self.height, self.width = jpeg.width, jpeg.height

    @property
    def scalable_side(self) -> int:
        """Its shorter side if it can be decoded at a smaller scale, and otherwise 0."""
        return 0 if self._jpeg is None else min(self.height, self.width)

    def reduction_within(self, limit: int) -> int:
        """The most that `pixels` can divide the sides by, up to `limit`."""
        if self._jpeg is None:
            return 1
        return next(each for each in REDUCTIONS if each <= max(limit, 1))

    def pixels(
        self, window: Window | None = None, reduction: int = 1, *, all_rows: bool = False
    ) -> Array:
        """(H, W, 3) uint8, with each side divided by `reduction` and rounded up.

        If only a `window` of that is needed, the rest may hold anything, and the rows below it
        may be missing unless `all_rows` is set.
        """
        if self._jpeg is None:
            return self._pixels
        if not self._needs_pillow:
            pixels = _decode_quickly(self._data, self._jpeg, window, reduction, all_rows)
            if pixels is not None:
                return pixels
        # Pillow either reads it or says what is wrong.
        return np.array(_decode_with_pillow(self._data, self._apply_exif, reduction))


def _decode_quickly(
    data: Array, jpeg: JpegHeader, window: Window | None, reduction: int, all_rows: bool
) -> Array | None:
    """Each way leaves a file that it has doubts about to the next, so all accept the same ones."""
    if window is None:
        return decode_with_opencv(data, reduction)
    # Every scan of a progressive file must be read to its end, so a region saves little.
    decoder = turbojpeg.region_decoder() if jpeg.has_one_scan else None
    pixels = decoder.decode(data, jpeg, window, reduction) if decoder else None
    if pixels is None and not all_rows:
        upper = jpeg.upper_part(data, window[0].stop, reduction)
        pixels = None if upper is data else decode_with_opencv(upper, reduction)
    return decode_with_opencv(data, reduction) if pixels is None else pixels


def decode_to_pil(encoded: Any, apply_exif: bool = False) -> "Image":
    return _decode_with_pillow(file_bytes(encoded, "image"), apply_exif)


def decode_unchanged(encoded: Any, apply_exif: bool = False) -> "Image":
    """A PIL image in the file's own mode."""
    return _loaded(_open(file_bytes(encoded, "image")), apply_exif)


def unchanged_pixels(encoded: Any, apply_exif: bool = False) -> Array:
    """(H, W) or (H, W, C), in the file's own type. A palette image gives its indices."""
    data = file_bytes(encoded, "image")
    image = _open(data)
    has_deep_color = _DEEP_COLOR.search(str(getattr(image, "tile", "")))
    pixels = np.asarray(_loaded(image, apply_exif))
    if not has_deep_color:
        return pixels.astype(np.uint8 if image.mode == "1" else pixels.dtype.newbyteorder("="))
    deep = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    if deep is None or (apply_exif and _orientation(data) != 1):
        raise InputError("this 16-bit colour image cannot be decoded unchanged; use your own map")
    return deep.take([2, 1, 0, 3][: pixels.shape[2]], axis=2)


def _check_size(height: int, width: int) -> None:
    limit = PIL.Image.MAX_IMAGE_PIXELS
    if limit is not None and height * width > limit:
        raise InputError(
            f"the image claims {width} x {height} pixels, over the limit of {limit}; "
            "raise PIL.Image.MAX_IMAGE_PIXELS if it is genuine"
        )


def _open(data: Array) -> "Image":
    from PIL import UnidentifiedImageError

    formats = _COMMON_FORMATS if _is_common(data) else _installed_formats()
    try:
        return PIL.Image.open(io.BytesIO(data.data), formats=formats)
    except UnidentifiedImageError:
        raise InputError(
            f"not a readable image: it starts with {data[:12].tobytes()!r}, "
            f"and the formats are {', '.join(_installed_formats())}"
        ) from None
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning) as error:
        raise InputError(
            f"too many pixels; raise PIL.Image.MAX_IMAGE_PIXELS if the image is genuine. {error}"
        ) from None
    except Exception as error:
        raise _damaged(error) from error


def _is_common(data: Array) -> bool:
    """Whether Pillow can open it without loading every plugin that it has."""
    return data[:4].tobytes().startswith((b"\xff\xd8", b"\x89PNG", b"BM", b"GIF8"))


def _installed_formats() -> tuple[str, ...]:
    PIL.Image.init()
    return tuple(name for name in _FORMATS if name in PIL.Image.OPEN)


def _orientation(data: Array) -> int:
    image = _open(data)
    try:
        return image.getexif().get(_EXIF_ORIENTATION, 1)
    except Exception as error:
        raise _damaged(error) from error


def _decode_with_pillow(data: Array, apply_exif: bool, reduction: int = 1) -> "Image":
    return _to_rgb(_loaded(_open(data), apply_exif, reduction))


def _loaded(image: "Image", apply_exif: bool, reduction: int = 1) -> "Image":
    _check_size(image.height, image.width)
    try:
        if reduction > 1:
            image.draft(None, (image.width // reduction, image.height // reduction))
        image.load()
        if apply_exif:
            PIL.ImageOps.exif_transpose(image, in_place=True)
    except Exception as error:
        raise _damaged(error) from error
    return image


def _to_rgb(image: "Image") -> "Image":
    if image.mode == "F":
        raise InputError("a floating-point image has no one 8-bit form; load it with your own map")
    if image.mode.startswith("I"):
        # Pillow would clip these to white.
        grey = np.asarray(image)
        if grey.min() < 0 or grey.max() > 0xFFFF:
            raise InputError("a 32-bit image has no one 8-bit form; load it with your own map")
        image = PIL.Image.fromarray((grey >> 8).astype(np.uint8))
    image.info.pop("transparency", None)  # Alpha is dropped either way, and Pillow would warn.
    return image.convert("RGB")


def _damaged(error: Exception) -> InputError:
    return InputError(f"the image is damaged or cut short ({describe(error)})")
