"""Rows that hold objects, on their way to a device."""

import collections
import types
from pathlib import Path

import numpy as np
import pytest

import streamds as ds
from tests.devices.rows import one_row
from tests.sinks import Late

Pair = collections.namedtuple("Pair", "left right")


class Lists(ds.Device):
    def put(self, array):
        return f"sent {array.tolist()}"


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


def sent(value, device=None, **options):
    return next(one_row(value, **options).create_tuple_iterator(device=device or Lists()))[0]


def test_what_is_not_yet_converted_is_converted_first():
    row = {"n": 1, "ids": [1, 2], "text": "a", "ragged": [[1], [2, 3]], "nothing": None}
    data = ds.NumpySlicesDataset([0]).map_rows(lambda _: row)
    got = next(data.create_dict_iterator(device=Lists()))
    assert got == row | {"n": "sent 1", "ids": "sent [1, 2]"}
    assert type(got["text"]) is np.ndarray


@pytest.mark.parametrize(
    "hold",
    [
        lambda x: [x, "a", 1],
        lambda x: (None, [{"deep": x}]),
        lambda x: Pair(x, Path("a")),
        lambda x: collections.OrderedDict(a=x),
        lambda x: collections.defaultdict(list, a=x),
        lambda x: collections.UserDict(a=x),
        lambda x: Attributes(a=x),
    ],
)
def test_arrays_in_containers_move_and_the_users_containers_do_not_change(hold):
    array = np.array([7])
    got = sent(given := hold(array))
    assert (type(got), got) == (type(given), hold("sent [7]"))
    assert repr(given) == repr(hold(array))
    assert not isinstance(got, Attributes) or got.a == "sent [7]"


def test_another_kind_of_mapping_becomes_a_dict():
    assert sent(types.MappingProxyType({"a": ds.Tensor([7])})) == {"a": "sent [7]"}


def test_a_container_that_holds_itself_has_an_end():
    given = [np.array(1)]
    given.append(given)
    assert sent(given)[0] == "sent 1"


@pytest.mark.parametrize(
    "value",
    [
        Path("a"),
        b"a\0",
        [{"role": "user"}, [1, 2]],
        np.array([b"a\0"], "V2"),
        np.array([np.ones(1), None], object),
        np.array(["2020-01-01"], "datetime64[D]"),
        np.zeros(1, [("a", int)]),
        np.ma.array([1], mask=[True]),
    ],
    ids=repr,
)
def test_anything_else_stays_on_the_host(value):
    assert sent(value) is value
    if type(value) is np.ndarray:
        assert sent(value, as_is=False).dtype == value.dtype


def test_complex_numbers_move():
    assert sent(np.array([1j]), as_is=False) == "sent [1j]"


def test_late_copies_inside_containers_are_waited_for():
    assert sent([{"a": np.arange(3)}], Late())[0]["a"].tolist() == [0, 1, 2]


def test_a_failure_inside_a_container_names_the_op_row_and_column():
    device = Lists()
    device.put = lambda array: array.item()
    with pytest.raises(ds.PipelineError, match=r"DeviceQueue.*column 'x' on row 0"):
        sent([{"a": np.arange(3)}], device)


@pytest.mark.parametrize("as_is", [False, True])
@pytest.mark.parametrize("value", [1, np.ones(2), np.array([1j]), [np.ones(1), "a"], {"a": [1]}])
def test_a_helper_with_no_device_gives_what_an_iterator_does(value, as_is):
    data = one_row(value, as_is)
    with ds.DatasetHelper(data) as helper:
        assert repr(list(helper)) == repr(list(data))


@pytest.mark.parametrize("shape", ["circle", None, 3, len])
def test_an_objects_shape_attribute_need_not_be_a_shape(shape):
    data = one_row(types.SimpleNamespace(shape=shape))
    with ds.DatasetHelper(data) as helper:
        assert helper.get_data_info() == helper.types_shapes() == ([np.dtype(object)], [[]])
    data.set_dynamic_columns({"x": [None]})
    with pytest.raises(ds.PipelineError, match="but this row has a SimpleNamespace"):
        list(data)


def test_ragged_rows_of_a_function_are_held_to_a_declaration():
    data = ds.NumpySlicesDataset([1, 3], "n").map_rows(lambda row: {"ids": [7] * row["n"]})
    data.set_dynamic_columns({"ids": [None]})
    assert data.dynamic_min_max_shapes() == ([[1]], [[3]])
    assert sorted(data.create_tuple_iterator(num_epochs=1, device=Lists())) == [
        ["sent [7, 7, 7]"],
        ["sent [7]"],
    ]
