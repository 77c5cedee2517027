"""Write the files that the workloads read."""

import itertools
import struct
import sys

import cached
import large
import mnist
import numpy as np
import photos
import records
import speech
from PIL import Image

from streamds.cli.sample_images import draw_image_folder


def prepare(workload, scratch, photo_source=None):
    """The folder to give to the contenders of `workload`."""
    if workload in (photos, cached):
        return link_photos(photo_source, scratch, workload.ROWS)
    if workload is large:
        return link_photos(enlarge_photos(photo_source, scratch), scratch, large.ROWS)
    if workload is mnist:
        write_digits(scratch)
    if workload is records:
        write_records(scratch)
    if workload is speech:
        write_speech(scratch)
    return scratch


def link_photos(source, scratch, rows=None):
    """A folder of exactly `rows` files, or `photos.ROWS`, using each again if there are fewer."""
    rows = rows or photos.ROWS
    for number, file in zip(range(rows), itertools.cycle(pick_photos(source, scratch, rows))):
        link = scratch / "photos" / file.parent.name / f"{number}.jpg"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.resolve())
    return scratch / "photos"


def pick_photos(source, scratch, most):
    source = source or draw_photos(scratch / "drawn")
    files = sorted(p for p in source.glob("*/*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        sys.exit(f"found no JPEGs in the subfolders of {source}")
    return files[:: max(len(files) // most, 1)][:most]


def enlarge_photos(source, scratch):
    """Grain like a sensor's brings them near 3 MB, as from a camera."""
    grain = np.random.default_rng(0).normal(0, 5, (*large.SIZE[::-1], 1)).astype(np.int16)
    for number, file in enumerate(pick_photos(source, scratch, large.DISTINCT)):
        with Image.open(file) as image:
            pixels = np.asarray(image.convert("RGB").resize(large.SIZE)) + grain
        path = scratch / "enlarged" / file.parent.name / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)
    return scratch / "enlarged"


def draw_photos(folder):
    """Noise brings them near ImageNet's 107 KB, and a tint lets the check tell red from blue."""
    draw_image_folder(str(folder), per_class=5)
    random = np.random.default_rng(0)
    for path in sorted(folder.glob("*/*")):
        with Image.open(path) as image:
            pixels = np.asarray(image) * (1, 0.85, 0.6)
        pixels += random.normal(0, 20, (*pixels.shape[:2], 1))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)
    return folder


def write_digits(folder):
    """Noise in MNIST's format. No step's speed depends on the pixels."""
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (mnist.ROWS, 28, 28), np.uint8)
    labels = random.integers(0, 10, mnist.ROWS, np.uint8)
    for name, array in ((mnist.IMAGES, images), (mnist.LABELS, labels)):
        header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
        (folder / name).write_bytes(header + array.tobytes())


def write_speech(folder):
    """Hums that swell like syllables, over noise. FLAC halves them, about as it does speech."""
    import soundfile

    random = np.random.default_rng(0)
    for number in range(speech.ROWS):
        suffix, rate = speech.KINDS[number % len(speech.KINDS)]
        seconds = np.arange(int(random.uniform(*speech.SECONDS) * rate)) / rate
        hum = np.sin(2 * np.pi * random.uniform(90, 250) * seconds) ** 5 * np.sin(9 * seconds) ** 2
        sound = 0.2 * hum + random.normal(0, 0.002, len(seconds))
        soundfile.write(folder / f"{number:04}.{suffix}", sound, rate)


def write_records(folder):
    example_type, columns = records.example_type(), records.contents()
    checksum = records.checksummer()
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for path in records.paths(folder):
        with open(path, "wb") as file:
            for tokens, floats, label in itertools.islice(rows, records.ROWS // records.FILES):
                example = example_type()
                feature = example.features.feature
                feature["tokens"].int64_list.value.extend(tokens)
                feature["floats"].float_list.value.extend(floats)
                feature["label"].int64_list.value.append(label)
                payload = example.SerializeToString(deterministic=True)
                length = struct.pack("<Q", len(payload))
                file.write(length + checksum(length) + payload + checksum(payload))
