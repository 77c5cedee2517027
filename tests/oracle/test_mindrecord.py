import inspect

import numpy as np
import pytest
from mindspore.mindrecord import FileWriter

from tests.labelled_files import edit_mindrecord_header
from tests.oracle.compare import OURS, same, same_error

SCHEMA = {
    "label": {"type": "int32"},
    "big": {"type": "int64"},
    "single": {"type": "float32"},
    "double": {"type": "float64"},
    "Name": {"type": "string"},
    "ids": {"type": "int64", "shape": [-1]},
    "pairs": {"type": "int32", "shape": [-1, 2]},
    "box": {"type": "float32", "shape": [2, 2]},
    "wave": {"type": "float64", "shape": [-1]},
}
PADDING = {"columns_list": ["label"], "padded_sample": {"label": -1}}


def random_rows(count, seed=0, text=50, numbers=20):
    random = np.random.default_rng(seed)

    def integers(length, dtype):
        limits = np.iinfo(dtype)
        whole = random.integers(limits.min, limits.max, length, dtype)
        return whole >> random.integers(0, limits.bits, length, dtype)

    return [
        {
            "label": n,
            "big": int(integers(1, np.int64)[0]),
            "single": random.normal(),
            "double": random.normal(),
            "Name": "é" * random.integers(text),
            "ids": integers(random.integers(1, numbers), np.int64),
            "pairs": integers(2 * random.integers(1, 9), np.int32).reshape(-1, 2),
            "box": random.random((2, 2), np.float32),
            "wave": random.random(random.integers(1, numbers)),
        }
        for n in range(count)
    ]


def write(path, schema, batches, files=1):
    writer = FileWriter(str(path), files)
    writer.set_header_size(2**16)
    writer.set_page_size(2**15)
    writer.add_schema(schema)
    for batch in batches:
        writer.write_raw_data([{name: row[name] for name in schema} for row in batch])
    writer.commit()
    return str(path)


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    stem = write(tmp_path_factory.mktemp("mindrecord") / "set", SCHEMA, [random_rows(10)], 3)
    return [f"{stem}{number}" for number in range(3)]


def test_signature():
    def parameters(lib):
        found = inspect.signature(lib.ds.MindDataset.__init__).parameters.values()
        return [(each.name, each.default) for each in found if each.name != "storage_options"]

    same(parameters)


@pytest.mark.parametrize(("text", "numbers"), [(20, 900), (3000, 20), (900, 400)])
@pytest.mark.parametrize("step", [7, 150])
def test_many_pages_written_in_steps_then_appended_to(tmp_path, text, numbers, step):
    rows = random_rows(170, step, text, numbers)
    batches = [rows[start : min(start + step, 150)] for start in range(0, 150, step)]
    if text == 3000:  # The writer needs each row group's scalars to fit in one page.
        batches = [[row] for row in rows[:150]]
    first = write(tmp_path / "set", SCHEMA, batches, 2) + "0"
    same(lambda lib: lib.ds.MindDataset(first, shuffle=False))
    writer = FileWriter.open_for_append(first)
    writer.write_raw_data(rows[150:])
    writer.commit()
    same(lambda lib: lib.ds.MindDataset(first, shuffle=False))


@pytest.mark.parametrize("names", [["label"], ["ids"], ["box"], ["pairs", "wave"], ["Name", "ids"]])
@pytest.mark.parametrize("files", [1, 12])
def test_schemas_of_few_fields_and_sets_with_empty_files(tmp_path, names, files):
    path = write(tmp_path / "a", {name: SCHEMA[name] for name in names}, [random_rows(5)], files)
    same(lambda lib: lib.ds.MindDataset(path + "03" * (files > 1), shuffle=False))


def test_a_renamed_set_of_twelve(tmp_path):
    write(tmp_path / "old", SCHEMA, [random_rows(24)], 12)
    for number in range(12):
        (tmp_path / f"old{number:02}").rename(tmp_path / f"new{number:02}")
    data = OURS.ds.MindDataset(tmp_path / "new01", ["label"], shuffle=False)
    assert [int(label) for (label,) in data] == list(range(24))


def test_version_2_has_plain_integers(tmp_path):
    rows = [{"ids": np.arange(n, n + 3).view(np.float64)} for n in range(4)]
    path = write(tmp_path / "a", {"ids": SCHEMA["wave"]}, [rows])

    def as_version_2(header):
        header["version"] = "2.0"
        header["schema"][0]["schema"]["ids"]["type"] = "int64"

    edit_mindrecord_header(tmp_path / "a", as_version_2)
    same(lambda lib: lib.ds.MindDataset(path, shuffle=False))


def test_bytes_have_the_same_content(tmp_path):
    rows = [{**row, "data": b"\0\1" * row["label"]} for row in random_rows(5)]
    path = write(tmp_path / "a", {**SCHEMA, "data": {"type": "bytes"}}, [rows])

    def contents(lib):
        data = lib.ds.MindDataset(path, ["data"], shuffle=False)
        cells = (cell for (cell,) in data.create_tuple_iterator(output_numpy=True))
        return [cell.tobytes() if lib is OURS else cell.item() for cell in cells]

    same(contents)


@pytest.mark.parametrize(
    "options",
    [
        {"columns_list": ["wave", "label"]},
        {"columns_list": []},
        {"num_samples": 4},
        {"num_samples": 0},
        {"num_samples": 30},
        *({"num_shards": 4, "shard_id": n} for n in range(4)),
        {"num_shards": 13, "shard_id": 12},
        {"num_shards": 4, "shard_id": 1, "num_samples": 2},
        {**PADDING, "num_padded": 3},
        {**PADDING, "num_padded": 0, "num_shards": 4, "shard_id": 3},
        *({**PADDING, "num_padded": 6, "num_shards": 4, "shard_id": n} for n in range(4)),
        {"columns_list": list(SCHEMA), "padded_sample": random_rows(1)[0], "num_padded": 1},
    ],
)
def test_arguments(three, options):
    same(lambda lib: lib.ds.MindDataset(three[1], shuffle=False, **options))
    same(lambda lib: lib.ds.MindDataset(three[1], shuffle=False, **options).get_dataset_size())


@pytest.mark.parametrize("numbers", [[1], [2, 0], [2, 2]])
def test_lists_of_files(three, numbers):
    same(lambda lib: lib.ds.MindDataset([three[n] for n in numbers], shuffle=False))


@pytest.mark.parametrize(
    "sampler",
    [
        lambda ds: ds.SequentialSampler(2, 3),
        lambda ds: ds.SubsetSampler([3, 1]),
        lambda ds: ds.DistributedSampler(4, 3, False),
    ],
)
def test_samplers(three, sampler):
    same(lambda lib: lib.ds.MindDataset(three[0], sampler=sampler(lib.ds)))


def test_padding_with_a_sampler_and_num_classes(three):
    def padded(lib):
        sampler = lib.ds.DistributedSampler(4, 3, False)
        return lib.ds.MindDataset(three[0], sampler=sampler, num_padded=2, **PADDING)

    same(padded)
    same(lambda lib: lib.ds.MindDataset(three[0]).num_classes())


@pytest.mark.parametrize(
    "options",
    [
        {"dataset_files": 3},
        {"dataset_files": []},
        {"dataset_files": "missing"},
        {"dataset_files": ["missing"]},
        {"columns_list": ["missing"]},
        {"shuffle": 1},
        {"num_shards": 2},
        {"num_shards": 2, "shard_id": 2},
        {"num_samples": -1},
        {"num_padded": 2},
        PADDING,
        {**PADDING, "num_padded": -1},
        {**PADDING, "num_padded": 1, "num_shards": 4, "shard_id": 0},
        {**PADDING, "num_padded": 1, "columns_list": None},
        *({**PADDING, "num_padded": 1, "padded_sample": s} for s in ({}, [1], {"label": "x"})),
    ],
)
def test_errors(three, options):
    same_error(lambda lib: lib.ds.MindDataset(**{"dataset_files": three[0], **options}))


def test_errors_with_a_shuffle_mode(three):
    same_error(lambda lib: lib.ds.MindDataset(three, shuffle=lib.ds.Shuffle.FILES, num_samples=1))
    same_error(
        lambda lib: lib.ds.MindDataset(
            three, shuffle=lib.ds.Shuffle.FILES, sampler=lib.ds.SequentialSampler()
        )
    )
