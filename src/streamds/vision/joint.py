"""The base of random transforms that treat several columns alike, such as an image and its mask."""

from abc import abstractmethod
from typing import Any, Generic, TypeVar

from streamds.core.errors import InputError
from streamds.transforms.base import as_result
from streamds.vision.image import Image, ImageTransform, as_image, size_of

Choice = TypeVar("Choice")


class JointTransform(ImageTransform, Generic[Choice]):
    """Makes one random choice for a row, and applies it to each of the row's images."""

    @abstractmethod
    def choose(self, height: int, width: int) -> Choice: ...

    @abstractmethod
    def apply_choice(self, image: Image, choice: Choice) -> Image: ...

    def apply(self, value: Any) -> Image:
        image = as_image(value)
        return self.apply_choice(image, self.choose(*size_of(image)))

    def __call__(self, *values: Any) -> Any:
        if len(values) == 1:
            return self.apply(values[0])
        images = [as_image(value) for value in values]
        choice = self.choose(*common_size([size_of(image) for image in images]))
        return as_result(tuple(self.apply_choice(image, choice) for image in images))


def common_size(sizes: list[tuple[int, int]]) -> tuple[int, int]:
    if len(set(sizes)) != 1:
        raise InputError(f"images transformed together must be the same size, got {sizes}")
    return sizes[0]
