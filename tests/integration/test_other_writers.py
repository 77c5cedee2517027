"""Files that other libraries write with their default settings read back equal with no options."""

import datetime as dt
import gzip
import io
import json
import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import streamds as ds
from tests.support import picture

datasets = pytest.importorskip("datasets")
duckdb = pytest.importorskip("duckdb")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
webdataset = pytest.importorskip("webdataset")

FLAT = {
    "id": [1, 2, 3, 4, 5, 2**53 + 1],
    "text": ["plain", 'a "b", c', "two\nlines", "naïve 猫 🐈\u2028", " a\tb; c\\ ", None],
    "score": [0.5, -1.25, None, 3.0, 0.0078125, 1e6],
    "count": [3, None, 0, -7, 12, 5],
    "ok": [True, False, True, None, False, True],
    "day": [dt.date(2024, 2, 29), dt.date(1969, 12, 31), None, *[dt.date(2000, 1, 1)] * 3],
    "label": [0, 0, 0, 1, 1, 2],
}
NESTED = {
    "id": [1, 2, 3, 4],
    "tokens": [[], [5, 6, 7], None, [8]],
    "tags": [["a", "猫"], [], ["b", None], ['"']],
    "boxes": [[[0.5, 1.5], [2.5, 3.5]], [[4.5]], [[5.5], [6.5, 7.5]], []],
    "meta": [
        {"by": "ann", "year": 2020},
        {"by": None, "year": 2021},
        None,
        {"by": "é", "year": None},
    ],
    "turns": [
        [{"role": "user", "text": "Hi\n"}, {"role": "bot", "text": "Hello"}],
        [{"role": "user", "text": None}],
        [],
        None,
    ],
}
TYPED = {
    "at": [dt.datetime(2024, 5, 6, 7, 8, 9, 123456), None],
    "zoned": [dt.datetime(2024, 5, 6, 7, tzinfo=dt.UTC), None],
    "price": [Decimal("12.50"), None],
    "raw": [b"\x00\xff\x00", None],
}
EPOCH = dt.datetime(1970, 1, 1)
DAYS = [day and (day - EPOCH.date()).days for day in FLAT["day"]]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)


def duck(options=""):
    def write(columns, path):
        settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        with duckdb.connect(config=settings) as connection:
            connection.register("data", pa.table(columns))
            connection.execute(f"COPY data TO '{path}' {options}")

    return write


def pandas_lines(columns, path):
    dates = {"day": lambda data: data["day"].map(str, "ignore")} if "day" in columns else {}
    pd.DataFrame(columns).assign(**dates).to_json(path, orient="records", lines=True)


# By the name of the file or folder, whose suffixes choose the compression.
CSV_WRITERS = {
    **{
        f"pandas.csv{suffix}": lambda data, path: pd.DataFrame(data).to_csv(path, index=False)
        for suffix in ["", ".gz", ".bz2", ".xz"]
    },
    "pandas.tsv": lambda data, path: pd.DataFrame(data).to_csv(path, sep="\t", index=False),
    "pandas-excel.csv": lambda data, path: pd.DataFrame(data).to_csv(
        path, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "polars.csv": lambda data, path: pl.DataFrame(data).write_csv(path),
    "polars.tsv": lambda data, path: pl.DataFrame(data).write_csv(path, separator="\t"),
    **{f"duckdb.csv{suffix}": duck() for suffix in ["", ".gz", ".zst"]},
    "duckdb.tsv": duck("(DELIMITER '\t')"),
    "duckdb-threads": duck("(FORMAT csv, PER_THREAD_OUTPUT)"),
    "datasets.csv": lambda data, path: datasets.Dataset.from_dict(data).to_csv(path),
}
JSON_WRITERS = {
    **{f"pandas.jsonl{suffix}": pandas_lines for suffix in ["", ".gz", ".bz2", ".xz"]},
    "polars.jsonl": lambda data, path: pl.DataFrame(data).write_ndjson(path),
    "polars.json": lambda data, path: pl.DataFrame(data).write_json(path),
    **{f"duckdb.jsonl{suffix}": duck("(FORMAT json)") for suffix in ["", ".gz", ".zst"]},
    "duckdb.json": duck("(FORMAT json, ARRAY)"),
    **{
        f"datasets.jsonl{suffix}": lambda data, path: datasets.Dataset.from_dict(data).to_json(path)
        for suffix in ["", ".gz"]
    },
}
PARQUET_WRITERS = {
    "pandas.parquet": lambda data, path: pd.DataFrame(data).to_parquet(path),
    "polars.parquet": lambda data, path: pl.DataFrame(data).write_parquet(path),
    "duckdb.parquet": duck(),
    "duckdb-v2.parquet": duck("(PARQUET_VERSION v2, COMPRESSION zstd)"),
    "datasets.parquet": lambda data, path: datasets.Dataset.from_dict(data).to_parquet(path),
}
PARTITION_WRITERS = {
    "pandas": lambda data, path: pd.DataFrame(data).to_parquet(
        path, partition_cols=["label", "place"]
    ),
    "polars": lambda data, path: pl.DataFrame(data).write_parquet(
        path, partition_by=["label", "place"]
    ),
    "duckdb": duck("(FORMAT parquet, PARTITION_BY (label, place))"),
}


def written(writers, name, columns, folder):
    writers[name](columns, str(folder / name))
    return folder / name


def read(source, path, **options):
    data = source(path, shuffle=False, **options)
    found = list(data.create_dict_iterator(num_epochs=1, output_numpy=True))
    assert data.get_dataset_size() == len(found)
    return found


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def plain(value):
    """In the form that both sides can have: a list of dicts is a dict of lists, and NaN is None."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        fields = {key: plain(each) for key, each in value.items()}
        return [] if all(each == [] for each in fields.values()) else fields
    if isinstance(value, list):
        if value and all(isinstance(each, dict) for each in value):
            return {key: [plain(each[key]) for each in value] for key in value[0]}
        return [plain(each) for each in value]
    return None if isinstance(value, float) and math.isnan(value) else value


def assert_equal(found, columns):
    assert [plain(row) for row in found] == [plain(row) for row in records(columns)]


@pytest.mark.parametrize("name", CSV_WRITERS)
def test_csv_gives_the_text_of_each_field(name, tmp_path):
    found = read(ds.CSVDataset, written(CSV_WRITERS, name, FLAT, tmp_path))
    parse = {"id": int, "text": str, "score": float, "count": float, "label": int}
    parse |= {"ok": lambda text: json.loads(text.lower()), "day": dt.date.fromisoformat}
    parsed = [{k: parse[k](str(v)) if str(v) else None for k, v in row.items()} for row in found]
    assert parsed == records(FLAT) and list(found[0]) == list(FLAT)


@pytest.mark.parametrize("name", CSV_WRITERS)
def test_csv_gives_typed_numbers(name, tmp_path):
    columns = {key: FLAT[key] for key in ["label", "score", "count"]}
    path = written(CSV_WRITERS, name, columns, tmp_path)
    assert_equal(read(ds.CSVDataset, path, column_defaults=[0, 0.0, 0.0]), columns)


def test_the_index_that_pandas_writes_by_default_is_a_column(tmp_path):
    pd.DataFrame({"word": ["a", "b"], "n": [5, 6]}).to_csv(tmp_path / "a.csv")
    found = [plain(row) for row in read(ds.CSVDataset, tmp_path / "a.csv")]
    assert [list(row.values()) for row in found] == [["0", "a", "5"], ["1", "b", "6"]]
    assert list(found[0])[1:] == ["word", "n"]


@pytest.mark.parametrize("as_is", [False, True])
@pytest.mark.parametrize("name", JSON_WRITERS)
def test_flat_json_is_equal(name, as_is, tmp_path):
    found = read(ds.JsonLinesDataset, written(JSON_WRITERS, name, FLAT, tmp_path), as_is=as_is)
    dates = [day and day.isoformat() for day in FLAT["day"]]
    if name.startswith("datasets"):  # The form of its dates depends on pandas's release.
        with (gzip.open if name.endswith(".gz") else open)(tmp_path / name, "rb") as file:
            dates = [json.loads(line)["day"] for line in file]
    assert_equal(found, FLAT | {"day": dates})


@pytest.mark.parametrize("name", JSON_WRITERS)
def test_nested_json_is_equal(name, tmp_path):
    path = written(JSON_WRITERS, name, NESTED, tmp_path)
    assert_equal(read(ds.JsonLinesDataset, path), NESTED)
    assert read(ds.JsonLinesDataset, path, as_is=True) == records(NESTED)


@pytest.mark.parametrize("name", PARQUET_WRITERS)
@pytest.mark.parametrize("columns", [FLAT, NESTED, TYPED], ids=["flat", "nested", "typed"])
def test_parquet_is_equal(columns, name, tmp_path):
    path = written(PARQUET_WRITERS, name, columns, tmp_path)
    found = read(ds.ParquetDataset, path, as_is=True)
    assert found == pq.read_table(path).to_pylist() == records(columns)
    if columns is TYPED:
        tick = dt.timedelta(microseconds=1)
        columns = {
            key: [(TYPED[key][0].replace(tzinfo=None) - EPOCH) // tick, None]
            for key in ["at", "zoned"]
        } | {"price": ["12.50", None], "raw": [[0, 255, 0], None]}
    if columns is FLAT:
        columns = FLAT | {"day": DAYS}
    assert_equal(read(ds.ParquetDataset, path), columns)


@pytest.mark.parametrize("as_is", [False, True])
@pytest.mark.parametrize("name", PARTITION_WRITERS)
def test_a_partitioned_folder_has_its_columns(name, as_is, tmp_path):
    columns = FLAT | {"place": ["Köln", "a/b=c", "New York", "Köln", "50%", "Köln"]}
    found = read(
        ds.ParquetDataset, written(PARTITION_WRITERS, name, columns, tmp_path), as_is=as_is
    )
    found.sort(key=lambda row: int(row["id"]))
    assert_equal(found, columns if as_is else columns | {"day": DAYS})


@pytest.mark.parametrize("name", PARTITION_WRITERS)
def test_a_null_partition_is_none(name, tmp_path):
    columns = {"id": [1, 2], "label": [7, 7], "place": ["Köln", None]}
    found = read(ds.ParquetDataset, written(PARTITION_WRITERS, name, columns, tmp_path))
    assert_equal(sorted(found, key=lambda row: int(row["id"])), columns)


def test_categories_and_the_index_of_a_filtered_frame_are_read(tmp_path):
    data = pd.DataFrame(
        {"kind": pd.Categorical(["a", "b", "a", "c"]), "n": pd.array([1, 2, None, 4])}
    )
    data.iloc[[0, 2, 3]].to_parquet(tmp_path / "a.parquet")
    expected = {"kind": ["a", "a", "c"], "n": [1, None, 4], "__index_level_0__": [0, 2, 3]}
    assert_equal(read(ds.ParquetDataset, tmp_path / "a.parquet"), expected)


def test_the_enums_and_arrays_of_polars_are_read(tmp_path):
    columns = {"kind": ["b", None], "word": ["x", "y"], "vector": [[0.5, 1.5], [2.5, 3.5]]}
    kinds = {"kind": pl.Enum(["a", "b"]), "word": pl.Categorical, "vector": pl.Array(pl.Float32, 2)}
    pl.DataFrame(columns, kinds).write_parquet(tmp_path / "a.parquet")
    assert_equal(read(ds.ParquetDataset, tmp_path / "a.parquet"), columns)
    assert read(ds.ParquetDataset, tmp_path / "a.parquet", as_is=True) == records(columns)


def pictures(count):
    return [np.roll(picture(), number, 0) for number in range(count)]


def test_the_images_and_features_of_datasets_are_read(tmp_path):
    images = [Image.fromarray(each) for each in pictures(2)]
    columns = {"image": images, "views": [images, []], "mask": [None, images[0]]}
    simple = {"label": [1, 0], "grid": [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]}
    features = {"image": datasets.Image(), "views": [datasets.Image()], "mask": datasets.Image()}
    features |= {"label": datasets.ClassLabel(names=["a", "b"])}
    features |= {"grid": datasets.Array2D((2, 2), "int32")}
    path = tmp_path / "train-00000-of-00001.parquet"
    datasets.Dataset.from_dict(columns | simple, datasets.Features(features)).to_parquet(path)
    assert read(ds.ParquetDataset, path, as_is=True) == pq.read_table(path).to_pylist()
    for as_is in False, True:
        data = ds.ParquetDataset(tmp_path, shuffle=False, as_is=as_is)
        decoded = data.map(ds.vision.Decode(), "image")
        found = list(decoded.create_dict_iterator(num_epochs=1, output_numpy=True))
        np.testing.assert_equal([row["image"] for row in found], pictures(2))
        assert_equal([{key: row[key] for key in simple} for row in found], simple)
        assert found[0]["mask"] is None and found[1]["mask"] is not None
    views = read(ds.ParquetDataset, path)[0]["views"]["bytes"]
    np.testing.assert_equal([np.array(Image.open(io.BytesIO(v))) for v in views], pictures(2))


@pytest.mark.parametrize("suffix", ["tar", "tar.gz"])
@pytest.mark.parametrize("named", ["", "shard-*", "shard-{000..002}.{suffix}"])
def test_the_shards_of_webdataset_are_equal(named, suffix, tmp_path):
    samples = [
        {
            "__key__": f"猫/{'long' * 30}/{number:04}",
            "png": image,
            "cls": number,
            "txt": FLAT["text"][number],
            "json": records(NESTED)[number % 4],
            "depth.npy": np.arange(number + 1.0),
        }
        for number, image in enumerate(pictures(5))
    ]
    with webdataset.ShardWriter(f"{tmp_path}/shard-%03d.{suffix}", 2, verbose=0) as writer:
        for sample in samples:
            writer.write(sample)
    found = read(ds.TarDataset, tmp_path / named.replace("{suffix}", suffix))
    decoders = {
        "png": ds.vision.Decode(),
        "json": lambda data: json.loads(data.tobytes()),
        "depth.npy": lambda data: np.load(io.BytesIO(data)),
    }
    decoded = [{k: decoders.get(k, plain)(v) for k, v in row.items()} for row in found]
    np.testing.assert_equal(decoded, samples)


def test_samples_of_webdataset_may_differ_in_their_files(tmp_path):
    first, second = pictures(2)
    with (tmp_path / "a.tar").open("wb") as file, webdataset.TarWriter(file, keep_meta=True) as tar:
        tar.write({"__key__": "a", "png": first, "txt": "only here"})
        tar.write({"__key__": "b", "ppm": second})
    found = read(ds.TarDataset, tmp_path / "a.tar", columns_list=["png;ppm", "txt"])
    images = [np.array(Image.open(io.BytesIO(row["png;ppm"]))) for row in found]
    np.testing.assert_equal(images, [first, second])
    assert [plain(row["txt"]) for row in read(ds.TarDataset, tmp_path / "a.tar")] == [
        "only here",
        None,
    ]
