"""Hand-written code for one photo, shared by the loop and the peers that have no image ops."""

import functools
import math
import random
import struct
from pathlib import Path

import numpy as np

SIDE = 224
MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)


def load_batch(files, scaled=False):
    images = np.empty((len(files), 3, SIDE, SIDE), np.float32)
    for slot, (path, _) in zip(images, files, strict=True):
        load(path, slot, scaled)
    return images, np.array([label for _, label in files])


def load_row(file, scaled=False):
    return load(file[0], None, scaled), file[1]


def load(path, out=None, scaled=False):
    """With OpenCV, into `out` if it is given."""
    return _finish((_scaled_crop if scaled else _crop)(Path(path).read_bytes()), out)


def decode(path):
    return _decode(Path(path).read_bytes())


def augment(image, out=None):
    return _finish(image[random_box(*image.shape[:2])], out)


def _finish(crop, out):
    cv2 = _opencv()
    image = cv2.resize(crop, (SIDE, SIDE))
    return _normalize(cv2.flip(image, 1) if random.random() < 0.5 else image, out)


def _crop(jpeg):
    image = _decode(jpeg)
    return image[random_box(*image.shape[:2])]


def _scaled_crop(jpeg):
    """Decoded at the smallest scale that leaves the crop no smaller than the result."""
    box = random_box(*_jpeg_size(jpeg))
    shorter = min(side.stop - side.start for side in box)
    ratio = next((each for each in (8, 4, 2) if shorter // each >= SIDE), 1)
    image = _decode(jpeg, getattr(_opencv(), f"IMREAD_REDUCED_GRAYSCALE_{ratio}", 0))
    return image[tuple(slice(side.start // ratio, side.stop // ratio) for side in box)]


def _decode(jpeg, scale_flag=0):
    cv2 = _opencv()
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | scale_flag
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), flags)


def _jpeg_size(jpeg):
    offset = 2
    while jpeg[offset + 1] not in (0xC0, 0xC1, 0xC2):
        offset += 2 + int.from_bytes(jpeg[offset + 2 : offset + 4])
    return struct.unpack_from(">HH", jpeg, offset + 5)


def _normalize(image, out=None):
    cv2 = _opencv()
    out = np.empty((3, SIDE, SIDE), np.float32) if out is None else out
    for result, plane, mean, std in zip(out, cv2.split(image), MEAN, STD, strict=True):
        cv2.addWeighted(plane, 1 / std, plane, 0, -mean / std, result, cv2.CV_32F)
    return out


@functools.cache
def _opencv():
    import cv2

    cv2.setNumThreads(1)
    return cv2


def random_box(height, width):
    for _ in range(10):
        area = height * width * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            top, left = random.randint(0, height - rows), random.randint(0, width - columns)
            return slice(top, top + rows), slice(left, left + columns)
    return slice(0, height), slice(0, width)


def load_row_with_ffmpeg(file):
    """SPDL's own decoder, which needs FFmpeg's libraries on the machine."""
    import spdl.io

    packets = spdl.io.demux_image(file[0])
    rows, columns = random_box(packets.height, packets.width)
    left, top = columns.start, rows.start
    filters = [
        f"crop={columns.stop - left}:{rows.stop - top}:{left}:{top}",
        f"scale={SIDE}:{SIDE}:flags=bilinear",
        *["hflip"] * (random.random() < 0.5),
        "format=pix_fmts=rgb24",
    ]
    frames = spdl.io.decode_packets(packets, filter_desc=",".join(filters))
    return _normalize(spdl.io.to_numpy(spdl.io.convert_frames(frames))), file[1]
