"""CSVDataset and TextFileDataset against MindSpore's."""

import inspect

import pytest

from tests.oracle.compare import OURS, THEIRS, same, same_error

# With more workers, MindSpore takes rows from several files in turn.
IN_ORDER = {"shuffle": False, "num_parallel_workers": 1}
SOURCES = ["CSVDataset", "TextFileDataset"]


@pytest.fixture
def case(tmp_path):
    def write(source, *contents, **options):
        paths = [tmp_path / f"{number}.txt" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        files = [str(path) for path in reversed(paths)]
        return lambda lib: getattr(lib.ds, source)(files, **IN_ORDER | options)

    return write


@pytest.mark.parametrize("source", SOURCES)
def test_signatures(source):
    def positional(lib):
        parameters = inspect.signature(getattr(lib.ds, source).__init__).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind is not p.KEYWORD_ONLY]

    assert positional(OURS) == positional(THEIRS)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("b,a\n1,é\n", {}),
        ("a,b\r\n\r\n1,2\r\n\r\n3,4", {}),
        ("a,b\n1,\n,2\n3,", {}),
        ('a,b\n"x ""y""","l\r\n\nm"\n"1,2",""\n', {}),
        ("a,b\n 1 , 2\n", {}),
        (",a\n1,2\n", {}),
        ('a\n1\n \n""\n2\n', {}),
        ("a;b\n1,5;2\n", {"field_delim": ";"}),
        ("a b\n1 2\n", {"field_delim": " "}),
        ("a,b\n1,2\n", {"field_delim": None}),
        ("a,b\n1,2\n", {"column_names": ("x", "y")}),
        ("a;b\n1;2\n", {"column_names": ["x"]}),
        ("a,b\n1,2\n", {"column_names": [], "column_defaults": []}),
        ("a,b\n1,2\n", {"column_defaults": [True]}),
        ('a,b\n +1 ,\n"7",x\n007,\n-2147483648,\n2.0,\n', {"column_defaults": [5, "d"]}),
        ("a\n1\n0.1\n 1.5 \nnan\n-Infinity\n.5\n1e38\n16777217\n", {"column_defaults": [5.0]}),
    ],
)
def test_csv_rows(case, content, options):
    build = case("CSVDataset", content, **options)
    same(build)
    same(lambda lib: build(lib).get_dataset_size())
    same(lambda lib: build(lib).batch(2))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("", {}),
        ("a,b\n", {}),
        ("a,b\n1\n", {}),
        ("a,b\n1,2,3\n", {}),
        ("a,a\n1,2\n", {}),
        ('a,b\n"x"y,2\n', {}),
        ('a,b\n"x,2\n', {}),
        (b"a\n\xe9\n", {}),
        *(
            (f"a,b\n{value},z\n", {"column_defaults": [default, ""]})
            for value, default in [("", 1), ("x", 1), ("2147483648", 1), ("1e39", 1.0)]
        ),
        *(("a,b\n1,2\n", {"column_defaults": d}) for d in [[1, 2, 3], [None], (1, 2), [b"x"]]),
        *(("a,b\n1,2\n", {"column_names": n}) for n in [["x"], "x", ["x", "x"], ["", "y"], [1]]),
        *(("a,b\n1,2\n", {"field_delim": d}) for d in ["", "ab", '"', "\n", "\r", 1]),
    ],
)
def test_csv_errors(case, content, options):
    same_error(case("CSVDataset", content, **options))


@pytest.mark.parametrize("second", ["c,d\n3,4\n", ""])
def test_csv_headers_that_differ(case, second):
    same_error(case("CSVDataset", "a,b\n1,2\n", second))


@pytest.mark.parametrize("content", ["a\n\nb\n", "a\n \n\t\n b é ", "a\x0cb\u2028c\n", '"a,\nb"\n'])
def test_text_rows(case, content):
    same(case("TextFileDataset", content, "", "last"))


@pytest.mark.parametrize("content", ["", "\n", b"\xe9\n"])
def test_text_errors(case, content):
    same_error(case("TextFileDataset", content))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("num_samples", [None, 0, 2])
@pytest.mark.parametrize("num_shards", [1, 2, 3, 5])
def test_shards(case, source, num_samples, num_shards):
    # MindSpore loses the last record of a one-column CSV file that has no final line break.
    files = "h\na0\na1\na2\na3\n", "h\nb0\n\nb1\n", "h\nc0\n"
    for shard_id in range(num_shards):
        shard = {"num_shards": num_shards, "shard_id": shard_id}
        build = case(source, *files, num_samples=num_samples, **shard)
        same(build)
        same(lambda lib, build=build: build(lib).get_dataset_size())


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "options",
    [
        {"num_samples": -1},
        {"shuffle": 1},
        {"num_shards": 2},
        {"num_shards": 2, "shard_id": 2},
        {"num_parallel_workers": 0},
    ],
)
def test_bad_arguments(case, source, options):
    same_error(case(source, "a\n1\n", **options))
