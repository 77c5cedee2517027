"""Transforms that blank out a stripe of a spectrogram, as SpecAugment does."""

from typing import Any, ClassVar

from streamds.audio import signals
from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.randomness import draws
from streamds.transforms.base import Transform


class _Masking(Transform):
    _axis: ClassVar[int]
    _width_name: ClassVar[str]

    def __init__(self, iid_masks: bool, width: int, mask_start: int, mask_value: float) -> None:
        self.iid_masks = self.is_random = checks.flag("iid_masks", iid_masks)
        self._width = checks.integer(self._width_name, width, 0, signals.MAX_NUMBER)
        self.mask_start = checks.integer("mask_start", mask_start, 0, signals.MAX_NUMBER)
        self.mask_value = checks.number("mask_value", mask_value, 0, signals.MAX_NUMBER)

    def apply(self, value: Any) -> Array:
        masked = signals.spectrogram(value).copy()
        start, width = 0 if self.iid_masks else self.mask_start, self._width
        length = masked.shape[self._axis]
        if start + width > length:
            raise InputError(
                f"{self._width_name}={width}, from {start} on, does not fit in "
                f"(..., frequency, time) = {masked.shape}"
            )
        if self.iid_masks:
            width = draws().below(width + 1)
            start = draws().below(length - width + 1)
        masked.swapaxes(self._axis, -1)[..., start : start + width] = self.mask_value
        return masked


class TimeMasking(_Masking):
    """Overwrite a span of time in a (..., frequency, time) spectrogram, the same in each channel.

    Args:
        iid_masks: Draw the span: a width of up to `time_mask_param`, at any place where it fits.
            By default nothing is drawn, unlike in torchaudio.
        time_mask_param: The span's width, or its greatest. The spectrogram must be that long.
        mask_start: Where the span starts. It has no effect with `iid_masks`.
        mask_value: What to write, from 0 up.

    Example:
        >>> ds.audio.TimeMasking(False, 2, mask_start=1)(np.ones((1, 4))).tolist()
        [[1.0, 0.0, 0.0, 1.0]]
    """

    _axis, _width_name = -1, "time_mask_param"

    def __init__(
        self,
        iid_masks: bool = False,
        time_mask_param: int = 0,
        mask_start: int = 0,
        mask_value: float = 0.0,
    ) -> None:
        super().__init__(iid_masks, time_mask_param, mask_start, mask_value)
        self.time_mask_param = self._width


class FrequencyMasking(_Masking):
    """As `TimeMasking`, for a span of frequencies.

    Example:
        >>> ds.audio.FrequencyMasking(False, 1)(np.ones((2, 2))).tolist()
        [[0.0, 0.0], [1.0, 1.0]]
    """

    _axis, _width_name = -2, "freq_mask_param"

    def __init__(
        self,
        iid_masks: bool = False,
        freq_mask_param: int = 0,
        mask_start: int = 0,
        mask_value: float = 0.0,
    ) -> None:
        super().__init__(iid_masks, freq_mask_param, mask_start, mask_value)
        self.freq_mask_param = self._width
