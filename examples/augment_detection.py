"""Augment images together with their masks and boxes, and save a picture of the result.

python examples/augment_detection.py [picture.png]
"""

import sys

import numpy as np
from PIL import Image, ImageDraw

import streamds as ds
from streamds import vision

SIZE = 144
COLUMNS = ["image", "mask", "boxes", "labels"]
DISC, SQUARE, TRIANGLE, IGNORED = 1, 2, 3, 255
COLORS = {DISC: (213, 94, 0), SQUARE: (0, 114, 178), TRIANGLE: (0, 158, 115), IGNORED: (90, 90, 90)}


def make_scene():
    """Stands for your data: an image, each pixel's class, and each shape's box and class."""
    mask = Image.new("L", (SIZE, SIZE))
    draw = ImageDraw.Draw(mask)
    draw.ellipse((12, 14, 59, 61), DISC)
    draw.rectangle((92, 30, 127, 65), SQUARE)
    draw.polygon([(40, 129), (99, 129), (55, 80)], TRIANGLE)
    mask = np.array(mask)

    y, x = np.indices(mask.shape)
    image = np.where((x // 12 + y // 12) % 2, 205, 225).astype(np.uint8)[..., None].repeat(3, 2)
    image[mask > 0] = 225, 175, 70
    boxes = np.float32([[12, 14, 60, 62], [92, 30, 128, 66], [40, 80, 100, 130]])
    return image, mask, boxes, np.int32([DISC, SQUARE, TRIANGLE])


def training_batches(scenes):
    augment = vision.Joint(
        [
            vision.RandomResizedCrop(SIZE, scale=(0.3, 1.0)),
            vision.RandomHorizontalFlip(),
            vision.RandomRotation(25, vision.Inter.BILINEAR),
            vision.RandomColorAdjust(brightness=0.2, hue=0.3),
        ],
        kinds=["image", "mask", "boxes", "labels"],
        mask_fill=IGNORED,
        min_visibility=0.25,
    )
    data = ds.GeneratorDataset(scenes, COLUMNS).map(augment, COLUMNS)
    # Each image has its own number of boxes, so a label of -1 marks the padding.
    return data.padded_batch(len(scenes), pad_info={"boxes": (None, 0), "labels": (None, -1)})


def panel(image, mask, boxes, labels):
    """The image with its boxes, above its mask."""
    picture = Image.fromarray(image)
    for (x1, y1, x2, y2), label in zip(boxes[labels >= 0], labels[labels >= 0], strict=True):
        ImageDraw.Draw(picture).rectangle((x1, y1, x2, y2), outline=COLORS[label], width=2)
    classes = np.full_like(image, 235)
    for label, color in COLORS.items():
        classes[mask == label] = color
    margin = (3, 3), (3, 3), (0, 0)
    return np.vstack([np.pad(part, margin, constant_values=255) for part in (picture, classes)])


def main(path="augmented.png"):
    ds.config.set_seed(0)
    scene = make_scene()
    (batch,) = training_batches([scene] * 5).create_tuple_iterator(num_epochs=1, output_numpy=True)
    panels = [panel(*row) for row in (scene, *zip(*batch, strict=True))]
    Image.fromarray(np.hstack(panels)).save(path, optimize=True)
    print(f"saved {path}: the original, then 5 augmented copies")


if __name__ == "__main__":
    main(*sys.argv[1:])
