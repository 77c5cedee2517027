"""A cache does not silently freeze torchvision's random transforms."""

import functools

import pytest

import streamds as ds
from tests.support import numbers

torch = pytest.importorskip("torch")
v2 = pytest.importorskip("torchvision.transforms.v2")


class Photos:
    def __init__(self, used, unused=None):
        self.augment, self.unused = used, unused

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self._load(index)

    def _load(self, index):
        return self.augment(torch.zeros(3, 4, 4))


@pytest.mark.parametrize(
    "step", [v2.GaussianBlur(3), torch.nn.Sequential(v2.Resize(2), v2.RandomHorizontalFlip())]
)
def test_one_that_is_applied_is_refused(step):
    with pytest.raises(ValueError, match=r"(GaussianBlur|RandomHorizontalFlip) in Map"):
        numbers(1).map(step).cache()


@pytest.mark.parametrize(
    "build",
    [
        lambda step: numbers(1).map(lambda x: step(x)),
        lambda step: numbers(1).map(functools.partial(lambda x, by: by(x), by=step)),
        lambda step: ds.GeneratorDataset(Photos(step), "x"),
    ],
)
def test_one_that_code_refers_to_is_named_in_a_warning(build):
    with pytest.warns(RuntimeWarning, match="refers to ColorJitter"):
        build(v2.Compose([v2.Resize(2), v2.ColorJitter(0.5)])).cache()


@pytest.mark.filterwarnings("error")
def test_one_that_is_never_named_is_no_obstacle():
    photos = Photos(v2.GaussianBlur(3, 1.0), v2.ColorJitter(0.5))
    assert len(list(ds.GeneratorDataset(photos, "x").cache())) == 1
