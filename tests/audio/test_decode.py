import io
import os
import struct
import sys
import tarfile
import tracemalloc

import numpy as np
import psutil
import pyarrow.parquet
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds.audio import Decode
from streamds.core.errors import InputError
from streamds.formats import audio as decoding
from tests.support import rows, rows_then_error

RATE = 16000
FORMATS = ["WAV", "FLAC", "MP3", "OGG"]
ID3V2 = b"ID3\3\0\0" + bytes([0, 0, 40, 0]) + b"\xff" * 5120
ID3V1 = b"TAG" + bytes(125)


def sound(length=2 * RATE, channels=2):
    """Tones that start with noise, so that a lossy file's first frames are its largest."""
    tones = 0.3 * np.sin(np.outer(np.arange(length), 0.05 * np.arange(1, channels + 1)))
    tones[: length // 4] += np.random.default_rng(0).normal(0, 0.1, (length // 4, channels))
    return tones.astype(np.float32)


def encode(kind, samples=None, rate=RATE, subtype=None):
    file = io.BytesIO()
    soundfile.write(file, sound() if samples is None else samples, rate, subtype, format=kind)
    return file.getvalue()


def with_wav_size(data, size):
    at = data.index(b"data") + 4
    return data[:at] + struct.pack("<I", size) + data[at + 4 :]


def with_flac_length(data, length):
    fields = int.from_bytes(data[18:26]) >> 36 << 36 | length
    return data[:18] + fields.to_bytes(8) + data[26:]


def without_xing(data):
    return data[data.index(data[:2], data.index(b"Xing")) :]


@pytest.mark.parametrize(
    ("kind", "subtype", "error"),
    [
        *(("WAV", each, 1e-4) for each in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        *(("WAV", each, 0.02) for each in ("PCM_U8", "ULAW", "ALAW")),
        *((each, "PCM_24", 1e-6) for each in ("WAVEX", "RF64", "FLAC")),
        ("FLAC", "PCM_16", 1e-4),
        ("MP3", None, 0.03),
        ("OGG", "VORBIS", 0.03),
        ("OGG", "OPUS", 0.03),
    ],
)
def test_each_encoding_gives_the_sound_with_its_channels_first(kind, subtype, error):
    decoded = Decode()(encode(kind, subtype=subtype))
    assert (decoded.shape, decoded.dtype) == ((2, 2 * RATE), np.float32)
    assert decoded.flags.c_contiguous
    assert np.abs(decoded - sound().T).mean() < error


@settings(max_examples=30)
@given(
    st.integers(20, 3000), st.integers(1, 6), st.sampled_from([8000, 16000, 44100]), st.booleans()
)
def test_reading_in_blocks_equals_mixing_and_resampling_the_whole(length, channels, rate, mono):
    samples = sound(length, channels)
    expected = soxr.resample(samples.mean(axis=1) if mono else samples, rate, RATE).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "_BLOCK_SAMPLES", 1000)
        decoded = Decode(RATE, mono)(encode("WAV", samples, rate, "FLOAT"))
    assert decoded.shape == expected.shape and decoded.flags.c_contiguous
    np.testing.assert_allclose(decoded, expected, atol=1e-5)


@pytest.mark.parametrize("kind", FORMATS)
def test_tags_and_the_size_of_reads_change_no_sample(kind, monkeypatch):
    data = encode(kind)
    expected = Decode()(data)
    monkeypatch.setattr(decoding, "_BLOCK_SAMPLES", 5000)
    for tagged in (data, ID3V2 + data, ID3V2 + ID3V2 + bytes(9) + data, data + ID3V1):
        np.testing.assert_array_equal(Decode()(tagged), expected)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF, 8 * RATE + 44])
def test_a_wav_file_whose_header_was_never_finished_is_read_whole(size):
    data = encode("WAV")
    np.testing.assert_array_equal(Decode()(with_wav_size(data, size)), Decode()(data))


def test_a_flac_file_of_unknown_length_is_read_whole():
    data = encode("FLAC")
    np.testing.assert_array_equal(Decode()(with_flac_length(data, 0)), Decode()(data))


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (22050, 2), (44100, 1), (48000, 2)])
def test_an_mp3_file_of_unknown_length_is_read_whole(rate, channels):
    data = encode("MP3", sound(channels=channels), rate)
    expected, decoded = Decode()(data), Decode()(without_xing(data))
    delay = 576  # The encoder's, which only the header tells.
    np.testing.assert_allclose(decoded[:, delay : delay + 2 * RATE], expected, atol=1e-6)


def test_an_mp3_file_of_unknown_length_may_have_junk_around_its_frames_but_not_among_them():
    data, lyrics = without_xing(encode("MP3")), b"LYRICSBEGIN" + b"la " * 900
    expected = Decode()(data)
    for padded in (data + bytes(5000), data + lyrics, data[-30:] + data):
        np.testing.assert_array_equal(Decode()(padded), expected)
    faster = without_xing(encode("MP3", rate=2 * RATE))
    assert Decode()(data + faster).shape[1] >= expected.shape[1] + RATE
    with pytest.raises(InputError, match="damaged after"):
        Decode()(data + lyrics + data)


@pytest.mark.parametrize(("kind", "between"), [("MP3", b""), ("MP3", ID3V1 + ID3V2), ("OGG", b"")])
def test_joined_files_are_read_one_after_another(kind, between):
    parts = [encode(kind), encode(kind, sound(channels=1), 32000)]
    joined, decode = between.join(parts), Decode(RATE, mono=True)
    np.testing.assert_array_equal(decode(joined), np.concatenate(list(map(decode, parts))))
    with pytest.raises(InputError, match="channels changes"):
        Decode()(joined)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_that_is_cut_short_is_a_bad_row_that_names_it(kind, tmp_path):
    data = encode(kind)
    for name, content in {"a": data, "cut": data[: len(data) * 2 // 3], "z": data}.items():
        (tmp_path / name).write_bytes(content)
    files = ds.FileDataset(tmp_path, shuffle=False)
    delivered, error = rows_then_error(files.map(Decode(), "data"))
    assert (len(delivered), error.file) == (1, str(tmp_path / "cut"))
    assert "cut short" in str(error)
    with pytest.warns(Warning, match=str(tmp_path / "cut")):
        kept = rows(files.map(Decode(), "data", error_samples_mode=ds.ErrorSamplesMode.SKIP))
    assert len(kept) == 2


@pytest.mark.parametrize("kind", FORMATS)
def test_random_damage_gives_a_waveform_or_a_clear_error_and_leaks_no_file(kind):
    data, random = encode(kind, sound(4000)), np.random.default_rng(0)
    open_files, refused = psutil.Process().num_fds(), 0
    for size in [*range(1, 60), *[None] * 60]:
        damaged = np.frombuffer(data[:size], np.uint8).copy()
        if size is None:
            damaged[random.integers(0, 80, 2)] = random.integers(0, 256, 2)
        try:
            assert Decode()(damaged).ndim == 2
        except InputError:
            refused += 1
    assert refused >= 59
    assert psutil.Process().num_fds() <= open_files


@pytest.mark.parametrize(
    ("value", "error", "words"),
    [
        (b"", InputError, "is empty"),
        (b"a transcript\n" * 9, InputError, "not a WAV, FLAC, MP3 or Ogg file"),
        (b"\0\0\0\x1cftypM4A " + bytes(99), InputError, "M4A"),
        (encode("WAV", sound(0)), InputError, "no samples"),
        (encode("WAV", sound(0)) + b"LIST\4\0\0\0INFO", InputError, "no samples"),
        (encode("WAV", sound(9), rate=1), InputError, "claims 1 Hz"),
        ({"bytes": None, "path": "a.wav"}, InputError, "None"),
        ("a.wav", TypeError, "file's bytes"),
        (np.zeros(9, np.float32), TypeError, "file's bytes"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_is_no_recording_is_refused(value, error, words):
    with pytest.raises(error, match=words):
        Decode(RATE)(value)


def test_a_length_past_the_limit_is_refused_and_a_false_one_takes_no_memory():
    data = encode("FLAC")
    slow = encode("WAV", np.zeros(600_000, np.int16), rate=16)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="over the limit"):
            Decode()(with_flac_length(data, 2**35))
        with pytest.raises(InputError, match="over the limit"):
            Decode(RATE)(slow)
        with pytest.raises(InputError, match="cut short"):
            Decode()(with_flac_length(data, 2**27))
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_the_limit_is_on_the_result_and_holds_with_no_length_in_the_header(monkeypatch):
    monkeypatch.setattr(decoding, "MOST_SAMPLES", 3 * RATE)
    for data in (encode("WAV"), with_flac_length(encode("FLAC"), 0), without_xing(encode("MP3"))):
        with pytest.raises(InputError, match="over the limit"):
            Decode()(data)
        assert len(Decode(mono=True)(data)) >= 2 * RATE


def test_bytes_may_come_as_any_source_holds_them():
    data = encode("WAV", np.zeros(50))  # It ends in NUL.
    forms = [data, np.frombuffer(data, np.uint8), {"bytes": data, "path": None}]
    for form in forms:
        source = ds.GeneratorDataset([(form,)], "x")
        assert rows(source.map(Decode()))[0]["x"].shape == Decode()(form).shape == (1, 50)


def test_the_audio_columns_of_tar_and_parquet_files_are_decoded(tmp_path):
    data = encode("FLAC")
    (tmp_path / "0.flac").write_bytes(data)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(tmp_path / "0.flac", "0.flac")
    table = pyarrow.table({"flac": [{"bytes": data, "path": "0.flac"}]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    for source in (ds.TarDataset(tmp_path / "a.tar"), ds.ParquetDataset(tmp_path / "a.parquet")):
        (row,) = rows(source.map(Decode(), "flac"))
        np.testing.assert_array_equal(row["flac"], Decode()(data))


def test_it_works_on_a_system_without_files_in_memory(monkeypatch):
    data = encode("MP3")
    expected = Decode()(data)
    monkeypatch.delattr(os, "memfd_create", raising=False)
    np.testing.assert_array_equal(Decode()(data), expected)


@pytest.mark.parametrize("library", ["soundfile", "soxr"])
def test_the_extra_is_named(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=r"streamds\[audio\]"):
        Decode()
