"""Pipelines that can be offloaded, for each kind of device to run."""

import numpy as np

import streamds as ds
from streamds import transforms, vision

MEAN, STD = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]
NORMALIZE = [vision.Normalize(MEAN, STD), vision.HWC2CHW()]
UNIT = vision.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], is_hwc=False)

# An image's shape, and the steps.
CASES = {
    "normalize and transpose": ((6, 8, 3), NORMALIZE),
    "normalize alone": ((6, 8, 3), NORMALIZE[:1]),
    "transpose alone": ((6, 8, 3), NORMALIZE[1:]),
    "to tensor, composed": ((6, 8, 3), [transforms.Compose([vision.ToTensor(), UNIT])]),
    "from PIL": ((6, 8, 3), [vision.ToPIL(), vision.ToTensor(), UNIT]),
    "channels first already": ((3, 6, 8), [vision.Rescale(1 / 255, 0), UNIT]),
    "after a random step": ((6, 8, 3), [vision.RandomCrop(4), *NORMALIZE]),
    "to half": ((6, 8, 3), [*NORMALIZE, transforms.TypeCast("float16")]),
    "to a type that torch widens": ((6, 8, 3), [vision.Rescale(3, 1), vision.ToType("uint16")]),
    "to bool": ((6, 8), [transforms.TypeCast(bool)]),
    "grey gains a channel": ((6, 8), [vision.ToTensor(), vision.Normalize([0.1], [0.3], False)]),
    "grey stays flat": ((6, 8), [vision.Normalize([9], [7]), vision.HWC2CHW()]),
    "one channel": ((6, 8, 1), [vision.Rescale(0.1, -1), vision.HWC2CHW()]),
    "six channels": ((6, 8, 6), [vision.Normalize(MEAN * 2, STD * 2), vision.HWC2CHW()]),
    "frames": ((2, 6, 8, 3), NORMALIZE[:1]),
    "frames with channels first": ((2, 6, 8, 3), NORMALIZE),
    "a scalar": ((), [transforms.TypeCast("int32")]),
}


def images(shape=(6, 8, 3), count=8):
    pixels = np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)
    labels = np.arange(count, dtype=np.int32)
    return ds.NumpySlicesDataset({"image": pixels, "label": labels}, shuffle=False)


def rows_on(device, data):
    ds.config.set_seed(1)
    return list(data.create_tuple_iterator(num_epochs=1, device=device))


def pairs(case, device, batch_size=4):
    """Each image that is offloaded, with the one that is not. A fallback's warning fails a test."""
    shape, steps = CASES[case]
    both = [images(shape).map(steps, offload=offload) for offload in (True, False)]
    rows = [rows_on(device, data.batch(batch_size) if batch_size else data) for data in both]
    return [(got, wanted) for (got, _), (wanted, _) in zip(*rows, strict=True)]


def assert_same_bits(got, wanted):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    assert got.tobytes() == wanted.tobytes()
