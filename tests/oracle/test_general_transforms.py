import inspect

import numpy as np
import pytest
from mindspore.dataset.transforms.py_transforms_util import one_hot_encoding

from tests.oracle.compare import OURS, THEIRS, assert_same, same, same_error

TYPES = ["bool_", "int8", "uint8", "int32", "uint32", "int64", "float16", "float32", "float64"]
VECTOR = np.arange(1, 6)
MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
CUBE = np.arange(24).reshape(2, 3, 4)
WORDS = np.array(["a", "bb"])
BYTES = WORDS.astype("S")


def built(lib, name, arguments):
    if name == "Mask" and isinstance(arguments[0], str):
        arguments = [lib.transforms.Relational[arguments[0]], *arguments[1:]]
    return getattr(lib.transforms, name)(*arguments)


def mapped(lib, transform, values, outputs=None):
    names = [f"c{n}" for n in range(len(values))]
    data = lib.ds.GeneratorDataset([tuple(values)] * 3, names, shuffle=False)
    return data.map(transform, names, outputs)


@pytest.mark.parametrize(
    "name", [n for n in OURS.transforms.transforms.__all__ if n != "Relational"]
)
def test_signatures(name):
    def parameters(lib):
        found = inspect.signature(getattr(lib.transforms, name)).parameters.values()
        return [(p.name, p.kind, None if p.name == "dtype" else p.default) for p in found]

    same(parameters)


def test_every_name_is_there_or_explained():
    same(lambda lib: {member.name: member.value for member in lib.transforms.Relational})
    for name in dir(THEIRS.transforms):
        if name[0].isupper() and name not in OURS.transforms.__all__:
            with pytest.raises(AttributeError, match="MindSpore"):
                getattr(OURS.transforms, name)


@pytest.mark.parametrize("before", TYPES)
def test_numbers_of_every_type(before):
    value = np.array([0, 1, 2.5, 100]).astype(getattr(np, before))
    for after in TYPES:
        same(lambda lib, t=after: lib.transforms.TypeCast(getattr(lib.dtype, t))(value))
        same(lambda lib, t=after: built(lib, "Mask", ["GE", 1, getattr(lib.dtype, t)])(value))
    for constant in (True, 2, 2.5, -3, 300):
        if before != "float16":  # Which MindSpore cannot fill.
            same(lambda lib, c=constant: lib.transforms.Fill(c)(value))
        same(lambda lib, c=constant: lib.transforms.PadEnd([6], c)(value))
        for operator in ("EQ", "NE", "GT", "GE", "LT", "LE"):
            same(lambda lib, given=(operator, constant): built(lib, "Mask", given)(value))


@pytest.mark.parametrize(
    ("name", "arguments", "value"),
    [
        *(("TypeCast", [t], MATRIX - 1.5) for t in (np.int32, "int8", int, float, bool)),
        *(("OneHot", [6], np.array(v, "i4")) for v in (1, [1], [1, 2], [[1], [2]], [[[1, 2]]])),
        # With smoothing, MindSpore marks only the last of several labels.
        *(("OneHot", [6, rate], np.array(2, "u1")) for rate in (0, 0.1, 1)),
        ("OneHot", [1], np.array(0)),
        ("OneHot", [1], np.array([0, 0])),
        ("Fill", ["long"], WORDS),
        ("Fill", [b"long"], BYTES),
        ("Fill", [2**40 + 1], np.array(0)),
        ("Fill", [0.1], np.zeros(2)),
        *(("Mask", ["GT", c], text) for c in ("a", b"a") for text in (WORDS, BYTES)),
        ("Mask", ["EQ", 0.1], np.array(0.1, "f4")),
        *(("Slice", [s], VECTOR) for s in (1, -1, [0, 0, -2], None, True, ..., slice(-9, 99))),
        *(("Slice", [slice(*s)], VECTOR) for s in ([3], [-1], [2, 2], [4, 1, -2], [0, 5, 2])),
        *(("Slice", s, CUBE) for s in ([], [0, 1], [..., 1], [[1, 0], [2, 0], slice(1, 3)])),
        ("Slice", [None, slice(2, 2)], MATRIX),
        ("Slice", [1], WORDS),
        *(("PadEnd", [shape, 9], MATRIX) for shape in ([1, 1], [2, 3], [3, 2], [4, 5])),
        *(("PadEnd", [[3]], value) for value in (VECTOR[:1], WORDS, BYTES, np.array(1))),
        ("PadEnd", [[3], "long"], WORDS),
        ("PadEnd", [[3], b"long"], BYTES),
        ("Concatenate", [], VECTOR),
        ("Concatenate", [-1, VECTOR[:2], VECTOR[:1]], VECTOR),
        ("Concatenate", [0, None, np.array(["long"])], WORDS),
    ],
)
def test_one_column(name, arguments, value):
    same(lambda lib: built(lib, name, arguments)(value))
    same(lambda lib: mapped(lib, built(lib, name, arguments), [value]))


@pytest.mark.parametrize(
    ("make", "values", "outputs"),
    [
        (lambda t: t.Concatenate(0, VECTOR), [VECTOR, -VECTOR], ["x"]),
        (lambda t: t.Duplicate(), [WORDS], ["x", "y"]),
        (lambda t: t.Compose([t.Duplicate(), t.Concatenate(), t.Slice([0, 6])]), [VECTOR], None),
        (lambda t: t.Compose([lambda x: x + 1, t.OneHot(9)]), [VECTOR], None),
        (lambda t: t.Compose([lambda a, b: (b, a)]), [VECTOR, MATRIX], None),
        (lambda t: t.RandomApply([t.Fill(1), t.PadEnd([7])], 1.0), [VECTOR], None),
        (lambda t: t.RandomApply([t.Fill(1)], 0.0), [VECTOR], None),
        (lambda t: t.RandomApply([lambda a, b: (b, a)], 1.0), [VECTOR, MATRIX], None),
        (lambda t: t.RandomChoice([t.Duplicate(), t.Duplicate()]), [VECTOR], ["x", "y"]),
        (lambda t: t.RandomOrder([lambda x: x + 1, lambda x: x + 2]), [VECTOR], None),
    ],
)
def test_several_columns_or_steps(make, values, outputs):
    same(lambda lib: make(lib.transforms)(*values))
    same(lambda lib: mapped(lib, make(lib.transforms), values, outputs))


@pytest.mark.parametrize("label", [1, [1], [[1], [2]], [[0, 1], [2, 2]]])
@pytest.mark.parametrize("rate", [0.0, 0.1])
def test_one_hot_op(label, rate):
    ours = OURS.transforms.py_transforms.OneHotOp(3, rate)(np.array(label))
    assert_same(ours, one_hot_encoding(np.array(label), 3, rate))


@pytest.mark.parametrize(
    ("name", "arguments", "values"),
    [
        *(("TypeCast", [t], [VECTOR]) for t in (None, "foo", 3)),
        ("TypeCast", ["int32"], [WORDS]),
        *(("OneHot", given, [VECTOR]) for given in ([0], [2.0], [3], [9, 1.1], [9, None])),
        *(("OneHot", [99], [value]) for value in (CUBE, MATRIX[0], np.array(True), WORDS)),
        *(("Fill", [c], [VECTOR]) for c in (None, [1], "1", 2**70)),
        *(("Fill", [c], [WORDS]) for c in (1, b"a")),
        ("Fill", [1], [VECTOR, VECTOR]),
        *(("Mask", given, [VECTOR]) for given in ([0, 1], ["EQ", None], ["EQ", "1"])),
        *(("Slice", [s], [VECTOR]) for s in (5, -6, [], False, [True], (0, 1), 1.0, "a")),
        ("Slice", [slice(0, 2, 0)], [VECTOR]),
        ("Slice", [0, 0], [VECTOR]),
        ("Slice", [0], [np.array(1)]),
        *(("PadEnd", [shape], [VECTOR]) for shape in ([0], [-1], [1.0], 3, [], [2, 2])),
        *(("PadEnd", [[3], c], [WORDS]) for c in (1, b"a", [1])),
        *(("Concatenate", [axis], [VECTOR]) for axis in (1, None, 0.0)),
        *(("Concatenate", [0, end], [VECTOR]) for end in ([1], CUBE, np.array(1), MATRIX[0])),
        *(("Concatenate", [], v) for v in ([MATRIX], [np.array(1)], [WORDS, BYTES])),
        ("Duplicate", [], [VECTOR, VECTOR]),
        *(
            (name, [steps], [VECTOR])
            for name in ("Compose", "RandomApply", "RandomChoice", "RandomOrder")
            for steps in ([], [1], [None], abs)
        ),
        *(("RandomApply", [[abs], prob], [VECTOR]) for prob in (1.5, None, "a")),
    ],
)
def test_errors(name, arguments, values):
    same_error(lambda lib: built(lib, name, arguments)(*values))
