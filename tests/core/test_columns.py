import numpy as np

from streamds.core.columns import join


def test_joining_keeps_the_byte_order_that_a_single_part_would_have():
    joined = join([np.array([1], ">i4"), np.array([2], ">i4")])
    assert (joined.dtype.str, joined.tolist()) == (">i4", [1, 2])
