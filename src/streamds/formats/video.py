"""Decoding video files with PyAV, by their content and never by their name."""

import io
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from streamds.core.cells import Array
from streamds.core.checks import INT32_MAX
from streamds.core.errors import InputError
from streamds.core.lazy import PIL, extra

# Not all that FFmpeg knows: a playlist, for one, makes it open other files and URLs.
_FORMATS = "mov,matroska,avi,asf,flv,mpegts,mpeg,ogg,gif,h264,hevc,m4v"
_WITH_STATED_DURATION = {"mov", "matroska"}
_MOST_MISSING_SECONDS = 0.5
_MOST_PACKETS = 2**21
_MICROSECONDS = 1_000_000

Picker = Callable[[int], Sequence[int]]  # From a number of frames to rising indices among them.


def decode_video(data: Array, max_bytes: int) -> tuple[Array, Array]:
    """Every frame as (T, H, W, 3) uint8 RGB, and the sound as (channels, samples)."""
    with _opened(data) as container:
        video = _Video(container, len(data), max_bytes, with_sound=True)
        frames = video.all_frames()
        return frames, video.sound(max_bytes - frames.nbytes)


def decode_clip(data: Array, length: int, pick: Picker, max_bytes: int) -> Array:
    """The `length` frames that `pick` names. Frames that those do not depend on are passed over."""
    with _opened(data) as container:
        return _Video(container, len(data), max_bytes, with_sound=False).clip(length, pick)


def _av() -> Any:
    return extra("av", "video", "decoding video")


@contextmanager
def _opened(data: Array) -> Iterator[Any]:
    av = _av()
    # A title need not be UTF-8. Later releases allow for that by themselves.
    lenient = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        container = av.open(
            io.BytesIO(data.data),
            options={"max_pixels": str(_most_pixels())},  # Opening decodes a few frames.
            container_options={"format_whitelist": _FORMATS, "protocol_whitelist": "none"},
            **lenient,
        )
    except (av.FFmpegError, OSError, ValueError) as error:  # BytesIO refuses a wild offset.
        raise InputError(
            f"not a readable video, or one that is cut short: it starts with "
            f"{data[:12].tobytes()!r}, and the formats are {_FORMATS.replace(',', ', ')}"
        ) from error
    with container:
        try:
            yield container
        except av.FFmpegError as error:
            raise _damaged(error.strerror) from error


def _most_pixels() -> int:
    return int(min(PIL.Image.MAX_IMAGE_PIXELS or INT32_MAX, INT32_MAX))


class _Video:
    """A file's packets, which are its frames before decoding, in the order of decoding.

    Listing them is quick. It gives an exact count and the key frames, which headers often do not.
    """

    def __init__(self, container: Any, size: int, max_bytes: int, *, with_sound: bool) -> None:
        stream = container.streams.best("video")
        if stream is None:
            raise InputError("the file has no video stream")
        self._decoder, self._max_bytes = _decoder_of(stream), max_bytes
        self._sound = container.streams.best("audio") if with_sound else None
        packets, self._sound_packets = _read_packets(container, size, stream, self._sound)
        # A recording of a broadcast may begin with frames that depend on earlier ones.
        first = next((place for place, packet in enumerate(packets) if packet.is_keyframe), 0)
        self._packets = packets[first:]
        self._times = [packet.pts for packet in self._packets if not packet.is_discard]
        self._height, self._width = self._decoder.height, self._decoder.width
        if not 0 < self._height * self._width <= _most_pixels():  # FFmpeg may give 0 for too many.
            raise InputError(
                f"the video is damaged, or its frames have over {_most_pixels()} pixels; "
                "raise PIL.Image.MAX_IMAGE_PIXELS if it is genuine"
            )

    def all_frames(self) -> Array:
        self._check_size(len(self._times), "decode a part with DecodeClip, or raise max_bytes")
        frames, rgb = self._empty(len(self._times)), self._converter()
        count = 0
        for count, frame in enumerate(self._decode(0), 1):
            if count > len(frames):
                raise _damaged("it has more frames than packets")
            frames[count - 1] = rgb(frame)
        if not count:
            raise _damaged("it has no frames")
        return frames[:count]

    def clip(self, length: int, pick: Picker) -> Array:
        self._check_size(length, "take fewer frames, or raise max_bytes")
        if self._has_usable_times():
            # The times or the key frames may mislead. True damage shows again from the start.
            with suppress(InputError, _av().FFmpegError):
                return self._gather(pick(len(self._times)), self._seek)
        count = sum(1 for _ in self._decode(0))
        if not count:
            raise _damaged("it has no frames")
        return self._gather(pick(count), self._scan)

    def sound(self, max_bytes: int) -> Array:
        parts: list[Array] = []
        for samples in _samples(self._sound, self._sound_packets) if self._sound else ():
            if (max_bytes := max_bytes - samples.nbytes) < 0:
                raise InputError(
                    f"the frames and the sound are over max_bytes, {self._max_bytes:,}"
                )
            parts.append(samples)
        if not parts:
            return np.empty((1, 0), np.float32)
        return np.ascontiguousarray(np.concatenate(parts, axis=1))

    def _has_usable_times(self) -> bool:
        """A bare stream has no times, and AVI's are in the order of decoding, not of showing."""
        times = self._times
        if not times or None in times or len(set(times)) < len(times):
            return False
        return not (self._decoder.has_b_frames and times == sorted(times))

    def _seek(self, wanted: list[int]) -> Iterator[Any]:
        """Decode up to each wanted frame from the key frame before it. Stop if one is not there."""
        times = sorted(self._times)
        keys = sorted(
            (packet.pts, place)
            for place, packet in enumerate(self._packets)
            if packet.is_keyframe and packet.pts is not None
        )
        frames: Iterator[Any] = iter(())
        reached = None
        for index in wanted:
            time = times[index]
            before = bisect_right(keys, time, key=lambda key: key[0])
            if not before:
                return
            key_time, place = keys[before - 1]
            if reached is None or key_time > reached:
                frames = self._decode(place)
            frame = next((each for each in frames if each.pts is None or each.pts >= time), None)
            if frame is None or frame.pts != time:
                return
            reached = time
            yield frame

    def _scan(self, wanted: list[int]) -> Iterator[Any]:
        places = set(wanted)
        return (frame for place, frame in enumerate(self._decode(0)) if place in places)

    def _gather(self, indices: Sequence[int], find: Callable[[list[int]], Iterator[Any]]) -> Array:
        clip, rgb = self._empty(len(indices)), self._converter()
        wanted = sorted(set(indices))
        frames = find(wanted)
        for index in wanted:
            if (frame := next(frames, None)) is None:
                raise _damaged(f"frame {index} is missing")
            clip[bisect_left(indices, index) : bisect_right(indices, index)] = rgb(frame)
        return clip

    def _decode(self, start: int) -> Iterator[Any]:
        self._decoder.flush_buffers()
        places = range(start, len(self._packets))
        for frame in _decoded(self._decoder, map(self._packets.__getitem__, places)):
            if frame.is_corrupt:
                raise _damaged("a frame does not decode")
            yield frame

    def _converter(self) -> Callable[[Any], Array]:
        """To RGB of one size, since a stream may change its own. It keeps FFmpeg's tables."""
        reformat = _av().video.reformatter.VideoReformatter().reformat
        size = self._width, self._height
        return lambda frame: reformat(frame, *size, "rgb24", threads=1).to_ndarray()

    def _empty(self, count: int) -> Array:
        return np.empty((count, self._height, self._width, 3), np.uint8)

    def _check_size(self, count: int, remedy: str) -> None:
        if (size := count * self._height * self._width * 3) > self._max_bytes:
            raise InputError(
                f"{count:,} frames of {self._width} x {self._height} take {size:,} bytes, and "
                f"max_bytes is {self._max_bytes:,}; {remedy}"
            )


def _decoder_of(stream: Any) -> Any:
    decoder = stream.codec_context
    if decoder is None:
        raise InputError(f"PyAV has no decoder for this file's {stream.type}")
    decoder.thread_count = 1  # The map has threads of its own.
    decoder.options = {"max_pixels": str(_most_pixels())}
    return decoder


def _read_packets(container: Any, size: int, *streams: Any) -> list[list[Any]]:
    """Those of each stream. An index can name the same bytes again and again, hence the limits."""
    packets: dict[int, list[Any]] = {stream.index: [] for stream in streams if stream is not None}
    total, end = 0, 0.0
    for count, packet in enumerate(container.demux()):
        if not packet.size and packet.dts is None and packet.pos is None:
            break  # PyAV's end marks, which fail if a stream has turned up since the start.
        if count >= _MOST_PACKETS:
            raise InputError(f"the video has over {_MOST_PACKETS:,} packets; cut it into parts")
        if (total := total + packet.size) > 2 * size:
            raise _damaged("its index names more data than it has")
        if packet.is_corrupt:
            raise _damaged("a packet is incomplete")
        if packet.pts is not None:
            end = max(end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
        if packet.size and packet.stream_index in packets:
            packets[packet.stream_index].append(packet)
    stated = (container.duration or 0) / _MICROSECONDS
    is_stated = _WITH_STATED_DURATION.intersection(container.format.name.split(","))
    if is_stated and end < stated - _MOST_MISSING_SECONDS:
        raise _damaged(f"it ends after {end:.1f} of its {stated:.1f} seconds")
    return [[] if stream is None else packets[stream.index] for stream in streams]


def _samples(stream: Any, packets: list[Any]) -> Iterator[Array]:
    """Pieces of (channels, samples)."""
    first = interleaver = None
    for frame in _decoded(_decoder_of(stream), packets):
        form = f"{frame.layout.name} {frame.format.name} at {frame.sample_rate} Hz"
        if form != (first := first or form):
            raise InputError(f"the sound changes from {first} to {form}; use DecodeClip")
        # PyAV can crash on reading eight channels that are held apart.
        interleaver = interleaver or _av().AudioResampler(frame.format.packed)
        for each in interleaver.resample(frame):
            yield each.to_ndarray().reshape(each.samples, -1).T


def _decoded(decoder: Any, packets: Iterable[Any]) -> Iterator[Any]:
    for packet in packets:
        yield from decoder.decode(packet)
    yield from decoder.decode(None)


def _damaged(problem: str) -> InputError:
    return InputError(f"the video is damaged or cut short ({problem})")
