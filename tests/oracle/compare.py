"""Run the same code on streamds and on MindSpore, and compare what comes out."""

from types import SimpleNamespace

import mindspore
import mindspore.dataset
import numpy as np
from PIL import Image

import streamds

OURS = SimpleNamespace(
    ds=streamds, vision=streamds.vision, transforms=streamds.transforms, dtype=streamds.dtype
)
THEIRS = SimpleNamespace(
    ds=mindspore.dataset,
    vision=mindspore.dataset.vision,
    transforms=mindspore.dataset.transforms,
    dtype=mindspore.dtype,
)


def same(case, tolerance=0):
    """`case(lib)` gives the same values, types, shapes and column order. A dataset is read."""
    assert_same(_run(case, OURS), _run(case, THEIRS), tolerance)


def same_error(case):
    """`case(lib)` fails in both, and what catches MindSpore's exception catches ours."""
    ours, theirs = _error(case, OURS), _error(case, THEIRS)
    assert isinstance(ours, type(theirs)), f"{ours!r} is not a {type(theirs).__name__}"


def assert_same(ours, theirs, tolerance=0):
    if isinstance(theirs, Image.Image):
        assert isinstance(ours, Image.Image)
        assert ours.mode == theirs.mode
        assert_same(np.asarray(ours), np.asarray(theirs), tolerance)
    elif isinstance(theirs, np.ndarray):
        assert isinstance(ours, np.ndarray)
        assert ours.shape == theirs.shape
        if theirs.dtype.kind in "US":
            assert (ours.dtype.kind, ours.tolist()) == (theirs.dtype.kind, theirs.tolist())
            return
        assert ours.dtype == theirs.dtype
        if tolerance:
            np.testing.assert_allclose(ours.astype(float), theirs.astype(float), 0, tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()), tolerance)
    elif isinstance(theirs, list | tuple):
        assert isinstance(ours, type(theirs))
        assert len(ours) == len(theirs)
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other, tolerance)
    else:
        assert ours == theirs


def _run(case, lib):
    result = case(lib)
    if hasattr(result, "create_dict_iterator"):
        return list(result.create_dict_iterator(num_epochs=1, output_numpy=True))
    return result


def _error(case, lib):
    try:
        result = _run(case, lib)
    except Exception as error:
        return error
    raise AssertionError(f"{lib.ds.__name__} raised nothing and gave {result!r}")
