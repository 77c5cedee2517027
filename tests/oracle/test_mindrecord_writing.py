import inspect
import shutil
from pathlib import Path

import mindspore.mindrecord as theirs
import numpy as np
import pytest

from streamds import mindrecord as ours
from tests.mindrecord.support import SCHEMA, exactly, row, small_writer, write
from tests.oracle.compare import OURS, THEIRS, assert_same, same, same_error

LABEL = {"label": {"type": "int32"}}


def rows_read(module, path, **options):
    reader = module.FileReader(path, 1, **options)
    rows = list(reader.get_next())
    reader.close()
    return rows


def in_mindspore(path, *arguments, **options):
    data = THEIRS.ds.MindDataset(str(path), *arguments, **({"shuffle": False} | options))
    return list(data.create_dict_iterator(num_epochs=1, output_numpy=True))


def long_rows(count, text, data):
    return [row(n + 1) | {"text": "é" * text * (n % 4), "data": b"\1" * data} for n in range(count)]


@pytest.mark.parametrize("name", ["FileWriter", "FileReader"])
def test_signatures(name):
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    for method in ["__init__", *(n for n in vars(getattr(ours, name)) if n[0] != "_")]:
        mine, other = (getattr(getattr(module, name), method) for module in (ours, theirs))
        assert parameters(mine) == parameters(other)


@pytest.mark.parametrize("name", theirs.__all__)
def test_every_name_is_there_or_says_that_it_is_absent(name):
    if name not in ours.__all__:
        with pytest.raises(AttributeError, match="is absent"):
            getattr(ours, name)


@pytest.mark.parametrize(("text", "data"), [(1, 1), (1, 9000), (3000, 1), (1000, 4000)])
@pytest.mark.parametrize(
    "names", [SCHEMA, ["label", "text"], ["data"], ["ids"], ["double"], ["box", "data"]]
)
def test_mindspore_reads_our_files_as_it_does_its_own(tmp_path, names, text, data):
    schema = {name: SCHEMA[name] for name in names}
    for module in (ours, theirs):
        writer = small_writer(tmp_path / module.__name__, schema, kind=module.FileWriter)
        for each in long_rows(40, text, data):
            writer.write_raw_data([each])
        writer.commit()
    mine, other = str(tmp_path / ours.__name__), str(tmp_path / theirs.__name__)
    assert_same(in_mindspore(mine), in_mindspore(other), tolerance=1e-13)
    written = [{name: each[name] for name in names} for each in long_rows(40, text, data)]
    assert exactly(rows_read(ours, other)) == exactly(written)
    for found, expected in zip(rows_read(theirs, mine), written, strict=True):
        assert found.keys() == expected.keys()
        assert all(np.array_equal(found[name], expected[name]) for name in names)


def test_mindspore_reads_edge_values_exactly(tmp_path):
    doubles = [np.nan, np.inf, 1e-3, 1 / 3]
    rows = [{"x": x, "1st": 2**63 - 1, "a": "0\0'", "A": "", "data": b""} for x in doubles]
    types = {"x": "float64", "1st": "int64", "a": "string", "A": "string", "data": "bytes"}
    write(path := tmp_path / "a", rows, {name: {"type": kind} for name, kind in types.items()})
    assert exactly(rows_read(theirs, str(path))) == exactly(rows)
    np.testing.assert_array_equal([each["x"] for each in in_mindspore(path, ["x"])], doubles)
    assert in_mindspore(path, ["a"])[0]["a"] == "0\0'"


@pytest.mark.parametrize("index", [None, ["single", "label"]])
def test_mindspore_samples_by_our_index_in_a_set_with_empty_files(tmp_path, index):
    writer = small_writer(tmp_path / "a", SCHEMA, 12)
    if index:
        writer.add_index(index)
    writer.write_raw_data([row(n) | {"label": n % 3} for n in range(1, 10)])
    writer.commit()
    rows = in_mindspore(tmp_path / "a03", sampler=THEIRS.ds.PKSampler(2), shuffle=None)
    assert sorted(int(each["label"]) for each in rows) == [0, 0, 1, 1, 2, 2]
    assert len(in_mindspore(tmp_path / "a11", shuffle=True)) == 9


@pytest.mark.parametrize(("first", "second"), [(ours, theirs), (theirs, ours)])
def test_each_appends_to_the_files_of_the_other(tmp_path, first, second):
    rows = long_rows(30, 100, 4000)
    write(tmp_path / "a", rows[:20], SCHEMA, 2, kind=first.FileWriter)
    writer = second.FileWriter.open_for_append(path := str(tmp_path / "a0"))
    writer.write_raw_data(rows[20:])
    writer.commit()
    assert exactly(sorted(rows_read(ours, path), key=lambda each: each["label"])) == exactly(rows)
    same(lambda lib: lib.ds.MindDataset(path, ["label", "ids", "text", "box"], shuffle=False))


@pytest.mark.parametrize("columns", [None, [], ["text", "pairs", "big", "box"]])
def test_the_readers_agree(tmp_path, columns):
    rows = [row(n) | {"single": n / 8 + 0.1, "double": n + 0.25} for n in range(1, 7)]
    write(tmp_path / "a", rows, SCHEMA, 2, kind=theirs.FileWriter)
    for path in (str(tmp_path / "a1"), [str(tmp_path / "a1")]):
        assert_same(*(rows_read(module, path, columns=columns) for module in (ours, theirs)))
        mine, other = (module.FileReader(path, 1, columns) for module in (ours, theirs))
        assert_same((mine.schema(), mine.len()), (other.schema(), other.len()))
        other.close()


def test_mindspore_reads_the_stored_sample(tmp_path):
    for path in (Path(__file__).parents[1] / "stored").glob("format_3.mindrecord*"):
        shutil.copy(path, tmp_path)
    assert [int(each["label"]) for each in in_mindspore(tmp_path / "format_3.mindrecord")] == [
        0,
        1,
        2,
    ]


def test_save_gives_the_same_schema_and_rows(tmp_path):
    def source():
        for n in range(1, 5):
            numbers = [np.full(shape, n, kind) for kind in "?bBhHiIlLefd" for shape in [(), (n, 2)]]
            yield *numbers, np.arange(n), "é" * n, np.array(b"\xff" * n)

    def saved(lib):
        path = str(tmp_path / lib.ds.__name__)
        lib.ds.GeneratorDataset(source, [f"c{n}" for n in range(27)], shuffle=False).save(path)
        return ours.FileReader(path).schema(), in_mindspore(path)

    same(saved)


@pytest.mark.parametrize(
    ("values", "arguments"),
    [
        ([1], [0]),
        ([1], ["2"]),
        ([1], [1, "csv"]),
        ([1], [1, 3]),
        ([["a", "b"]], []),
        ([{"a": 1}], []),
        ([np.ones((2, 1)), np.ones((2, 2))], []),
    ],
)
def test_errors_of_save(tmp_path, values, arguments):
    def save(lib):
        data = lib.ds.GeneratorDataset([(value,) for value in values], ["x"], shuffle=False)
        data.save(str(tmp_path / ("ours" if lib is OURS else "theirs")), *arguments)

    same_error(save)


def with_schema(module):
    return small_writer("new", kind=module.FileWriter)


def schema_case(content):
    return lambda m: m.FileWriter("new").add_schema(content)


def written(module, *steps):
    writer = with_schema(module)
    writer.write_raw_data([row(1)])
    for step in steps:
        step(writer)


@pytest.mark.parametrize(
    "case",
    [
        *(lambda m, a=a: m.FileWriter(a) for a in ("", None, 3, "folder/")),
        *(lambda m, a=a: m.FileWriter("new", a) for a in (0, 1001, None, "2", 1.0)),
        lambda m: m.FileWriter("new", 1, 1),
        *map(schema_case, [{}, [1], {"a b": LABEL["label"]}, {"a": 1}, {"a": {}}]),
        *(schema_case({"a": {"type": kind}}) for kind in ("uint8", None)),
        *(schema_case({"a": {"type": "int32", "shape": s}}) for s in ((1,), [0], [-2], [-1, -1])),
        schema_case({"a": {"type": "string", "shape": [1]}}),
        schema_case({"a": {"type": "int32", "size": [1]}}),
        lambda m: m.FileWriter("new").add_schema(LABEL, 3),
        lambda m: with_schema(m).add_schema(LABEL),
        lambda m: m.FileWriter("new").add_index(["label"]),
        *(
            lambda m, a=a: with_schema(m).add_index(a)
            for a in ([], "label", [3], ["absent"], ["data"], ["label", "label"])
        ),
        *(lambda m, a=a: with_schema(m).set_page_size(a) for a in (1, 2**15 + 1, 2**29, "1")),
        *(lambda m, a=a: with_schema(m).set_header_size(a) for a in (1, 2**14 + 1, 2**28, 1e5)),
        *(lambda m, a=a: with_schema(m).write_raw_data(a) for a in ([], [{}], [1], (row(1),))),
        lambda m: with_schema(m).write_raw_data([row(1)], 1),
        lambda m: with_schema(m).write_raw_data([row(1) | {"data": bytes(2**15)}]),
        lambda m: m.FileWriter("new").write_raw_data([row(1)]),
        lambda m: m.FileWriter("new").commit(),
        lambda m: written(m, lambda w: w.write_raw_data([row(2)], True)),
        lambda m: written(m, lambda w: w.commit(), lambda w: w.commit()),
        lambda m: written(m, lambda w: w.commit(), lambda w: w.write_raw_data([row(2)])),
        lambda m: write("old", [row(1)], kind=m.FileWriter),
        lambda m: write("absent/new", [row(1)], kind=m.FileWriter),
        lambda m: m.FileWriter.open_for_append("absent"),
        *(lambda m, a=a: m.FileReader(a, 1) for a in ("absent", "", 3, [3], "old.db")),
        *(lambda m, a=a: m.FileReader("old", a) for a in (0, None, "1")),
        *(lambda m, a=a: m.FileReader("old", 1, a) for a in ("label", ["absent"])),
    ],
)
def test_errors_can_be_caught_by_the_same_name(tmp_path_factory, monkeypatch, case):
    def error_of(module):
        monkeypatch.chdir(tmp_path_factory.mktemp("errors"))
        write("old", [row(1)])
        with pytest.raises(Exception) as caught:
            case(module)
        return type(caught.value)

    assert error_of(theirs).__name__ in [kind.__name__ for kind in error_of(ours).__mro__]
