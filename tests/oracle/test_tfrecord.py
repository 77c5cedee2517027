import gzip
import inspect
import json
import zlib

import numpy as np
import pytest

from streamds.formats.tfrecord.writer import write_tfrecords
from tests.oracle.compare import OURS, THEIRS, same, same_error
from tests.tfrecords import example, floats, framed, ints, numbered, texts, write

NUMBERS = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"


def read(lib, *arguments, **options):
    # With more workers MindSpore interleaves files.
    options = {"shuffle": False, "num_parallel_workers": 1, **options}
    return lib.ds.TFRecordDataset(*arguments, **options)


def schema(lib, *columns):
    built = lib.ds.Schema()
    for column in columns:
        built.add_column(*column)
    return built


def schema_file(folder, columns, **others):
    return write(folder / "schema.json", json.dumps({"columns": columns, **others}).encode())


@pytest.fixture
def mixed(tmp_path):
    payloads = (
        example(
            n=ints(*range(-size, size), packed=size % 2),
            b=texts(*[b"a" * (count + 1) for count in range(size)]),
            F=floats(*[0.1] * size, packed=size % 2),
        )
        for size in range(4)
    )
    return write(tmp_path / "mixed", framed(*payloads))


@pytest.mark.parametrize("name", ["TFRecordDataset", "Schema"])
def test_signatures(name):
    def parameters(lib):
        found = inspect.signature(getattr(lib.ds, name).__init__).parameters.values()
        return [
            (each.name, getattr(each.default, "value", each.default))
            for each in found
            if each.kind is not each.KEYWORD_ONLY
        ]

    assert parameters(OURS) == parameters(THEIRS)


@pytest.mark.parametrize("names", [None, [], ["n", "b"]])
def test_without_a_schema(mixed, names):
    same(lambda lib: read(lib, mixed, columns_list=names))


@pytest.mark.parametrize("names", [None, ["F", "n"]])
@pytest.mark.parametrize("text_type", ["string", "uint8"])
def test_with_a_schema(mixed, names, text_type):
    columns = [("n", "int16"), ("b", text_type), ("F", "float64")]
    same(lambda lib: read(lib, mixed, schema(lib, *columns), names))


@pytest.mark.parametrize("dtype", NUMBERS.split())
def test_casts(tmp_path, dtype):
    # The floats have no shape, since with one MindSpore garbles those it casts to integers.
    path = write(tmp_path / "a", framed(example(i=ints(0, 1, 300, -1), f=floats(0, 0.5, 99.9))))
    same(lambda lib: read(lib, path, schema(lib, ("i", dtype, [2, -1]), ("f", dtype))))


@pytest.mark.parametrize("as_object", [False, True])
@pytest.mark.parametrize(
    "column",
    [{"rank": 0}, {"rank": 1}, {"rank": 2}, {"rank": 0, "shape": [1]}, {"rank": 1, "shape": []}],
)
def test_rank_and_shape_in_a_file(tmp_path, column, as_object):
    path = write(tmp_path / "a", framed(example(x=ints(1), t=texts(b"hi"))))
    columns = {"x": {"type": "int8", **column}, "t": {"type": "string", **column}}
    declared = schema_file(tmp_path, columns)
    same(lambda lib: read(lib, path, lib.ds.Schema(declared) if as_object else declared))


def test_rank_0_with_any_number_of_values(tmp_path, mixed):
    columns = [{"name": name, "type": "uint8", "rank": 0} for name in "nb"]
    same(lambda lib: read(lib, mixed, schema_file(tmp_path, columns)))


@pytest.mark.parametrize(("num_rows", "num_samples"), [(3, None), (3, 4), (0, None), (9, 0)])
def test_row_limits(tmp_path, num_rows, num_samples):
    path = write(tmp_path / "a", numbered(5))
    declared = schema_file(tmp_path, {"x": {"type": "int8", "rank": 1}}, numRows=num_rows)
    same(lambda lib: read(lib, path, declared, num_samples=num_samples))
    same(lambda lib: read(lib, path, declared, num_samples=num_samples).get_dataset_size())


@pytest.mark.parametrize(("shards", "equal"), [(1, False), (2, False), (2, True), (4, True)])
def test_shards(tmp_path, shards, equal):
    sizes = {"a": 10, "b": 3, "c": 1}
    paths = [write(tmp_path / name, numbered(size, 100 * size)) for name, size in sizes.items()]
    for rank in range(shards):
        options = {"num_shards": shards, "shard_id": rank, "shard_equal_rows": equal}
        same(lambda lib, options=options: read(lib, paths[::-1], **options))
        same(lambda lib, options=options: read(lib, paths, **options).get_dataset_size())


@pytest.mark.parametrize(
    ("kind", "compress"), [("GZIP", gzip.compress), ("ZLIB", zlib.compress), ("GZIP", bytes)]
)
def test_compression(tmp_path, kind, compress):
    path = write(tmp_path / "a", compress(numbered(5)))
    same(lambda lib: read(lib, path, compression_type=kind))


@pytest.mark.parametrize("with_schema", [False, True])
@pytest.mark.parametrize("name", ["all_types", "pyfunc", "three_images"])
def test_real_files(real_data, name, with_schema):
    folder = real_data / "tfrecord" / name
    declared = str(next(folder.glob("*.json"))) if with_schema else None
    same(lambda lib: read(lib, str(folder / "*.data"), declared))


def test_a_saved_file(tmp_path):
    row = {"i": np.arange(-2, 2), "f": np.ones(2, np.float32), "b": np.arange(3, dtype=np.uint8)}
    paths = write_tfrecords(tmp_path / "a", [row] * 3, 2)
    same(lambda lib: read(lib, paths))


def test_schema_json():
    def added(lib):
        return schema(lib, ("b", "int8"), ("a", lib.dtype.bool_, [2, -1]), ("c", "string", []))

    def parsed(lib):
        built = added(lib)
        built.parse_columns({"y": {"type": "int8", "rank": 1}, "x": {"type": "bool", "shape": [2]}})
        return built

    def loaded(lib):
        built = added(lib)
        built.from_json({"columns": {"x": {"type": "int8"}}, "numRows": 3, "datasetType": "TF"})
        return built

    for build in (added, parsed, loaded):
        assert build(OURS).to_json() == build(THEIRS).to_json()


@pytest.mark.parametrize(
    "case",
    [
        lambda lib: schema(lib, ("a", "foo")),
        lambda lib: schema(lib, ("a", 3)),
        lambda lib: schema(lib, ("", "int8")),
        lambda lib: schema(lib, (3, "int8")),
        lambda lib: schema(lib, ("a", "int8", 3)),
        lambda lib: schema(lib, ("a", "int8", ["b"])),
        lambda lib: lib.ds.Schema("absent.json"),
        lambda lib: lib.ds.Schema(3),
        lambda lib: lib.ds.Schema(__file__),
        lambda lib: lib.ds.Schema().parse_columns(3),
        lambda lib: lib.ds.Schema().parse_columns([{"type": "int8"}]),
        lambda lib: lib.ds.Schema().parse_columns([{"name": "a"}]),
        lambda lib: lib.ds.Schema().from_json(None),
        lambda lib: lib.ds.Schema().from_json({"columns": {}}),
        lambda lib: lib.ds.Schema().from_json({"columns": {"a": {"type": "foo"}}}),
        lambda lib: lib.ds.Schema().from_json({"columns": {"a": {"type": "int8"}}, "foo": 1}),
        lambda lib: lib.ds.Schema().from_json({"columns": {"a": {"type": "int8"}}, "numRows": -1}),
    ],
)
def test_bad_schemas(case):
    same_error(case)


@pytest.mark.parametrize(
    "columns",
    [
        [],
        [("absent", "int8")],
        [("n", "int8"), ("n", "int8")],
        [("n", "string")],
        [("n", "int8", [3])],
        [("n", "int8", [-1, -1])],
        [("b", "int32")],
    ],
)
def test_schemas_that_do_not_fit(mixed, columns):
    same_error(lambda lib: read(lib, mixed, schema(lib, *columns)))


@pytest.mark.parametrize(
    "options",
    [
        {"schema": 3},
        {"schema": "absent.json"},
        {"columns_list": "n"},
        {"columns_list": ["absent"]},
        {"columns_list": ["n", "n"]},
        {"num_samples": -1},
        {"num_parallel_workers": 0},
        {"num_parallel_workers": "2"},
        {"shuffle": "yes"},
        {"num_shards": 2},
        {"num_shards": 2, "shard_id": 2},
        {"shard_equal_rows": 1},
        {"compression_type": "gzip"},
        {"compression_type": 3},
    ],
    ids=str,
)
def test_bad_arguments(mixed, options):
    same_error(lambda lib: read(lib, mixed, **options))


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"this is a line of text",
        numbered(1) + framed(example(x=floats(1))),
    ],
)
def test_bad_files(tmp_path, content):
    path = write(tmp_path / "a", content)
    same_error(lambda lib: read(lib, path))
