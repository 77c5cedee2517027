"""DecodeVideo and DecodeClip."""

from typing import Any, Literal, get_args

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.randomness import draws
from streamds.formats.file_bytes import file_bytes
from streamds.formats.video import decode_clip, decode_video
from streamds.transforms.base import Transform

Sampling = Literal["random", "center", "uniform"]

_MAX_BYTES = 2**30


class DecodeVideo(Transform):
    """Decode a video file's bytes to two columns: all its frames, and its sound.

    The frames are (T, H, W, 3) uint8 RGB. The sound is (channels, samples), of the type that its
    codec gives, or (1, 0) float32 if there is none. It needs the extra ``streamds[video]``.

    Args:
        max_bytes: A video that would decode to more is an error of its row.

    Example:
        >>> frames, sound = vision.DecodeVideo()(mp4_bytes)
        >>> frames.shape, sound.shape
        ((30, 48, 64, 3), (1, 0))
    """

    def __init__(self, *, max_bytes: int = _MAX_BYTES) -> None:
        self.max_bytes = checks.integer("max_bytes", max_bytes, 1, checks.INT64_MAX)

    def apply(self, value: Any) -> tuple[Array, Array]:
        return decode_video(file_bytes(value, "video"), self.max_bytes)


class DecodeClip(Transform):
    """Decode `num_frames` frames of a video file's bytes, to (num_frames, H, W, 3) uint8 RGB.

    It skips to the key frame before each one that it needs, so a long video costs little more
    than a short one. It needs the extra ``streamds[video]``.

    Args:
        stride: The step from each frame to the next. A video that is too short repeats its last.
        sampling: Where the clip lies. ``"random"`` draws its start, and ``"center"`` puts it in
            the middle. ``"uniform"`` cuts the video into `num_frames` equal parts and takes the
            middle frame of each, so it takes no `stride`.
        max_bytes: A clip that would be larger is an error of its row.

    Example:
        >>> vision.DecodeClip(8, stride=2)(mp4_bytes).shape
        (8, 48, 64, 3)
    """

    def __init__(
        self,
        num_frames: int,
        *,
        stride: int = 1,
        sampling: Sampling = "random",
        max_bytes: int = _MAX_BYTES,
    ) -> None:
        self.num_frames = checks.integer("num_frames", num_frames, 1)
        self.stride = checks.integer("stride", stride, 1)
        self.sampling = checks.choice("sampling", sampling, get_args(Sampling))
        if sampling == "uniform" and stride != 1:
            raise ValueError('sampling="uniform" spans the whole video, so it takes no stride')
        self.max_bytes = checks.integer("max_bytes", max_bytes, 1, checks.INT64_MAX)
        self.is_random = sampling == "random"

    def apply(self, value: Any) -> Array:
        data = file_bytes(value, "video")
        return decode_clip(data, self.num_frames, self._indices, self.max_bytes)

    def _indices(self, count: int) -> list[int]:
        steps = range(self.num_frames)
        if self.sampling == "uniform":
            return [(2 * step + 1) * count // (2 * self.num_frames) for step in steps]
        spare = max(count - 1 - (self.num_frames - 1) * self.stride, 0)
        start = draws().below(spare + 1) if self.is_random else spare // 2
        return [min(start + step * self.stride, count - 1) for step in steps]
