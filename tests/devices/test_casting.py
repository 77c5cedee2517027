import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamds.devices.casting import Caster


def narrowing():
    return Caster({"i8": "i4", "u8": "i8", "f8": "f4"}, "the card", "cast it")


EDGES = [2**31 - 1, 2**31, -(2**31), -(2**31) - 1]


@given(st.lists(st.sampled_from(EDGES) | st.integers(-(2**63), 2**63 - 1), max_size=3))
def test_integers_keep_their_values_or_are_refused(numbers):
    array = np.array(numbers, ">i8")
    if all(-(2**31) <= number < 2**31 for number in numbers):
        result = narrowing().cast(array)
        assert (result.tolist(), result.dtype) == (numbers, np.int32)
    else:
        with pytest.raises(ValueError, match=r"does not fit the int32 .* the card; cast it"):
            narrowing().cast(array)


def test_the_top_half_of_uint64_is_refused():
    assert narrowing().cast(np.array(2**63 - 1, np.uint64)).item() == 2**63 - 1
    with pytest.raises(ValueError, match=str(2**63)):
        narrowing().cast(np.array([0, 2**63], np.uint64))


def test_rounding_warns_once_and_exact_floats_never():
    caster, exact = narrowing(), np.array([0.5, np.nan, -np.inf])
    np.testing.assert_array_equal(caster.cast(exact), exact)
    with pytest.warns(UserWarning, match=r"float64 values .* rounded to float32"):
        caster.cast(np.array([0.1]))
    assert caster.cast(np.array([0.1])).dtype == np.float32


@pytest.mark.parametrize("value", [-1e300, [1.0, 1e300]])
def test_a_float_that_would_become_infinite_is_refused(value):
    with pytest.raises(ValueError, match=r"1e\+300 does not fit the float32"):
        narrowing().cast(np.array(value))


def test_a_type_that_the_device_has_is_not_copied():
    array = np.zeros(3, np.uint8)
    assert narrowing().cast(array) is array
