"""DecodeVideo and DecodeClip."""

import io
import random
import sys
import tracemalloc

import av
import numpy as np
import pytest
from PIL import Image

import streamds as ds
from streamds import vision
from streamds.formats import video as video_format
from tests.support import rows
from tests.videos import frame_of, tones, video

REORDERED = {"x264-params": "bframes=3:b-adapt=0:scenecut=0"}
OPEN_GROUPS = {"x264-params": "bframes=2:b-adapt=0:scenecut=0:open-gop=1"}
FILES = {
    "mp4": lambda: video(**REORDERED),
    "open groups": lambda: video(**OPEN_GROUPS),
    "fragments": lambda: video(movflags="frag_keyframe+empty_moov"),
    "trimmed start": lambda: video(times=tuple(range(-3, 27))),
    "uneven rate": lambda: video("matroska", times=tuple(n * n for n in range(30))),
    "with sound": lambda: video(sound="aac"),
    "webm": lambda: video("webm", "libvpx", deadline="realtime"),
    "avi": lambda: video("avi", "mpeg4", bf="2"),
    "reordered avi": lambda: video("avi", **REORDERED),
    "open avi": lambda: video("avi", **OPEN_GROUPS),
    "wmv": lambda: video("asf", "wmv2"),
    "flv": lambda: video("flv"),
    "ts": lambda: video("mpegts", **OPEN_GROUPS),
    "bare": lambda: video("h264", **REORDERED),
    "gif": lambda: video("gif", "gif"),
    "one frame": lambda: video(count=1),
}
DECODERS = [vision.DecodeVideo(), vision.DecodeClip(30, sampling="uniform")]


def in_order(data):
    with av.open(io.BytesIO(data)) as container:
        return np.stack([each.to_ndarray(format="rgb24") for each in container.decode(video=0)])


def numbers_of(clip):
    return np.rint(clip[..., 2].mean(axis=(1, 2)) / 4).astype(int).tolist()


def lossless():
    return video("matroska", "libx264rgb", qp="0")


def test_frames_are_rgb_in_the_order_of_showing():
    frames, sound = vision.DecodeVideo()(video(**REORDERED))
    assert (frames.dtype, sound.dtype, sound.shape) == (np.uint8, np.float32, (1, 0))
    errors = np.abs(frames.astype(int) - [frame_of(number) for number in range(30)])
    assert errors.mean(axis=(1, 2, 3)).max() < 6


@pytest.mark.parametrize(
    ("codec", "layout", "channels", "scale"),
    [
        ("pcm_s16le", "stereo", 2, 2**15),
        ("pcm_f32le", "mono", 1, 1),
        ("alac", "7.1(wide)", 8, 2**31),
    ],
)
def test_each_channel_of_the_sound_is_a_row(codec, layout, channels, scale):
    _, sound = vision.DecodeVideo()(video("mov", sound=codec, layout=layout))
    np.testing.assert_allclose(sound / scale, tones(channels, 3), atol=1e-4)


@pytest.mark.parametrize("name", FILES)
def test_any_frames_that_are_picked_are_those_of_decoding_in_order(name):
    data, rng = FILES[name](), random.Random(0)
    frames = in_order(data)
    np.testing.assert_array_equal(vision.DecodeVideo()(data)[0], frames)
    alone = [[index] for index in range(len(frames))]
    for picks in alone + [sorted(rng.choices(range(len(frames)), k=5)) for _ in range(6)]:

        def pick(count, picks=picks):
            assert count == len(frames)
            return picks

        clip = video_format.decode_clip(np.frombuffer(data, np.uint8), len(picks), pick, 2**30)
        np.testing.assert_array_equal(clip, frames[picks])


@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        (vision.DecodeClip(4, stride=3, sampling="center"), [10, 13, 16, 19]),
        (vision.DecodeClip(4, stride=12, sampling="center"), [0, 12, 24, 29]),
        (vision.DecodeClip(4, stride=12), [0, 12, 24, 29]),
        (vision.DecodeClip(3, sampling="uniform"), [5, 15, 25]),
        (vision.DecodeClip(60, sampling="uniform"), sorted([*range(30)] * 2)),
    ],
)
def test_where_a_clip_lies(clip, expected):
    assert numbers_of(clip(lossless())) == expected


def test_a_random_clip_starts_anywhere_that_it_fits_whatever_the_workers():
    def starts(workers):
        ds.config.set_seed(1)
        data = ds.GeneratorDataset([(lossless(),)] * 40, "clip", shuffle=False)
        data = data.map(vision.DecodeClip(3, stride=13), num_parallel_workers=workers)
        return [numbers_of(row["clip"])[0] for row in rows(data)]

    assert set(starts(1)) == {0, 1, 2, 3}
    assert starts(1) == starts(3)


@pytest.mark.parametrize("name", ["mp4", "open groups", "webm", "ts", "uneven rate"])
def test_only_the_frames_from_the_key_frame_before_a_clip_are_decoded(name, monkeypatch):
    seen, decoded = [], video_format._decoded
    monkeypatch.setattr(
        video_format, "_decoded", lambda *args: (seen.append(1) or f for f in decoded(*args))
    )
    vision.DecodeClip(2, sampling="center")(FILES[name]())
    assert 2 <= len(seen) <= 9


@pytest.mark.parametrize("decode", DECODERS, ids=repr)
@pytest.mark.parametrize("name", ["mp4", "fragments", "webm", "avi", "uneven rate"])
def test_a_file_that_is_cut_short_is_refused(name, decode):
    data = FILES[name]()
    with av.open(io.BytesIO(data)) as container:
        packet = list(container.demux())[12]
    with pytest.raises(ValueError, match="cut short"):
        decode(data[: packet.pos + packet.size // 2])


@pytest.mark.parametrize("name", FILES)
def test_changed_bytes_give_frames_or_a_clear_error(name):
    rng, data = np.random.default_rng(0), np.frombuffer(FILES[name](), np.uint8)
    for attempt in range(8):
        changed = data.copy()
        changed[rng.integers(len(data), size=6)] = rng.integers(256, size=6)
        try:
            result = DECODERS[attempt % 2](changed)
        except ValueError as error:
            assert isinstance(error, RuntimeError), repr(error)
        else:
            assert (result if attempt % 2 else result[0]).ndim == 4


def test_a_recording_that_begins_between_key_frames_starts_at_the_next():
    whole = video("mpegts", **REORDERED)
    with av.open(io.BytesIO(whole)) as container:
        start = list(container.demux())[3].pos
    np.testing.assert_array_equal(vision.DecodeVideo()(whole[start:])[0], in_order(whole)[8:])


def test_a_damaged_file_is_a_bad_row():
    files = [(video(),), (video()[:900],), (b"",), (b"<html>",), (video(),)]
    data = ds.GeneratorDataset(files, "clip", shuffle=False)
    with pytest.raises(ds.PipelineError, match=r"(?s)DecodeClip.*not a readable video") as caught:
        rows(data.map(vision.DecodeClip(2)))
    assert caught.value.row == 1
    skipping = data.map(vision.DecodeClip(2), error_samples_mode=ds.ErrorSamplesMode.SKIP)
    with pytest.warns(RuntimeWarning, match="bad rows"):
        assert len(rows(skipping)) == 2


def test_the_error_names_the_file(tmp_path):
    (tmp_path / "cut.mp4").write_bytes(video()[:900])
    with pytest.raises(ds.PipelineError, match=r"cut\.mp4"):
        rows(ds.FileDataset(tmp_path).map(vision.DecodeClip(2), "data"))


def test_a_playlist_does_not_open_the_file_that_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp4").write_bytes(video())
    with pytest.raises(ValueError, match="not a readable video"):
        vision.DecodeVideo()(b"ffconcat version 1.0\nfile other.mp4\n")


@pytest.mark.parametrize(
    "decode", [vision.DecodeVideo(max_bytes=200_000), vision.DecodeClip(2**30)], ids=repr
)
def test_too_many_frames_are_refused_before_memory_is_taken(decode):
    data = video()
    vision.DecodeClip(1)(data)  # Imports what it needs.
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"frames of 64 x 48 take .* max_bytes is"):
            decode(data)
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()


def test_the_sound_counts_towards_the_limit():
    with pytest.raises(ValueError, match="the frames and the sound are over max_bytes"):
        vision.DecodeVideo(max_bytes=300_000)(video(sound="aac"))


@pytest.mark.parametrize("name", ["mp4", "bare", "webm"])
def test_a_frame_has_no_more_pixels_than_an_image_may(name, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(ValueError, match="MAX_IMAGE_PIXELS"):
        vision.DecodeClip(1)(FILES[name]())


def test_the_packets_are_limited(monkeypatch):
    monkeypatch.setattr(video_format, "_MOST_PACKETS", 20)
    with pytest.raises(ValueError, match="over 20 packets"):
        vision.DecodeClip(1)(video())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: vision.DecodeClip(0), ValueError, "num_frames"),
        (lambda: vision.DecodeClip(2, sampling="middle"), ValueError, "sampling must be"),
        (lambda: vision.DecodeClip(2, stride=2, sampling="uniform"), ValueError, "no stride"),
        (lambda: vision.DecodeClip(2)(np.array("a.mp4")), TypeError, "FileDataset"),
        (lambda: vision.DecodeVideo()(frame_of(0)), ValueError, "got uint8 of rank 3"),
    ],
)
def test_mistakes_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match=r"streamds\[video\]"):
        vision.DecodeVideo()(b"video")


def test_a_title_that_is_not_utf8_does_no_harm():
    spoiled = video().replace(b"A title", b"A t\xeftle")
    assert spoiled != video()
    assert np.array_equal(vision.DecodeVideo()(spoiled)[0], vision.DecodeVideo()(video())[0])
