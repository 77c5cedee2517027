import bz2
import errno
import gzip
import io
import lzma
import random
import tracemalloc
import zlib

import pytest

import streamds as ds
from streamds.formats import compression
from streamds.formats.compression import CutOff, Damaged, compression_of, decompressed
from tests.support import values

MODULES = [gzip, zlib, bz2, lzma]
PLAIN = random.Random(0).randbytes(100) + bytes(3000) + b"end" * 300


def unpack(packed):
    """The bytes that it gives, and the type of the error after them."""
    plain = bytearray()
    with decompressed(io.BytesIO(packed), compression_of(packed)) as file:
        try:
            while piece := file.read1():
                plain += piece
        except (CutOff, Damaged) as error:
            return plain, type(error)
    return plain, None


@pytest.fixture(params=[1, 7, 2**18])
def piece_size(request, monkeypatch):
    monkeypatch.setattr(compression, "_PACKED_BYTES", request.param + 4)
    monkeypatch.setattr(compression, "_PLAIN_BYTES", request.param * 9)


@pytest.mark.parametrize("module", MODULES)
def test_streams_read_end_to_end(module, piece_size):
    assert unpack(b"".join(map(module.compress, [PLAIN, b"", PLAIN]))) == (2 * PLAIN, None)


def test_a_cut_anywhere_gives_all_that_can_be_had(piece_size):
    packed = gzip.compress(PLAIN)
    for length in range(2, len(packed)):
        expected = zlib.decompressobj(31).decompress(packed[:length])
        assert unpack(packed[:length]) == (expected, CutOff)


@pytest.mark.parametrize("module", MODULES)
def test_damage_is_told_from_a_cut(module):
    packed = module.compress(PLAIN)
    assert unpack(packed[:-3])[1] is CutOff
    assert unpack(packed[:-3] + bytes(byte ^ 255 for byte in packed[-3:]))[1] is Damaged


@pytest.mark.parametrize("module", MODULES)
def test_a_fault_of_the_disk_is_not_damage(module):
    class Failing(io.BytesIO):
        def read(self, count):
            raise OSError(errno.EIO, "bad sector")

    with decompressed(Failing(), module.__name__) as file, pytest.raises(OSError, match="sector"):
        file.read()


def test_data_that_expands_a_thousandfold_comes_in_small_pieces():
    packed = io.BytesIO(gzip.compress(bytes(2**24)))
    tracemalloc.start()
    try:
        with decompressed(packed, "gzip") as file:
            assert file.read(1) == b"\0"
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_text_that_starts_like_zlib_is_text(tmp_path):
    assert compression_of(b"x^2") == "zlib"
    (tmp_path / "a").write_text("x^2")
    assert values(ds.TextFileDataset(tmp_path / "a")) == ["x^2"]
