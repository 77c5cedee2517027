import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamds as ds
from streamds.core.cells import map_arrays
from streamds.formats import blocks
from streamds.sources import json_lines
from streamds.sources.shared import file_stream
from tests.model import examples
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


def test_a_late_float_makes_a_key_float_only_if_it_is_a_fraction(dataset, monkeypatch):
    monkeypatch.setattr(json_lines, "SAMPLE_RECORDS", 2)
    assert repr(values(dataset(*({"x": x} for x in (1, 2, 3.0))))) == "[1, 2, 3]"
    assert repr(values(dataset(*({"x": x} for x in (1, 2, 3.5))))) == "[1.0, 2.0, 3.5]"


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
        pytest.param(1, '{"x": 1' + "0" * 5000 + "}", "digits", id="5001 digits"),
        (0.5, '{"x": 1e999}', "range of float64"),
        (1, '{"x": 1, "x": 2}', "'x' 2 times"),
        (1, '{"x" : 1, "x" : "a :"}', "'x' 2 times; pass as_is=True"),
        (1, r'{"x": {"y": 1, "y": "\u003a"}}', "'y' 2 times"),
        (1, '{"x": 1', "not valid JSON"),
        (1, '{"x": 1}{"x": 1}', "one whole object"),
        (1, '[{"x": 1}]', "holds an array"),
        pytest.param(1, '{"x": ' + "[" * 100_000, "more than 32 levels", id="deep"),
        pytest.param(1, '{"x": ' + "[" * 32 + "]" * 32 + "}", "more than 32", id="33 deep"),
    ],
)
def test_a_bad_record_comes_after_the_good_ones(dataset, good, bad, message):
    delivered, error = rows_then_error(dataset(*[{"x": good}] * 3, " ", bad, {"x": good}))
    assert (len(delivered), error.row) == (3, 3)
    assert error.file.endswith("a.jsonl")
    assert "line 5" in str(error)
    assert message in str(error)


@pytest.mark.parametrize("at_once", [3, 2**19])
def test_brackets_in_text_are_not_nesting(dataset, monkeypatch, at_once):
    monkeypatch.setattr("streamds.formats.json_objects._CHARACTERS_AT_ONCE", at_once)
    text = '\\"' + "[" * 100 + "\\"
    assert values(dataset({"x": text, "y": [[1]] * 50})) == [text]
    deep = {"x": "]" * 100, "y": json.loads('{"]": ' * 32 + "1" + "}" * 32)}
    assert "more than 32 levels" in str(rows_then_error(dataset(deep))[1])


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


@pytest.mark.parametrize("as_is", [False, True])
def test_a_key_that_a_line_lacks_is_a_null(dataset, as_is):
    found = plain(dataset({}, {"s": "a", "f": 0.5}, {"n": 1, "l": [1]}, as_is=as_is))
    nulls = {"s": None, "f": None if as_is else np.nan, "n": None, "l": None}
    assert repr(found) == repr([nulls, nulls | {"s": "a", "f": 0.5}, nulls | {"n": 1, "l": [1]}])


def test_a_key_that_a_line_lacks_is_filled(dataset):
    assert values(dataset({}, {"x": "a"}, fill_nulls={"x": "?"})) == ["?", "a"]


@pytest.mark.parametrize(
    ("early", "late", "dtype"), [(1, 0.5, "f8"), ([], [1], "i8"), ([1], [0.5], "f8")], ids=str
)
def test_a_late_value_in_a_small_file_decides_the_type(dataset, early, late, dtype):
    data = dataset(*[{"x": early}] * 12_000, {"x": late})
    batches = [batch["x"] for batch in rows(data.padded_batch(7000, pad_info={}))]
    assert [batch.dtype for batch in batches] == [dtype] * 2
    assert batches[1][-1].tolist() == late


@pytest.mark.parametrize(
    "column",
    [
        [1, "a", 2],
        [1, True],
        [0.5, 2**53 + 1],
        [1, 2**63, -(2**70), 10**400],
        [[1, "a"], [1]],
        [{"a": 1}, "a"],
        [[{"role": "user"}], [{"role": "bot"}] * 2, [{"role": "bot"}, {"tool": 1}]],
        [[{"content": "a"}], [{"content": [{"text": "a"}]}] * 2],
    ],
    ids=lambda column: str(column)[:40],
)
def test_a_key_that_no_one_type_holds_is_read_as_it_is(dataset, column):
    data = dataset(*({"x": value} for value in column))
    assert repr([row["x"] for row in rows(data)]) == repr(column)
    assert repr([row["x"] for row in rows(data.batch(9))]) == repr([column])


@pytest.mark.parametrize(
    ("early", "late"),
    [
        (1, 0.5),
        (1, "a"),
        (1, True),
        (True, 1),
        (1, 2**64),
        (0.5, 2**53 + 1),
        ("a", 1),
        (None, "a"),
        (None, [1, True]),
        ([1], [0.5]),
        ([1], [True]),
        ({"y": 1}, {"y": 0.5}),
    ],
    ids=str,
)
def test_a_value_after_the_sample_is_exact_in_rows_and_batches(dataset, monkeypatch, early, late):
    monkeypatch.setattr(json_lines, "SAMPLE_CHARACTERS", 1)
    data = dataset({"x": early}, {"x": early}, {"x": late})
    assert repr([row["x"] for row in plain(data)]) == repr([early, early, late])
    (batch,) = (row["x"] for row in plain(data.batch(3)))
    expected = [early, early, late]
    if type(early) is dict:
        batch, expected = batch["y"], [each["y"] for each in expected]
    assert batch == expected
    assert ("True" in repr(batch[-1])) == ("True" in repr(late))


@pytest.mark.parametrize("as_is", [False, True])
def test_a_key_after_the_sample_is_warned_of_and_can_be_named(dataset, monkeypatch, as_is):
    monkeypatch.setattr(json_lines, "SAMPLE_CHARACTERS", 1)
    records = {"a": 1}, {"a": 2}, {"a": 3, "é": 0.5}
    with pytest.warns(UserWarning, match=r"a.jsonl' has the keys \['é'\].* columns_list"):
        assert plain(dataset(*records, as_is=as_is)) == [{"a": 1}, {"a": 2}, {"a": 3}]
    found = [row["é"] for row in plain(dataset(*records, as_is=as_is, columns_list=["é"]))]
    assert repr(found) == repr([None if as_is else np.nan] * 2 + [0.5])
    with pytest.warns(UserWarning, match=r"columns_list names \['b'\]"):
        assert plain(dataset(*records, as_is=as_is, columns_list=["b"])) == [{"b": None}] * 3


def test_every_shard_has_the_keys_with_which_a_later_file_begins(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "SAMPLE_CHARACTERS", 9)
    (tmp_path / "a").write_text('{"x": 1}\n' * 2)
    (tmp_path / "b").write_text('{"x": 1.5, "y": "a"}')
    shards = [plain(ds.JsonLinesDataset(tmp_path, num_shards=2, shard_id=n)) for n in range(2)]
    assert repr(shards) == repr([[{"x": 1.0, "y": None}] * 2, [{"x": 1.5, "y": "a"}]])


def test_keys_that_are_data_are_refused(dataset):
    _, error = rows_then_error(dataset(*({str(n): 1} for n in range(1026))))
    assert "more than 1024 keys" in str(error)


@pytest.mark.filterwarnings("ignore:.*bad rows? ")
@pytest.mark.parametrize("at", [0, 1])
@pytest.mark.parametrize(
    "bad", ['{"z": 1,', "{", "[1]", '[{"z": 1}]', '[{"z"', "[INFO] hi", '{"x": "a", "x": "b"}']
)
def test_a_bad_line_has_no_say_in_the_columns(dataset, bad, at):
    ds.config.set_error_samples_mode(ds.ErrorSamplesMode.SKIP)
    lines = [{"x": 1}, {"x": 0.5, "y": True}]
    lines.insert(at, bad)
    assert repr(plain(dataset(*lines))) == repr([{"x": 1.0, "y": None}, {"x": 0.5, "y": True}])


def test_as_is_follows_json_loads_beyond_the_standard(dataset):
    texts = ['{"y": 1, "y": 2}', "NaN", "-Infinity", "1e999", r'"\ud800"', "-0.0", "9" * 30]
    lines = [f'{{"x": 0, "x": {text}}}' for text in texts]
    assert repr(rows(dataset(*lines, as_is=True))) == repr(list(map(json.loads, lines)))


RECORDS = [{"n": n, "s": '}],\n"{🙂', "f": -np.inf, "l": [{"k": n}] * 2} for n in range(90)]
DOCUMENTS = {
    "array": json.dumps(RECORDS),
    "pretty array": json.dumps(RECORDS, indent=2),
    "array with no indent": json.dumps(RECORDS, indent=0),
    "array of lines": "[" + ",\n".join(map(json.dumps, RECORDS)) + "]\n\n",
    "array with leading commas": "[" + "\n,".join(map(json.dumps, RECORDS)) + "\n]",
    "pretty objects": "\n".join(json.dumps(each, indent="\t") for each in RECORDS),
    "joined objects": "".join(json.dumps(each, indent=1) for each in RECORDS).replace("\n", "\r"),
}


@pytest.mark.parametrize("form", DOCUMENTS)
def test_records_need_not_be_lines_and_resume_exactly(tmp_path, monkeypatch, form):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 7)
    monkeypatch.setattr(file_stream, "WINDOW_ROWS", 16)
    monkeypatch.setattr("streamds.formats.json_lines._PIECE_CHARACTERS", 5)
    (path := tmp_path / "a.json").write_text(DOCUMENTS[form])
    assert rows(ds.JsonLinesDataset(path, shuffle=False, as_is=True)) == RECORDS
    data = ds.JsonLinesDataset(path, as_is=True)
    assert data.get_dataset_size() == len(RECORDS)
    head, rest = resumed_after(data, 50)
    assert sorted(head + rest, key=lambda row: row["n"]) == RECORDS


def test_a_pretty_record_may_be_longer_than_what_is_read_at_once(dataset):
    records = [{"x": list(range(40_000))}] * 2
    assert plain(dataset(json.dumps(records, indent=1))) == records


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("", "ends before the ']'"),
        ('{"x":\n oops}]', "line 5 is not valid JSON: expecting value at 'oops}]'"),
        ('{"x":', "line 4 is not valid JSON"),
        ("3]", "line 4 holds '3'"),
        ("]\n[]", "line 5: there is more after"),
        pytest.param('{"x":' + "[" * 100_000, "line 4 is nested more than 32", id="deep"),
        pytest.param('{"x":' + "\n" * 2**20, "more than 524288 lines", id="long"),
    ],
)
def test_a_fault_in_an_array_comes_after_the_good_records(dataset, rest, message):
    delivered, error = rows_then_error(dataset("[", '{"x": 1},', '{"x": 2},', rest))
    assert len(delivered) == error.row == 2
    assert message in str(error)


def resumed_after(data, count):
    """The first rows and the rest, which an iterator that resumes there must give too."""
    with data.create_dict_iterator(1, output_numpy=True) as iterator:
        head = list(itertools.islice(iterator, count))
        state = json.loads(json.dumps(iterator.state_dict()))
        rest = list(iterator)
    with data.create_dict_iterator(1, output_numpy=True) as iterator:
        iterator.load_state_dict(state)
        assert repr(list(iterator)) == repr(rest)
    return head, rest


def holds(cell, value):
    """Whether a typed cell has this value, in one of the forms that the docs allow."""
    cell = cell.tolist() if isinstance(cell, np.ndarray) else cell
    if type(value) is list and type(cell) is dict:
        return all(holds(each, under(key, value)) for key, each in cell.items())
    if type(value) is list:
        return type(cell) is list and len(cell) == len(value) and all(map(holds, cell, value))
    if type(value) is dict:
        return cell.keys() == value.keys() and all(holds(cell[key], value[key]) for key in value)
    if value is None or value != value:
        return cell is value or cell != cell
    return cell == value and (type(cell) is bool) == (type(value) is bool)


def under(key, value):
    return [under(key, each) for each in value] if type(value) is list else value[key]


TEXTS = st.text('a:"\\{[\0é\ud800', max_size=3)
SCALARS = [st.booleans(), st.integers(-9, 9), st.integers(), st.floats(), TEXTS]
VALUES = st.recursive(
    st.one_of(st.none(), *SCALARS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("a:"), inner),
    max_leaves=5,
)
TURNS = st.lists(st.fixed_dictionaries({"s": TEXTS}, optional={"n": st.integers()}), max_size=2)
KINDS = st.sampled_from([*SCALARS, *(st.lists(s, max_size=2) for s in SCALARS), TURNS, VALUES])
COLUMNS = st.lists(KINDS.flatmap(lambda kind: st.lists(kind, min_size=1, max_size=6)), max_size=3)


@examples(80)
@given(COLUMNS, st.booleans(), st.sampled_from([1, 40, 2**22]), st.sampled_from([1, 3, 1024]))
def test_rows_hold_what_json_loads_gives(tmp_path_factory, runs, as_is, sample, block_rows):
    column = [value for run in runs for value in (*run, None)] or [None]
    records = [
        {"n": n} | ({"x": x} if x is not None or not n else {}) for n, x in enumerate(column)
    ]
    lines = list(map(json.dumps, records))
    (path := tmp_path_factory.mktemp("lines") / "a").write_text("\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_lines, "SAMPLE_CHARACTERS", sample)
        patch.setattr(json_lines, "SAMPLE_RECORDS", 2)
        found = rows(ds.JsonLinesDataset(path, shuffle=False, as_is=as_is))
        patch.setattr(blocks, "BLOCK_ROWS", block_rows)
        patch.setattr(file_stream, "WINDOW_ROWS", 4)
        head, rest = resumed_after(ds.JsonLinesDataset(path, as_is=as_is).cache(), len(lines) // 2)
    assert repr(sorted(head + rest, key=lambda row: row["n"])) == repr(found)
    for row, line in zip(found, lines, strict=True):
        expected = json.loads(line).get("x")
        assert repr(row["x"]) == repr(expected) if as_is else holds(row["x"], expected)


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


def test_bytes_that_are_not_text_are_an_error_in_an_array_too(tmp_path):
    (tmp_path / "a.json").write_bytes(b'[\n{"x": "a"},\n{"x": "caf\xe9"}\n]')
    delivered, error = rows_then_error(ds.JsonLinesDataset(tmp_path / "a.json", shuffle=False))
    assert len(delivered) == 1 and "save the file as UTF-8" in str(error)
