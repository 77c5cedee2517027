"""Libraries that are imported on first use, so that ``import streamds`` stays quick."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["PIL", "cv2"]


class _LazyModule:
    def __init__(self, name: str, *, has_submodules: bool = False) -> None:
        self._name = name
        self._has_submodules = has_submodules

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        if self._has_submodules:
            value: Any = importlib.import_module(f"{self._name}.{attribute}")
        else:
            value = getattr(importlib.import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


if TYPE_CHECKING:
    import cv2
    import PIL.Image
    import PIL.ImageDraw
    import PIL.ImageOps
else:
    cv2 = _LazyModule("cv2")
    PIL = _LazyModule("PIL", has_submodules=True)
