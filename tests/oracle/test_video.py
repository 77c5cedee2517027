"""DecodeVideo."""

import numpy as np
import pytest

from tests.oracle.compare import same, same_error
from tests.videos import video

# No interleaved stereo, such as PCM: MindSpore deals those samples to the wrong channels.
FILES = [
    ("mp4", "libx264", None, "mono"),
    ("mp4", "libx264", "aac", "stereo"),
    ("mov", "mpeg4", "pcm_s16le", "mono"),
    ("avi", "mpeg4", "mp3", "stereo"),
    ("asf", "wmv2", "mp2", "stereo"),
    ("h264", "libx264", None, "mono"),
    ("webm", "libvpx", None, "mono"),
]
LEVELS = 3  # Builds of FFmpeg round the conversion to RGB differently.


@pytest.mark.parametrize(("kind", "codec", "sound", "layout"), FILES)
def test_called_directly_and_in_a_map(kind, codec, sound, layout):
    data = np.frombuffer(video(kind, codec, sound=sound, layout=layout), np.uint8)

    def mapped(lib):
        files = lib.ds.GeneratorDataset([(data,)] * 2, ["data"], shuffle=False)
        return files.map(lib.vision.DecodeVideo(), "data", ["frames", "sound"])

    same(lambda lib: lib.vision.DecodeVideo()(data), LEVELS)
    same(lambda lib: lib.vision.DecodeVideo()(data)[1], 1e-5)
    same(mapped, LEVELS)


@pytest.mark.parametrize(
    "value", [np.uint8([]), np.uint8([1, 2, 3]), np.uint8([[1, 2]]), np.int64([1, 2]), "a.mp4"]
)
def test_what_is_no_video(value):
    same_error(lambda lib: lib.vision.DecodeVideo()(value))
