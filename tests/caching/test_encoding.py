"""Values come back from a cache on disk as they were, or are refused."""

import datetime
import decimal
import pathlib
import uuid
import zoneinfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from streamds.caching.encoding import decode, encode
from streamds.core.errors import InputError
from tests.model import examples
from tests.support import picture


def round_trip(value):
    return decode(np.frombuffer(b"".join(map(bytes, encode(value))), np.uint8))


def described(value):
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, list | tuple | np.ndarray):
        return type(value), list(map(described, value))
    if isinstance(value, dict):
        return dict, described(list(value.items()))
    return type(value), value if isinstance(value, set | frozenset) else repr(value)


dtypes = arrays.scalar_dtypes() | arrays.byte_string_dtypes() | arrays.unicode_string_dtypes()
leaves = st.one_of(
    st.none() | st.booleans() | st.integers() | st.integers(2**63, 2**200) | st.floats(),
    st.text(st.characters()) | st.binary() | st.complex_numbers() | st.decimals(),
    st.dates(),
    (st.times() | st.datetimes(timezones=st.sampled_from([None, datetime.UTC]))).map(
        lambda time: time.replace(fold=0)
    ),
    st.timedeltas() | st.sets(st.integers()),
    arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0, max_side=3)).map(
        np.transpose
    ),
    st.sampled_from([np.float32(1), pathlib.Path("a"), uuid.UUID(int=5), decimal.Decimal("1.10")]),
)


@examples(200)
@given(
    st.recursive(
        leaves,
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.tuples(inner, inner)
            | st.dictionaries(st.text() | st.integers(), inner, max_size=3)
        ),
        max_leaves=6,
    )
)
def test_nested_values_come_back_with_their_types(value):
    assert described(round_trip(value)) == described(value)


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "1", "RGBA"])
def test_an_image_keeps_its_mode_and_colours(mode):
    image = Image.fromarray(picture()).convert(mode)
    found = round_trip(image)
    assert found.mode == mode and found.convert("RGB").tobytes() == image.convert("RGB").tobytes()


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    "value",
    [
        object(),
        type("Name", (str,), {})("a"),
        np.zeros(1, [("a", "i4")]),
        np.ma.array([1]),
        datetime.datetime(2020, 1, 1, tzinfo=zoneinfo.ZoneInfo("UTC")),
        nested(5000),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_come_back_otherwise_is_refused(value):
    with pytest.raises(InputError, match="a cache on disk cannot keep"):
        encode(value)


def test_a_refusal_names_the_type():
    with pytest.raises(ValueError, match="cannot keep a range"):
        encode([range(3)])
