"""The signatures of image transforms, and what they refuse."""

import inspect

import pytest

from tests.oracle.compare import OURS, THEIRS, same, same_error
from tests.oracle.test_vision_pixels import RGB, build

OUR_OWN = ["DecodeClip", "Joint"]
CLASSES = [name for name in OURS.vision.__all__ if name[0].isupper() and name not in OUR_OWN]
ENUMS = ["AutoAugmentPolicy", "Border", "ConvertMode", "ImageBatchFormat", "Inter", "SliceMode"]

BAD_ARGUMENTS = {
    "AutoContrast": "50 | -1 | 'a' | 0, 256 | 0, (1, 300) | 0, 1.0 | 0, [1.0] | 0, 'a'",
    "CenterCrop": "0 | (1, 2, 3) | (3,) | 2.0",
    "Crop": "1, 3 | (1,), 3 | (-1, 0), 3 | (1.0, 0), 3 | (0, 0), 0 | (0, 0), (1, 2, 3)",
    "CutMixBatch": "0 | ImageBatchFormat.NHWC, 0 | ImageBatchFormat.NHWC, 'a'"
    " | ImageBatchFormat.NHWC, 1, 2",
    "CutOut": "0 | 2.0 | 2, 0 | 2, 1.0 | 2, 1, 1",
    "Decode": "1",
    "FiveCrop": "0 | (1, 2, 3) | 2.0",
    "GaussianBlur": "2 | 0 | (3, 4) | (3,) | 3.0 | 3, -1 | 3, (1,) | 3, 'a'",
    "Grayscale": "2 | 0 | 'a' | 1.0",
    "MixUpBatch": "0 | -1 | 'a'",
    "Normalize": "[1], [0] | [1, 2], [1] | [-1], [1] | [256], [1] | 1, 1"
    " | [1], [1], 1 | ['a'], [1]",
    "Pad": "(1, 2, 3) | (1,) | -1 | 1.5 | 'a' | (1.0, 1) | 1, 256 | 1, (1, 2) | 1, 0, 'edge'",
    "RandAugment": "-1 | 1.0 | 1, 31 | 1, -1 | 1, 0, 1 | interpolation=1 | fill_value=256"
    " | interpolation=Inter.ANTIALIAS | interpolation=Inter.PILCUBIC",
    "RandomAffine": "-1 | (2, 1) | (1, 2, 3) | 'a' | 0, (0.1, 0.2, 0.3) | 0, (0, 2) | 0, 0.1"
    " | 0, None, (2, 1) | 0, None, (0, 0) | 0, None, (-1, 1) | 0, None, 1"
    " | 0, shear=0 | 0, shear=(2, 1) | 0, shear=(1, 2, 3) | 0, shear=(1, 2, 4, 3) | 0, shear='a'"
    " | 0, resample=1 | 0, resample=Inter.ANTIALIAS | 0, fill_value=-1",
    "RandomColor": "1 | (2, 1) | (-1, 1) | (1, 2, 3) | ('a', 1) | None",
    "RandomColorAdjust": "-1 | (2, 1) | (-1, 1) | (1,) | 'a' | None | hue=0.6 | hue=-0.1"
    " | hue=(-0.6, 0)",
    "RandomCrop": "0 | (1, 2, 3) | 3, -1 | 3, (1, 2, 3) | 3, 1, 1 | 3, 1, False, 256"
    " | 3, padding_mode='edge'",
    "RandomCropDecodeResize": "0 | 3, (1, 0.5) | 3, ratio=(0, 1) | 3, max_attempts=0",
    "RandomErasing": "2 | 1, (0.5, 0.1) | 1, (0, 0) | 1, 0.1 | 1, ratio=(0, 1) | 1, value=256"
    " | 1, value=0.5 | 1, value='a' | 1, value=(1, 2) | 1, inplace=1 | 1, max_attempts=0",
    "RandomGrayscale": "2 | 'a'",
    "RandomHorizontalFlip": "2 | 'a' | True",
    "RandomPosterize": "0 | 9 | (0, 3) | (4, 3) | (1, 2, 3) | 2.0 | (1.0, 2) | None",
    "RandomResize": "0 | (1, 2, 3) | 2.0",
    "RandomResizedCrop": "0 | 3, (1, 0.5) | 3, (-1, 1) | 3, 0.5 | 3, (1, 2, 3) | 3, ratio=(0, 1)"
    " | 3, max_attempts=0 | 3, max_attempts=1.0 | 3, interpolation=1",
    "RandomRotation": "-1 | 'a' | (1,) | (2, 1) | 1, 1 | 1, Inter.PILCUBIC | 1, expand=1"
    " | 1, Inter.ANTIALIAS | (90, 90), Inter.ANTIALIAS"
    " | 1, center=(1,) | 1, center=3 | 1, fill_value=300",
    "RandomSelectSubpolicy": "[] | [[]] | 1 | [1] | [[1]] | [[(Invert(), 2)]] | [[(1, 1)]]"
    " | [[(Invert(), 'a')]] | [[(Invert(), 1, 1)]]",
    "RandomSharpness": "1 | (2, 1) | (-1, 1) | (1, 2, 3)",
    "RandomSolarize": "1 | (2, 1) | (-1, 1) | (0, 256) | (1.0, 2) | (1, 2, 3)",
    "RandomVerticalFlip": "2 | 'a' | True",
    "Rescale": "'a', 1 | 1, None",
    "Resize": "0 | (1, 2, 3) | (3,) | 2.0 | (2.0, 2) | 3, 1",
    "ResizedCrop": "-1, 0, 4, 4, 3 | 0, 0, 0, 4, 3 | 0.0, 0, 4, 4, 3 | 0, 0, 4, 4, 0"
    " | 0, 0, 4, 4, 3, 1 | 0, 0, 4, 4, 3, Inter.ANTIALIAS",
    "ToTensor": "None",
}


@pytest.mark.parametrize("name", sorted(set(CLASSES) - set(ENUMS)))
def test_parameters_and_defaults(name):
    def parameters(lib):
        found = inspect.signature(getattr(lib.vision, name)).parameters.values()
        return [(each.name, each.default) for each in found if each.kind != each.KEYWORD_ONLY]

    same(parameters)


@pytest.mark.parametrize("name", ENUMS)
def test_enums(name):
    same(lambda lib: sorted((k, v.value) for k, v in getattr(lib.vision, name).__members__.items()))


@pytest.mark.parametrize(
    "source",
    [f"{name}({each})" for name, cases in BAD_ARGUMENTS.items() for each in cases.split(" | ")],
)
def test_bad_arguments(source):
    same_error(lambda lib: build(lib, source)(RGB))


def test_every_other_name_is_said_to_be_absent():
    public = [
        name
        for name, value in vars(THEIRS.vision).items()
        if not name.startswith("_") and not inspect.ismodule(value)
    ]
    assert set(CLASSES) <= set(public)
    for name in set(public) - set(CLASSES):
        with pytest.raises(AttributeError, match="MindSpore has it"):
            getattr(OURS.vision, name)
