"""A small image set, drawn so that the demo needs no download."""

import os
import random
from typing import TYPE_CHECKING

from streamds.core.lazy import PIL

if TYPE_CHECKING:
    from PIL.Image import Image

_CORNERS = {"circle": 64, "hexagon": 6, "square": 4, "triangle": 3}
_SIZE = (500, 375)


def draw_image_folder(root: str, per_class: int = 48) -> None:
    """Fill `root` with a subfolder of JPEGs for each shape."""
    rng = random.Random(0)
    for shape, corners in _CORNERS.items():
        os.makedirs(os.path.join(root, shape), exist_ok=True)
        for number in range(per_class):
            _draw(corners, rng).save(os.path.join(root, shape, f"{number:04}.jpg"), quality=90)


def _draw(corners: int, rng: random.Random) -> "Image":
    wash = PIL.Image.frombytes("RGB", (3, 2), bytes(rng.randint(150, 255) for _ in range(18)))
    image = wash.resize(_SIZE, PIL.Image.Resampling.BILINEAR)
    canvas = PIL.ImageDraw.Draw(image)
    for _ in range(7):
        circle = (rng.randint(0, _SIZE[0]), rng.randint(0, _SIZE[1]), rng.randint(30, 90))
        colour = tuple(rng.randint(0, 200) for _ in range(3))
        canvas.regular_polygon(circle, corners, rng.randint(0, 359), colour, "white")
    return image
