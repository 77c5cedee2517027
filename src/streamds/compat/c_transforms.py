"""The array transform that had another form in MindSpore 1.x."""

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.vision import decode

__all__ = ["Decode"]


class Decode(decode.Decode):
    """Decode an image file's bytes to an RGB array. `rgb` must be True.

    Example:
        >>> vision.c_transforms.Decode(rgb=True)(jpeg_bytes).shape
        (48, 64, 3)
    """

    def __init__(self, rgb: bool = True) -> None:
        super().__init__()
        self.rgb = checks.flag("rgb", rgb)
        if not rgb:
            raise InputError("rgb must be True; for BGR, follow with lambda x: x[..., ::-1]")
