"""Whatever is done to a MindRecord, MNIST or CIFAR file, it is read or cleanly refused."""

import random

import numpy as np
import pytest

from streamds.core.errors import InputError
from streamds.formats.cifar import CIFAR_10, interleave
from streamds.formats.mindrecord.header import read_header
from streamds.formats.mindrecord.reader import MindRecords, opener
from streamds.formats.mnist import IMAGE_SHAPE, open_idx
from tests.labelled_files import edit_mindrecord_header, write_cifar, write_mindrecord, write_mnist

SCHEMA = {
    "name": {"type": "string"},
    "label": {"type": "int32"},
    "score": {"type": "float32"},
    "ids": {"type": "int32", "shape": [-1]},
    "box": {"type": "float32", "shape": [2]},
    "data": {"type": "bytes"},
}
ROW = {"name": "cat", "label": 7, "score": 0.5, "ids": [1, -300], "box": [1, 2], "data": b"abc"}


def refusals(path, read, trials, start=0, stop=None):
    """How many mutants were refused. Any other exception fails the test."""
    original, draws, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(trials):
        data, at = bytearray(original), draws.randrange(start, stop or len(original))
        match draws.randrange(4):
            case 0:
                del data[at:]
            case 1:
                data[at] ^= 1 << draws.randrange(8)
            case 2:
                data[at : at + 4] = draws.choice([b"\xff" * 4, bytes(4), draws.randbytes(4)])
            case 3:
                del data[at]
        path.write_bytes(data)
        try:
            read(str(path))
        except InputError:
            refused += 1
    return refused


def read_mindrecord(path):
    header = read_header(path)
    header.set_paths()
    records = MindRecords([header], list(header.fields.by_name))
    with opener() as open_file:
        for file, group, row in records.locate(np.arange(len(records))):
            file.read(open_file(path), group, row)


def read_whole(file):
    if len(file.records()) < file.count:
        raise file.cut_off(file.present())
    return file.records()


@pytest.mark.parametrize("part", [(0, 900), (1500, None)], ids=["header", "pages"])
def test_mindrecord_bytes(tmp_path, part):
    path = write_mindrecord(tmp_path / "a", SCHEMA, [ROW] * 8)
    assert refusals(path, read_mindrecord, 600, *part) > 300


def places_in(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


def test_mindrecord_header_values(tmp_path):
    draws, refused = random.Random(0), 0

    def replace_one(header):
        holder, key = draws.choice(list(places_in(header)))
        holder[key] = draws.choice([None, -1, 0, 1, 2**27, 2**70, 1.5, True, "", "string", [], {}])

    for _ in range(500):
        edit_mindrecord_header(write_mindrecord(tmp_path / "a", SCHEMA, [ROW] * 8), replace_one)
        try:
            read_mindrecord(str(tmp_path / "a"))
        except InputError:
            refused += 1
    assert refused > 400


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("stop", [40, None])
def test_idx(tmp_path, zipped, stop):
    write_mnist(tmp_path, count=2, zipped=zipped)
    path = tmp_path / "train-images-idx3-ubyte"
    assert refusals(path, lambda p: read_whole(open_idx(p, IMAGE_SHAPE)), 150, 0, stop) > 50


def test_cifar(tmp_path):
    write_cifar(path := tmp_path / "test_batch.bin", 2)
    assert refusals(path, lambda p: interleave(read_whole(CIFAR_10.open(p))[:, 1:]), 100) > 30
