"""A cache on disk keeps the number types that NumPy lacks."""

import numpy as np
import pytest

from tests.support import numbers


def test_bfloat16_is_kept_on_disk(tmp_path):
    array = np.array([[1.5, 2], [3, 4]], pytest.importorskip("ml_dtypes").bfloat16).T
    data = numbers(1).map(lambda x: array).cache(tmp_path)
    for _ in range(2):
        ((got,),) = data
        assert got.dtype == array.dtype and (got == array).all()
