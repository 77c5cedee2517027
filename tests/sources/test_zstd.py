"""Every source that reads compressed files reads Zstandard."""

import sys

import pytest

import streamds as ds
from tests.support import rows_then_error, values

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\x04\0\0\0" + bytes(4)


@pytest.mark.parametrize("start", [b"", SKIPPABLE_FRAME])
def test_frames_are_read_end_to_end(tmp_path, start):
    frames = zstd.compress(b'{"x": 1}\n') + zstd.compress(b'{"x": 2}\n')
    (tmp_path / "a.jsonl.zst").write_bytes(start + frames)
    assert values(ds.JsonLinesDataset(tmp_path, shuffle=False)) == [1, 2]


def test_a_long_window_is_read(tmp_path):
    options = {zstd.CompressionParameter.window_log: 29}
    with zstd.open(tmp_path / "a.zst", "wb", options=options) as file:
        file.write(b"a\nb\n")
    assert values(ds.TextFileDataset(tmp_path / "a.zst", shuffle=False)) == ["a", "b"]


def test_records_are_read(tmp_path):
    path = tmp_path / "a.tfrecord"
    ds.NumpySlicesDataset({"x": [1, 2]}, shuffle=False).save(str(path), file_type="tfrecord")
    path.write_bytes(zstd.compress(path.read_bytes()))
    assert values(ds.TFRecordDataset(path, shuffle=False)) == [[1], [2]]


def test_a_cut_file_is_an_error(tmp_path):
    (path := tmp_path / "a.zst").write_bytes(zstd.compress(b"a\n") + zstd.compress(b"b\n")[:-1])
    found, error = rows_then_error(ds.TextFileDataset(path, shuffle=False))
    assert found and "cut short" in str(error)
