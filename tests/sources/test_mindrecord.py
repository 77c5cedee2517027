import json
import shutil

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds.formats.errors import FormatError
from streamds.formats.mindrecord.reader import MAX_OPEN_FILES, opener
from tests.labelled_files import edit_mindrecord_header, write_mindrecord, write_mindrecord_set
from tests.support import rows, rows_then_error, values

LABEL = {"label": {"type": "int32"}}
MIXED = {
    "name": {"type": "string"},
    "label": {"type": "int32"},
    "score": {"type": "float32"},
    "ids": {"type": "int64", "shape": [-1]},
    "box": {"type": "float64", "shape": [-1, 2]},
    "data": {"type": "bytes"},
}
PADDING = {"columns_list": ["label"], "padded_sample": {"label": -1}}


def mixed_row(n):
    return {
        "name": f"é{n}",
        "label": n,
        "score": n / 4,
        "ids": [n, -300, 70_000, -(2**40)][: 1 + n % 4],
        "box": [[n, 0.5]] * (1 + n % 2),
        "data": bytes([n]) + bytes(n),
    }


def labels(start, stop):
    return [{"label": n} for n in range(start, stop)]


@pytest.fixture
def mixed(tmp_path):
    return write_mindrecord(tmp_path / "mixed", MIXED, list(map(mixed_row, range(10))))


@pytest.fixture
def three(tmp_path):
    files = [labels(0, 3), labels(3, 6), labels(6, 10)]
    return write_mindrecord_set(tmp_path / "set", LABEL, files, group_rows=2)


def in_order(files, *arguments, **options):
    return ds.MindDataset(files, *arguments, shuffle=False, **options)


@pytest.mark.parametrize("version", ["2.0", "3.0"])
def test_every_type_of_field_is_read(tmp_path, version):
    written = list(map(mixed_row, range(10)))
    read = rows(in_order(write_mindrecord(tmp_path / "a", MIXED, written, version=version)))
    assert list(read[0]) == sorted(MIXED)
    assert [cell.dtype for cell in read[0].values()] == ["f8", "u1", "i8", "i4", "U2", "f4"]
    assert [{name: cell.tolist() for name, cell in row.items()} for row in read] == [
        {**row, "data": list(row["data"])} for row in written
    ]


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=9), max_size=12),
    st.integers(1, 5),
)
def test_packed_integers_come_back_exactly(tmp_path_factory, arrays, group_rows):
    path, schema = tmp_path_factory.mktemp("packed") / "a", {"ids": MIXED["ids"]}
    write_mindrecord(path, schema, [{"ids": ids} for ids in arrays], group_rows=group_rows)
    assert values(in_order(path)) == arrays


def test_a_row_can_be_indexed(mixed):
    data = ds.MindDataset(mixed, ["name", "ids"], shuffle=False, num_shards=2, shard_id=1)
    assert [cell.tolist() for cell in data[2]] == ["é5", [5, -300]]
    with pytest.raises(IndexError, match="outside the dataset's 5 rows"):
        data[5]


def test_rows_may_be_changed_in_place(mixed):
    data = in_order(mixed, ["data"], padded_sample={"data": b"\1"}, num_padded=2)
    for row in rows(data):
        row["data"] += 1
    assert values(data)[-3:] == [[9] + [0] * 9, [1], [1]]


def test_columns_list_picks_and_orders(mixed):
    assert list(rows(in_order(mixed, ["score", "ids"]))[0]) == ["score", "ids"]
    assert list(rows(in_order(mixed, []))[0]) == sorted(MIXED)
    assert "no column 'lable'" in str(rows_then_error(in_order(mixed, ["lable"]))[1])


def test_one_path_reads_its_set_and_a_list_only_its_files(three):
    assert values(in_order(three[1])) == list(range(10))
    assert values(in_order([three[2], str(three[0])])) == [6, 7, 8, 9, 0, 1, 2]
    assert len(ds.MindDataset(three[0])) == 10


@pytest.mark.parametrize(
    ("name", "expected"),
    [("", range(10)), ("set*", range(10)), ("set{0..1}", range(6)), ("set[1]", range(3, 6))],
)
def test_a_folder_a_pattern_or_braces_read_just_their_files(three, tmp_path, name, expected):
    for path in three:
        path.with_suffix(".db").write_bytes(b"SQLite")
    assert values(in_order(tmp_path / name)) == list(expected)
    assert values(in_order([three[2], tmp_path / name])) == [6, 7, 8, 9, *expected]


def test_a_folder_is_read_without_a_word_about_its_indexes(real_data, tmp_path):
    for path in real_data.glob("mindrecord/mixed.mindrecord*"):
        shutil.copy(path, tmp_path)
    assert len(ds.MindDataset(tmp_path)) == len(ds.MindDataset(tmp_path / "mixed.mindrecord0"))


@pytest.mark.filterwarnings("ignore:.*bad rows are listed")
@pytest.mark.parametrize(("mode", "expected"), [("SKIP", [0, 2]), ("REPLACE", [0, 0, 2])])
def test_a_damaged_row_is_a_bad_row_but_a_cut_is_not(tmp_path, mode, expected):
    path = write_mindrecord(tmp_path / "a", LABEL, labels(0, 3))
    path.write_bytes(path.read_bytes().replace(b"label\x01", b"label\xc1"))
    assert rows_then_error(in_order(path))[1].row == 1
    ds.config.set_error_samples_mode(ds.ErrorSamplesMode[mode])
    iterator = iter(in_order(path))
    assert [int(label) for (label,) in iterator] == expected
    assert [(bad.file, bad.row) for bad in iterator.skipped] == [(str(path), 1)]
    assert values(ds.MindDataset(path, sampler=ds.SubsetSampler([2, 0, 1])))[:2] == [2, 0]
    path.write_bytes(path.read_bytes()[:-1])
    assert "cut off" in str(rows_then_error(in_order(path))[1])


def test_files_without_rows_are_passed_over(tmp_path):
    paths = write_mindrecord_set(tmp_path / "a", LABEL, [[], labels(0, 2), [], labels(2, 3), []])
    assert values(in_order(paths[0])) == [0, 1, 2]
    assert values(ds.MindDataset(paths[:1])) == []


@pytest.mark.parametrize("pattern", ["set{}", "train.mindrecord{}", "v1_{}.mr"])
def test_a_set_may_be_moved_and_renamed(three, tmp_path, pattern):
    (tmp_path / "moved").mkdir()
    moved = [path.rename(tmp_path / "moved" / pattern.format(n)) for n, path in enumerate(three)]
    assert values(in_order(moved[1])) == list(range(10))


def test_a_single_file_may_have_any_name(mixed):
    assert len(ds.MindDataset(mixed.rename(mixed.with_name("other")))) == 10


def test_recorded_folders_are_ignored(three):
    for path in three:
        addresses = [f"/elsewhere/{each.name}" for each in three]
        edit_mindrecord_header(path, lambda h, new=addresses: h.update(shard_addresses=new))
    assert values(in_order(three[0])) == list(range(10))


def test_an_incomplete_set_is_an_error(three):
    three[2].unlink()
    assert "'set2' is not beside it" in str(rows_then_error(in_order(three[0]))[1])
    shutil.copy(three[1], three[2])
    assert "not file 2 of the set" in str(rows_then_error(in_order(three[0]))[1])
    alone = three[1].rename(three[1].with_name("alone"))
    assert "pass a list" in str(rows_then_error(in_order(alone))[1])
    assert values(in_order([alone])) == [3, 4, 5]


def test_listed_files_must_have_the_same_fields(three, mixed):
    _, error = rows_then_error(in_order([three[0], mixed]))
    assert error.file == str(mixed)
    assert "has 'label' (int32)" in str(error)


def test_shards_stride_and_wrap_round(three):
    shards = [values(in_order(three[0], num_shards=4, shard_id=n)) for n in range(4)]
    assert shards == [[0, 4, 8], [1, 5, 9], [2, 6, 0], [3, 7, 1]]


def epochs(data, count=12):
    ds.config.set_seed(1)
    iterator = data.create_tuple_iterator(num_epochs=count)
    return [values(iterator) for _ in range(count)]


def file_of(label):
    return min(label // 3, 2)


@pytest.mark.parametrize("shuffle", [None, True, ds.Shuffle.GLOBAL, ds.Shuffle.PARTIAL])
def test_a_full_shuffle_mixes_files(three, shuffle):
    first, second = epochs(ds.MindDataset(three[0], shuffle=shuffle), 2)
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second
    assert np.count_nonzero(np.diff(list(map(file_of, first)))) > 2


def test_shuffling_files_keeps_each_in_order(three):
    orders = epochs(ds.MindDataset(three[0], shuffle=ds.Shuffle.FILES))
    assert len(set(map(tuple, orders))) > 2
    for order in orders:
        files = dict.fromkeys(map(file_of, order))
        assert order == [n for file in files for n in range(10) if file_of(n) == file]


def test_shuffling_within_files_keeps_their_order(three):
    orders = epochs(ds.MindDataset(three[0], shuffle=ds.Shuffle.INFILE))
    assert len(set(map(tuple, orders))) > 2
    for order in orders:
        assert sorted(order) == list(range(10))
        assert order == sorted(order, key=file_of)


@pytest.mark.parametrize("shuffle", [False, True, ds.Shuffle.FILES, ds.Shuffle.INFILE])
def test_padded_shards_hold_each_real_row_once(three, shuffle):
    options = {"shuffle": shuffle, "num_shards": 4, "num_padded": 2, **PADDING}
    shards = [values(ds.MindDataset(three[0], shard_id=n, **options)) for n in range(4)]
    assert list(map(len, shards)) == [3] * 4
    assert sorted(np.ravel(shards)) == [-1, -1, *range(10)]


def test_padding_takes_the_types_and_shapes_of_the_schema(mixed):
    sample = {**mixed_row(1), "score": 2, "box": np.arange(4), "label": np.array(7), "extra": 0}
    *_, real, pad = rows(in_order(mixed, sorted(MIXED), padded_sample=sample, num_padded=1))
    assert [cell.dtype for cell in pad.values()] == [cell.dtype for cell in real.values()]
    assert (pad["box"].tolist(), pad["label"], pad["score"]) == ([[0, 1], [2, 3]], 7, 2)


@pytest.mark.parametrize(
    "sample",
    [{"label": 1.5}, {"label": 2**31}, {"name": 1}, {"box": [1]}, {"ids": [0.5]}, {"data": "a"}],
)
def test_padding_that_does_not_suit_the_schema_is_refused(mixed, sample):
    _, error = rows_then_error(in_order(mixed, list(sample), padded_sample=sample, num_padded=1))
    assert "padded_sample does not suit" in str(error)


def test_padding_must_even_out_the_shards(three):
    data = in_order(three[0], num_shards=4, shard_id=0, num_padded=1, **PADDING)
    assert "num_padded=2 would" in str(rows_then_error(data)[1])


def test_samplers_pick_rows(three):
    assert values(ds.MindDataset(three[0], sampler=ds.SubsetSampler([7, 1]))) == [7, 1]


def test_pk_sampler_goes_by_a_column_that_need_not_be_read(tmp_path):
    written = [{**mixed_row(n), "name": "ab"[n % 2]} for n in range(10)]
    path = write_mindrecord(tmp_path / "a", MIXED, written)
    data = ds.MindDataset(path, ["label"], sampler=ds.PKSampler(2, class_column="name"))
    assert [label % 2 for label in values(data)] == [0, 0, 1, 1]


def test_threads_give_the_same_rows_and_leave_no_file_open(tmp_path):
    files = [labels(20 * n, 20 * n + 20) for n in range(40)]
    paths = write_mindrecord_set(tmp_path / "a", LABEL, files)
    one, four = (epochs(ds.MindDataset(paths[0], num_parallel_workers=n), 1) for n in (1, 4))
    assert one == four
    assert sorted(one[0]) == list(range(800))
    assert not [f for f in psutil.Process().open_files() if f.path.startswith(str(tmp_path))]
    with opener() as open_file:
        opened = [open_file(str(path)) for path in paths]
        assert sum(not file.closed for file in opened) == MAX_OPEN_FILES


def test_a_later_error_names_the_file_of_its_row(three):
    _, error = rows_then_error(in_order(three[0]).map(lambda x: 1 // int(x - 3)))
    assert error.file == str(three[1])


def test_a_cut_off_file_gives_its_good_rows_then_an_error(tmp_path):
    paths = write_mindrecord_set(
        tmp_path / "a", LABEL, [labels(0, 2), labels(2, 12)], group_rows=10
    )
    whole = paths[1].read_bytes()
    paths[1].write_bytes(whole[: -2 * 16 - 3])
    data = in_order(paths[0])
    delivered, error = rows_then_error(data)
    assert [row["label"] for row in delivered] == list(range(9))
    assert (error.file, error.row, error.__cause__.offset) == (str(paths[1]), 7, len(whole) - 48)
    assert "cut off" in str(error)
    assert len(data) == 12


def test_a_damaged_length_is_an_error_at_its_row(tmp_path):
    path = write_mindrecord(tmp_path / "a", {"data": MIXED["data"]}, [{"data": b"abc"}] * 3)
    before, row, after = path.read_bytes().rpartition(b"\3" + bytes(7) + b"abc")
    for length in (2, 4, 2**63):
        path.write_bytes(before + length.to_bytes(8, "little") + row[8:] + after)
        delivered, error = rows_then_error(in_order(path))
        assert (len(delivered), error.__cause__.offset) == (2, len(before))
        assert "length of record 2" in str(error)


def test_a_file_that_shrinks_after_use_is_an_error(mixed):
    data = in_order(mixed)
    rows(data)
    mixed.write_bytes(mixed.read_bytes()[:-1])
    assert "has changed" in str(rows_then_error(data)[1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cut off in its header"),
        (b"\x20" + bytes(7) + b'{"a"', "cut off in its header"),
        (b"SQLite format 3\0", "without .db"),
        (b"label,name\n1,cat\n", "not a MindRecord file"),
        (b"\xff" * 8 + b"{}", "over the limit"),
        ((10**5).to_bytes(8, "little") + b'{"a":' * 20_000, "header is damaged"),
    ],
    ids=["empty", "cut", "index", "text", "huge", "deep"],
)
def test_other_content_is_named(tmp_path, content, message):
    (tmp_path / "a").write_bytes(content)
    _, error = rows_then_error(ds.MindDataset(tmp_path / "a"))
    assert isinstance(error.__cause__, FormatError)
    assert message in str(error)
    assert error.file == str(tmp_path / "a")


@pytest.mark.parametrize(
    "edit",
    [
        lambda header: header.update(version="4.0"),
        lambda header: header.update(page_size=2**40),
        lambda header: header.pop("page"),
        lambda header: header["page"].pop(),
        lambda header: header["page"][0].update(end_row_id=2**40),
        lambda header: header["page"][-2].update(end_row_id=9),
        lambda header: header["schema"][0]["blob_fields"].pop(),
        lambda header: header["schema"][0]["schema"]["box"].update(shape=[-1, -1]),
    ],
)
def test_a_header_that_does_not_fit_the_file_is_an_error(mixed, edit):
    edit_mindrecord_header(mixed, edit)
    assert isinstance(rows_then_error(in_order(mixed))[1].__cause__, FormatError)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"dataset_files": 3}, TypeError, "dataset_files"),
        ({"dataset_files": []}, RuntimeError, "dataset_files"),
        ({"dataset_files": ["no such file"]}, ValueError, "dataset_files"),
        ({"columns_list": [1]}, TypeError, "columns_list"),
        ({"shuffle": 1}, TypeError, "shuffle"),
        ({"shuffle": ds.Shuffle.FILES, "num_samples": 2}, ValueError, "num_samples"),
        ({"num_padded": 1}, RuntimeError, "together"),
        (PADDING, RuntimeError, "together"),
        ({**PADDING, "num_padded": -1}, ValueError, "num_padded"),
        ({**PADDING, "num_padded": 1, "columns_list": None}, RuntimeError, "columns_list"),
        ({**PADDING, "num_padded": 1, "padded_sample": {}}, ValueError, "lacks"),
        ({**PADDING, "num_padded": 1, "padded_sample": [1]}, TypeError, "padded_sample"),
        ({"cache": object()}, ValueError, "cache"),
    ],
)
def test_wrong_arguments_fail_at_once(mixed, options, kind, message):
    with pytest.raises(kind, match=message):
        ds.MindDataset(**{"dataset_files": mixed, **options})


def test_a_real_set_gives_the_rows_that_mindspore_does(real_data):
    folder = real_data / "mindrecord"
    expected = map(json.loads, (folder / "mixed.expected.jsonl").read_text().splitlines())
    for row, wanted in zip(rows(in_order(folder / "mixed.mindrecord1")), expected, strict=True):
        assert list(row) == list(wanted)
        assert row.pop("data").tobytes().rstrip(b"\0").hex() == wanted["data"]["value"][0]
        for name, cell in row.items():
            assert cell.tolist() == wanted[name]["value"]
            assert cell.dtype.type == np.dtype(wanted[name]["dtype"]).type


def test_a_real_file_of_several_row_groups(real_data):
    read = rows(in_order(real_data / "mindrecord" / "one_blob.mindrecord"))
    expected = (real_data / "mindrecord" / "one_blob.expected.jsonl").read_text().splitlines()
    assert [(row["label"], row["data"].tobytes()) for row in read] == [
        (n, bytes([n + 1]) * (9000 + n)) for n in range(len(expected))
    ]
