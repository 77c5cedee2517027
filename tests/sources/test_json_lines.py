import contextlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds.core.cells import map_arrays, unboxed
from streamds.formats.errors import FormatError
from streamds.formats.json_cells import JsonType
from streamds.sources import json_lines
from tests.support import rows, rows_then_error, values


@pytest.fixture
def dataset(tmp_path):
    def write(*lines, **options):
        text = (line if isinstance(line, str) else json.dumps(line) for line in lines)
        (tmp_path / "a.jsonl").write_text("\n".join(text))
        return ds.JsonLinesDataset(tmp_path / "a.jsonl", shuffle=False, **options)

    return write


def plain(data):
    return [map_arrays(np.ndarray.tolist, row) for row in rows(data)]


def test_values_become_arrays_under_the_first_records_keys(dataset):
    record = {"z": 1, "f": 0.5, "b": True, "s": "abc", "m": [[1, 2], [3, 4]], "t": ["a", "bc"]}
    data = dataset(record, dict(reversed(record.items())))
    assert plain(data) == [record, record]
    for row in rows(data):
        assert list(row) == list(record)
        assert [cell.dtype for cell in row.values()] == ["i8", "f8", bool, "U3", "i8", "U2"]


def test_one_float_makes_a_key_float_on_every_line(dataset):
    data = dataset({"x": 1, "o": {"y": [1]}}, {"x": 1.5, "o": {"y": [0.5]}})
    (batch,) = rows(data.batch(2))
    assert (batch["x"].tolist(), batch["o"]["y"].tolist()) == ([1, 1.5], [[1], [0.5]])


def test_every_shard_finds_the_same_types(tmp_path):
    (tmp_path / "a").write_text('{"x": 1}')
    (tmp_path / "b").write_text('{"x": 1.5}')
    (row,) = rows(ds.JsonLinesDataset(tmp_path / "*", num_shards=2, shard_id=0))
    assert (row["x"].dtype, row["x"]) == (np.float64, 1)


def test_a_fraction_after_the_sample_is_an_error_not_rounded(dataset, monkeypatch):
    monkeypatch.setattr(json_lines, "SAMPLE_RECORDS", 2)
    delivered, error = rows_then_error(dataset(*({"x": x} for x in (1, 2, 3.0, 3.5))))
    assert [(row["x"].dtype, row["x"]) for row in delivered] == [(np.int64, x) for x in (1, 2, 3)]
    assert "line 4: 'x' has only integers in the first records, but 3.5" in str(error)


def test_null_is_nan_among_floats_and_none_in_an_object(dataset):
    first, second = plain(dataset({"x": None, "o": {"s": None}}, {"x": 0.5, "o": {"s": "a"}}))
    assert np.isnan(first["x"])
    assert (first["o"], second) == ({"s": None}, {"x": 0.5, "o": {"s": "a"}})


def test_an_empty_list_has_the_type_of_the_others(dataset):
    first, _ = rows(dataset({"i": [], "s": [], "o": []}, {"i": [1], "s": ["a"], "o": [{"k": 1}]}))
    cells = first["i"], first["s"], first["o"]["k"]
    assert [(cell.shape, cell.dtype.kind) for cell in cells] == [((0,), kind) for kind in "iUi"]


def test_a_list_of_objects_is_a_dict_of_arrays(dataset):
    data = dataset({"chat": [{"role": "user", "n": [1, 2]}, {"n": [3, 4], "role": "bot"}]})
    assert plain(data) == [{"chat": {"role": ["user", "bot"], "n": [[1, 2], [3, 4]]}}]


def test_columns_list_picks_and_orders_and_ignores_the_rest(dataset):
    data = dataset(
        {"a": 1, "b": 2, "c": None}, {"b": 4, "a": 3, "d": 2**70}, columns_list=["b", "a"]
    )
    assert [list(row.items()) for row in plain(data)] == [
        [("b", 2), ("a", 1)],
        [("b", 4), ("a", 3)],
    ]


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        (1, '{"x": true}', "holds integers, but has True"),
        (0.5, '{"x": "1"}', "holds floats, but has '1'"),
        (["a"], '{"x": ["a", 1]}', "holds text, but has 1"),
        ({"y": 1}, '{"x": {"y": "a"}}', "'x.y' holds integers"),
        (1, '{"x": 9223372036854775808}', "int64 cannot hold"),
        (0.5, '{"x": 9007199254740993}', "float64 cannot hold"),
        pytest.param(0.5, '{"x": 1' + "0" * 400 + "}", "float64 cannot hold", id="401 digits"),
        pytest.param(1, '{"x": 1' + "0" * 5000 + "}", "digits", id="5001 digits"),
        (0.5, '{"x": 1e999}', "range of float64"),
        (1, "{}", "'x' is missing"),
        (1, '{"x": 1, "y": 2}', "'y' is not in the first record"),
        (1, '{"x": 1, "x": 2}', "'x' 2 times"),
        (1, '{"x": 1', "not valid JSON"),
        (1, '{"x": 1}{"x": 1}', "one whole object"),
        (1, '[{"x": 1}]', "holds an array"),
        pytest.param(1, '{"x": ' + "[" * 100_000, "more than 32 levels", id="deep"),
    ],
)
def test_a_bad_record_comes_after_the_good_ones(dataset, good, bad, message):
    delivered, error = rows_then_error(dataset(*[{"x": good}] * 3, " ", bad, {"x": good}))
    assert (len(delivered), error.row) == (3, 3)
    assert error.file.endswith("a.jsonl")
    assert "line 5" in str(error)
    assert message in str(error)


def test_brackets_in_text_are_not_nesting(dataset):
    text = '\\"' + "[" * 100 + "\\"
    assert values(dataset({"x": text, "y": [[1]] * 50})) == [text]


def test_the_deepest_list_can_be_read(dataset):
    (row,) = rows(dataset('{"x": ' + "[" * 31 + "1" + "]" * 31 + "}"))
    assert row["x"].ndim == 31


@pytest.mark.parametrize(("line", "message"), [("", "no rows"), ("{}", "names no columns")])
def test_a_file_must_name_some_column(dataset, line, message):
    with pytest.raises(ds.PipelineError, match=message):
        rows(dataset(line))


def test_rows_are_writable_and_share_no_memory(dataset):
    data = dataset(*[{"x": [1, 2]}] * 3).map(lambda x: np.add(x, 1, out=x))
    assert values(data) == values(data) == [[2, 3]] * 3


SCALARS = st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("ab")


@settings(max_examples=150)
@given(st.lists(st.recursive(SCALARS, st.lists, max_leaves=4), min_size=1, max_size=3))
def test_values_are_exact_or_refused(column):
    kind = JsonType("x")
    kind.learn(column)
    with contextlib.suppress(FormatError):
        assert [unboxed(map_arrays(np.ndarray.tolist, c)) for c in kind.column(column)] == column


def test_ranks_are_dealt_other_files_in_each_epoch_and_together_have_them_all(tmp_path):
    for number in range(8):
        (tmp_path / f"{number}.jsonl").write_text(f'{{"file": {number}}}\n' * (number + 1))
    ranks = [ds.JsonLinesDataset(f"{tmp_path}/*", num_shards=4, shard_id=rank) for rank in range(4)]
    firsts = set()
    for epoch in range(8):
        for rank in ranks:
            rank.set_epoch(epoch)
        sizes, shares = [rank.get_dataset_size() for rank in ranks], list(map(values, ranks))
        assert sizes == list(map(len, shares))
        assert sorted(file for share in shares for file in set(share)) == list(range(8))
        firsts.add(frozenset(shares[0]))
    assert firsts == {frozenset({file, file + 4}) for file in range(4)}
