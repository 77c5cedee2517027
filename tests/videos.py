"""Small video files."""

import functools
import io

import numpy as np

RATE = 16000


def frame_of(number, height=48, width=64):
    """Smooth, so that codecs predict it from its neighbours, and unlike any other."""
    y, x = np.mgrid[:height, :width]
    wave = 128 + 90 * np.sin((x + 2 * number) / 9)
    return np.dstack([wave, y * 4, np.full_like(x, number * 4)]).astype(np.uint8)


def tones(channels, seconds):
    steps = np.arange(int(RATE * seconds)) * np.arange(1, channels + 1)[:, None]
    return np.float32(np.sin(steps / 20) / 2)


@functools.cache
def video(
    kind="mp4", codec="libx264", count=30, *, sound=None, layout="stereo", times=None, **options
):
    """Ten frames a second unless `times` gives each one's tenth, and a key frame every eight."""
    import av  # Here, so that tests with no video do not load it.

    file = io.BytesIO()
    muxing = {"movflags": options.pop("movflags")} if "movflags" in options else {}
    with av.open(file, "w", kind, container_options=muxing) as container:
        container.metadata["title"] = "A title"
        stream = container.add_stream(codec, 10, {"g": "8", **options}, width=64, height=48)
        stream.codec_context.pix_fmt = {"gif": "rgb8", "libx264rgb": "rgb24"}.get(codec, "yuv420p")
        stream.codec_context.thread_count = 1
        track = sound and container.add_stream(sound, RATE, layout=layout)
        for number in range(count):
            frame = av.VideoFrame.from_ndarray(frame_of(number), "rgb24")
            frame.pts = times[number] if times else number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if track:
            samples = tones(track.codec_context.layout.nb_channels, count / 10).T.reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(samples, "flt", layout)
            frame.sample_rate, frame.pts = RATE, 0
            container.mux([*track.encode(frame), *track.encode()])
    return file.getvalue()
