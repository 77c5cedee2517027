"""Transforms that mix the images of a batch with each other, and their labels to match."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.randomness import draws
from streamds.transforms.base import numeric_array
from streamds.vision.base import MultiImageTransform
from streamds.vision.enums import ImageBatchFormat


class _BatchMixer(MultiImageTransform):
    is_random = True

    alpha: float

    @abstractmethod
    def _mix(self, images: Array, partners: Array) -> tuple[Array, Array]:
        """The mixed images, and how much of each is its own."""

    def __call__(self, *values: Any) -> tuple[Array, Array]:
        if len(values) != 2:
            raise InputError(f"expected two columns, images and labels, got {len(values)}")
        images, labels = map(numeric_array, values)
        if images.ndim != 4 or not images.size:
            raise InputError(f"expected a batch of images, got shape {images.shape}; batch first")
        if labels.ndim not in (2, 3) or len(labels) != len(images):
            raise InputError(
                f"expected labels of shape (N, classes) or (N, L, classes) for N = {len(images)} "
                f"images, got {labels.shape}; apply OneHot before batching"
            )
        random = draws()
        partners = np.argsort([random.uniform() for _ in images], kind="stable")
        mixed, shares = self._mix(images, partners)
        return mixed, _blend(labels.astype(np.float32, order="C"), partners, shares)

    def _draw_share(self) -> float:
        return draws().generator().beta(self.alpha, self.alpha)


class MixUpBatch(_BatchMixer):
    """Blend each image of a batch with another, by one share drawn from Beta(alpha, alpha).

    It takes two columns, images and one-hot labels. Images keep their type; labels become float32.

    Example:
        >>> images, labels = vision.MixUpBatch()(np.zeros((4, 8, 8, 3), np.uint8), np.eye(4))
        >>> labels.sum(axis=1).round(3).tolist()
        [1.0, 1.0, 1.0, 1.0]
    """

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = checks.positive("alpha", alpha)

    def _mix(self, images: Array, partners: Array) -> tuple[Array, Array]:
        shares = np.full(len(images), self._draw_share())
        exact = images.astype(np.result_type(images.dtype, np.float32), order="C")
        mixed = _blend(exact, partners, shares)
        if images.dtype.kind != "f":
            np.rint(mixed, out=mixed)
        return mixed.astype(images.dtype, copy=False), shares


class CutMixBatch(_BatchMixer):
    """Paste into each image of a batch a random box from another, and mix the labels by area.

    It takes two columns, images and one-hot labels. Images keep their type; labels become float32.

    Args:
        alpha: The box's share of the area, before it is clipped to the image, is drawn from
            Beta(alpha, alpha).
        prob: The chance that an image gets a box.

    Example:
        >>> mix = vision.CutMixBatch(vision.ImageBatchFormat.NHWC)
        >>> images, labels = mix(np.zeros((4, 8, 8, 3), np.uint8), np.eye(4))
        >>> labels.sum(axis=1).tolist()
        [1.0, 1.0, 1.0, 1.0]
    """

    def __init__(
        self, image_batch_format: ImageBatchFormat, alpha: float = 1.0, prob: float = 1.0
    ) -> None:
        self.image_batch_format = checks.member(
            "image_batch_format", image_batch_format, ImageBatchFormat
        )
        self.alpha = checks.positive("alpha", alpha)
        self.prob = checks.number("prob", prob, 0, 1)

    def _mix(self, images: Array, partners: Array) -> tuple[Array, Array]:
        mixed, shares = images.copy(), np.ones(len(images))
        source, target = self._channels_last(images), self._channels_last(mixed)
        _, height, width, channels = source.shape
        if channels not in (1, 3):
            raise InputError(
                f"expected 1 or 3 channels, but as {self.image_batch_format.name} a batch of "
                f"shape {images.shape} has {channels}"
            )
        for index, partner in enumerate(partners):
            if draws().chance(self.prob):
                reach = math.sqrt(self._draw_share())
                box = _span(height, reach), _span(width, reach)
                patch = source[partner][box]
                target[index][box] = patch
                shares[index] = 1 - patch.size / source[partner].size
        return mixed, shares

    def _channels_last(self, images: Array) -> Array:
        is_last = self.image_batch_format is ImageBatchFormat.NHWC
        return images if is_last else images.transpose(0, 2, 3, 1)


def _span(side: int, share: float) -> slice:
    middle, half = draws().below(side + 1), int(side * share) // 2
    return slice(max(middle - half, 0), middle + half)


def _blend(rows: Array, partners: Array, shares: Array) -> Array:
    """Blend each of these float rows with its partner, in place."""
    own = shares.astype(rows.dtype).reshape(-1, *[1] * (rows.ndim - 1))
    others = rows[partners]
    others *= 1 - own
    rows *= own
    rows += others
    return rows
