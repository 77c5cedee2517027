import contextlib
import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds.formats import csv_records
from streamds.formats.csv import Table
from streamds.formats.csv_records import Dialect, Splitter
from streamds.formats.errors import FormatError
from streamds.formats.text import Piece
from tests.support import rows, rows_then_error


@pytest.fixture
def dataset(tmp_path):
    def write(*contents, **options):
        for number, content in enumerate(contents):
            (tmp_path / f"{number}.csv").write_bytes(content.encode())
        return ds.CSVDataset(tmp_path / "*.csv", shuffle=False, **options)

    return write


def plain(data):
    return [{name: cell.tolist() for name, cell in row.items()} for row in rows(data)]


def pieces(content, size=2):
    lines = io.StringIO(content, newline="").readlines()
    whole = Piece(1, 0, lines, lines, {})
    return (whole.part(at, at + size) for at in range(0, len(lines), size))


def split(content, dialect, size):
    """Each record's line, and its fields unless it is bad."""

    def fields_of(item):
        return item.split(dialect.delimiter) if isinstance(item, str) else item

    return [
        (number, None if number in run.faults else fields_of(fields))
        for run in Splitter(pieces(content, size), dialect, 2)
        for number, fields in zip(run.numbers, run.items, strict=True)
        if fields not in ([], [""])
    ]


def test_column_defaults_set_the_types_and_the_rest_is_text(dataset):
    (row,) = rows(dataset("z,y,x,w\n1,2,3,456\n", column_defaults=[0, 0.0, ""]))
    assert list(row) == ["z", "y", "x", "w"]
    assert [cell.dtype for cell in row.values()] == [np.int32, np.float32, "U1", "U3"]
    assert [cell.tolist() for cell in row.values()] == [1, 2.0, "3", "456"]


@pytest.mark.parametrize("marks", [("\ufeff", "\ufeff"), ("", "\ufeff")])
@pytest.mark.parametrize(("header", "names"), [("id,text\r\n", None), ("", ["id", "text"])])
def test_a_mark_crlf_and_a_quoted_break_leave_names_and_values_intact(
    dataset, marks, header, names
):
    files = [f'{mark}{header}1,"two\r\n\r\nlines"\r\n2,b\r\n' for mark in marks]
    data = dataset(*files, column_names=names, column_defaults=[0, ""])
    assert plain(data) == [{"id": 1, "text": "two\r\n\r\nlines"}, {"id": 2, "text": "b"}] * 2
    assert data.get_dataset_size() == 4


@settings(max_examples=80)
@given(
    st.lists(st.lists(st.text('a ,;"\r\n\t', max_size=5), min_size=2, max_size=2), max_size=4),
    st.sampled_from(",;\t "),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_it_reads_what_the_csv_module_writes(records, delimiter, quoting):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter, quoting=quoting).writerows(records)
    assert [fields for _, fields in split(content.getvalue(), Dialect(delimiter), 2)] == records


@settings(max_examples=300)
@given(st.text('a ,""\n', max_size=30), st.booleans(), st.booleans())
def test_records_depend_neither_on_where_pieces_end_nor_on_where_reading_starts(
    content, quoting, trims
):
    dialect, lines = Dialect(",", quoting, trims), content.splitlines(keepends=True)
    records = split(content, dialect, 99)
    assert split(content, dialect, 1) == records
    for index, (number, _) in enumerate(records):
        rest = "\n" * (number - 1) + "".join(lines[number - 1 :])
        assert split(rest, dialect, 3) == records[index:]


@settings(max_examples=300)
@given(st.text('a ,"""\r\n', max_size=30), st.sampled_from([1, 3, 99]))
def test_long_fields_are_split_like_short_ones(content, size):
    as_long = split(content, Dialect(","), size)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_records, "_FEW_FIELDS", 0)
        assert split(content, Dialect(","), size) == as_long


@pytest.mark.parametrize("text", ["-0", "-0.0", "-0e1", "1e-400", "007", "+.5", "9" * 30])
def test_a_number_is_what_python_reads_whether_or_not_it_is_json(dataset, text):
    found = plain(dataset(f"x,y\n1.5,a\n{text},b\n", column_defaults=[0.0]))[1]["x"]
    assert repr(found) == repr(np.float32(float(text)).item())


@pytest.mark.filterwarnings("ignore:'file'")
@given(st.text('1a# ,;"\r\n', max_size=30))
def test_any_text_gives_whole_rows_or_a_clean_error(content):
    with contextlib.suppress(FormatError):
        table = Table("file", pieces(content), Dialect(","), None, finds_title=True)
        for group in table.groups(dict.fromkeys(table.names, str), None, 0):
            assert all(tuple(block) == table.names for block in group.blocks(None))


@pytest.mark.parametrize(
    "content",
    [
        '"a","b"\n"1","x"\n',
        "sep=;\r\na;b\r\n1;x\r\n",
        '\ufeff"sep=\t"\na\tb\n1\tx\n',
        "a,b,,\n1,x,,\n",
        ",\n \na,b\n1,x\n  \n",
        'a,b\n1, "x" \n',
        "a,b\n1,x,\n",
        "a ,b \n1,x\n",
        "Sales, by town\na,b\n1,x\n",
        "Made,2024-01-02\n\na,b\n1,x\n",
        "# made by me, today\na,b\n1,x\n",
        'a , "b"\n1 , x \n',
    ],
)
def test_what_spreadsheets_and_people_add_changes_nothing(dataset, content):
    assert plain(dataset(content)) == [{"a": "1", "b": "x"}]


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|", ", ", "; "])
@pytest.mark.parametrize(
    "above",
    [
        "",
        "Report\n",
        "Sales, by town\n\n",
        "Report~~\n~~\n",
        "Made:~today\nBy:~me\n\n",
        '# made by, me, here\n# on a 5" disk; "at, last\n',
        "# note\n" * 100,
    ],
    ids=lambda above: above[:12],
)
def test_the_delimiter_and_the_header_are_found(dataset, above, delimiter):
    content = above + 'id~name~town\n1~Ann~"a,b;c|d"\n~~\n2~" Bo"~\n~~\n'
    data = dataset(content.replace("~", delimiter))
    assert plain(data) == [
        {"id": "1", "name": "Ann", "town": "a,b;c|d"},
        {"id": "2", "name": " Bo", "town": ""},
    ]
    assert data.get_dataset_size() == 2


@pytest.mark.parametrize("content", ["1;x\n2;y\n", "1, x\n2, y\n", "1\tx\t\n2\ty\t\n"])
def test_a_file_with_no_header_is_read_as_freely(dataset, content):
    data = dataset(content, column_names=["a", "b"])
    assert plain(data) == [{"a": "1", "b": "x"}, {"a": "2", "b": "y"}]


@pytest.mark.parametrize(
    ("content", "row"),
    [
        (',a\n0,5" by 3" \n', {"": "0", "a": '5" by 3" '}),
        ("prompt,completion\nHi, there\n", {"prompt": "Hi", "completion": " there"}),
        ("# x,y\n1,2\n", {"# x": "1", "y": "2"}),
        ("#,tag\n#1,a\n", {"#": "#1", "tag": "a"}),
        ("id,tags\n1,a|b\n", {"id": "1", "tags": "a|b"}),
        ('a\n""\n', {"a": ""}),
    ],
)
def test_what_may_be_content_is_kept(dataset, content, row):
    assert plain(dataset(content)) == [row]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name;price, EUR\nx;1,5\n", "fit both.*field_delim=';'"),
        ("a,b\n1,2,3\n4,5,6\n", "line 1, 'a,b', has 2 field.*skip_rows=1"),
        ("a;b\n1;2;3\n4;5;6\n", "skip_rows=1.*field_delim=';'"),
        ("name\nLee, Ann\nDoe, Bo\n", "skip_rows=1.*skip_rows=0"),
        ("price\n1,5\n2,5\n", "skip_rows=1"),
        ("a,a\n1,2\n", "'a' 2 times"),
        ("\n", "no header"),
        ("a,b\n", "no rows"),
    ],
)
def test_a_misleading_start_gives_no_rows_and_names_the_cause(dataset, content, message):
    with pytest.raises(ds.PipelineError, match=message):
        next(iter(dataset(content)))


def test_a_chosen_delimiter_is_not_replaced(dataset):
    with pytest.raises(ds.PipelineError, match="field_delim=','"):
        rows(dataset("a,b\n1,2\n", field_delim=";"))


def test_skip_rows_settles_whether_there_is_a_title(dataset):
    content = "tags\na|b\nc|d\n"
    with pytest.warns(RuntimeWarning, match="one column.*skip_rows=1"):
        assert plain(dataset(content)) == [{"tags": "a|b"}, {"tags": "c|d"}]
    assert plain(dataset(content, skip_rows=0)) == [{"tags": "a|b"}, {"tags": "c|d"}]
    assert plain(dataset(content, skip_rows=1)) == [{"a": "c", "b": "d"}]
    assert plain(dataset('"x,y\n\n1,2\n', skip_rows=2, column_names=["a", "b"])) == [
        {"a": "1", "b": "2"}
    ]


def test_a_quote_that_swallows_rows_warns_and_quoting_can_be_turned_off(dataset):
    content = 'n\ttext\n1\t"Hi\n2\tthere\n3\tyou"\n'
    with pytest.warns(RuntimeWarning, match="0.csv.*lines 2 to 4.*quoting=False"):
        assert len(rows(dataset(content))) == 1
    assert [row["text"] for row in plain(dataset(content, quoting=False))] == [
        '"Hi',
        "there",
        'you"',
    ]
    assert len(rows(dataset('n,text\n1,"Hi\nthere, you"\n'))) == 1


@pytest.mark.filterwarnings("ignore:.*bad rows are listed")
@pytest.mark.parametrize("line", ["9", "9,x,y", "x,y", '9,"x', '9,"x"y', '"9,x', "9,\0"])
@pytest.mark.parametrize("later", ["x", '"x"'])
@pytest.mark.parametrize("at", [0, 2, 5])
def test_one_bad_record_is_skipped_alone_in_shards_too(dataset, line, later, at):
    lines = [f"{n},{later if n == 4 else 'x'}\n" for n in range(5)]
    content = "".join(["a,b\n", *lines[:at], line + "\n", *lines[at:]])
    ds.config.set_error_samples_mode(ds.ErrorSamplesMode.SKIP)
    shards = [dataset(content, column_defaults=[0], num_shards=2, shard_id=n) for n in (0, 1)]
    assert [row["a"] for shard in shards for row in plain(shard)] == list(range(5))


def test_another_delimiter_inside_a_name_is_fine(dataset):
    assert plain(dataset('"a;b"\n1;2\n')) == [{"a;b": "1;2"}]
    assert plain(dataset("a,b;c\n1,2\n")) == [{"a": "1", "b;c": "2"}]
    assert plain(dataset("a;b,c\n1;2,5\n", field_delim=";")) == [{"a": "1", "b,c": "2,5"}]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1", "has 1 field(s)"),
        ("1,2,3", "needs quotes"),
        ("1;2", "field_delim=';'"),
        ('1,"2', "never closed"),
        ('1,"2"x', "follows a closing quote"),
        (",2", "'a' is empty"),
        ("1.5,2", "'1.5', which is not a whole number"),
        ("2147483648,2", "range of int32"),
        ("nan,2", "range of int32"),
        ("1_0,2", "not a plain number"),
        ('1,"1,5"', "decimal=','"),
        ("NA,2", "give it 0.0"),
        ("1,#DIV/0!", "not a plain number"),
        ("1,1e39", "range of float32"),
        ("1,1e999", "range of float32"),
    ],
)
def test_a_bad_record_comes_after_the_good_ones(dataset, line, message):
    data = dataset("a,b\n\n" + "1,2\n" * 5 + line + "\n1,2\n", column_defaults=[0, 0.0])
    delivered, error = rows_then_error(data)
    assert (len(delivered), error.row) == (5, 5)
    assert error.file.endswith("0.csv")
    assert "line 8" in str(error)
    assert message in str(error)


def test_numbers_may_be_spelled_in_the_usual_ways(dataset):
    data = dataset('a,b\n +7 ,-inf\n"7.0",.5\n007,1E2\n', column_defaults=[0, 0.0])
    assert plain(data) == [{"a": 7, "b": b} for b in (-np.inf, 0.5, 100)]


@pytest.mark.parametrize("cell", ["1.5", "1e39", "0x1", "1_0", "1\0", "2147483648", "1 2", "nan"])
def test_a_table_of_only_numbers_is_as_strict(dataset, cell):
    with pytest.raises(ds.PipelineError, match="line 3: the int column 'b'"):
        rows(dataset(f"a,b\n1,2\n3,{cell}\n", column_defaults=[0.0, 0], encoding="utf-8"))


def test_a_missing_float_is_nan(dataset):
    marks = ["", " ", "NA", "n/a", "#N/A", "NULL", "None", "\\N", "nan"]
    data = dataset("a,b\n" + "".join(f"{x},{x}z\n" for x in marks), column_defaults={"a": 0.0})
    assert np.isnan([row["a"] for row in plain(data)]).tolist() == [True] * len(marks)


@pytest.mark.parametrize(
    ("content", "decimal"),
    [
        ("a;b\n-0,5;1\n1234,5;1200\n", None),
        ("a;b\n-0,5;1\n1.234,5;1.200\n", None),
        ("a;b\n\u22120,5;1\n1\xa0234,5;1 200\n", None),
        ('a,b\n-0.5,1\n"1,234.5","1,200"\n', None),
        ('a,b\n"-0,500",1\n"1234,500",1.200\n', ","),
    ],
)
def test_decimal_commas_and_thousands_are_read(dataset, content, decimal):
    data = dataset(content, column_defaults=[0.0, 0], decimal=decimal)
    assert plain(data) == [{"a": -0.5, "b": 1}, {"a": 1234.5, "b": 1200}]


@pytest.mark.parametrize("cells", [["1,234"], ["1,5", "2.5"]])
def test_a_comma_that_could_mean_either_names_the_option(dataset, cells):
    with pytest.raises(ds.PipelineError, match="decimal=','"):
        rows(dataset("a;b\n" + "".join(f"{x};z\n" for x in cells), column_defaults=[0.0]))


@pytest.mark.parametrize("defaults", [[0], {"a": 0}])
def test_files_may_have_their_columns_in_any_order(dataset, defaults):
    data = dataset("a,b\n1,x\n", "b;a\ny;2\n", column_defaults=defaults)
    assert [[cell.item() for cell in row] for row in data] == [[1, "x"], [2, "y"]]


def test_column_defaults_must_name_columns(dataset):
    with pytest.raises(ds.PipelineError, match=r"names 'c', but the columns are \['a', 'b'\]"):
        rows(dataset("a,b\n1,2\n", column_defaults={"c": 0}))


def test_files_must_have_the_same_names(dataset):
    delivered, error = rows_then_error(dataset("a,b\n1,2\n", "b,c\n3,4\n"))
    assert len(delivered) == 1
    assert error.file.endswith("1.csv")
    assert "first file's is ['a', 'b']" in str(error)


def test_a_large_field_is_read_without_changing_the_csv_module(dataset):
    limit = csv.field_size_limit()
    value = "x\n" * limit
    assert plain(dataset(f'a\n"{value}"\n')) == [{"a": value}]
    assert csv.field_size_limit() == limit


def test_an_open_quote_is_given_up_at_the_limit(dataset, monkeypatch):
    monkeypatch.setattr(csv_records, "MAX_RECORD_CHARACTERS", 50)
    with pytest.raises(ds.PipelineError, match="line 2: a quote is still open after 50"):
        rows(dataset('a,b\n"' + "x\n" * 100))


@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (b'a,b\n"', b"\n", "line 2: a quote is still open"),
        (b'"', b"\n", "line 1: a quote is still open"),
        (b"a", b",", "line 1 has more than 1048576 fields"),
    ],
)
def test_a_record_past_a_limit_is_refused_before_the_rest_is_read(tmp_path, start, filler, message):
    (tmp_path / "a").write_bytes(gzip.compress(start + filler * 2**21 + b"\n" * 2**20)[:-8])
    with pytest.raises(ds.PipelineError, match=message):
        ds.CSVDataset(tmp_path / "a").get_dataset_size()


def test_shards_count_records_not_lines(dataset):
    data = dataset('a\n"1\n1"\n2\n', "a\n3\n", num_shards=2, shard_id=1)
    assert plain(data) == [{"a": "3"}, {"a": "1\n1"}]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"field_delim": ""}, ValueError),
        ({"field_delim": '"'}, ValueError),
        ({"field_delim": 1}, TypeError),
        ({"column_defaults": [None]}, TypeError),
        ({"column_defaults": [1, 2], "column_names": ["a"]}, ValueError),
        ({"column_names": "a"}, TypeError),
        ({"column_names": ["a", "a"]}, ValueError),
        ({"column_defaults": {1: 1}}, TypeError),
        ({"column_defaults": {"b": 1}, "column_names": ["a"]}, ValueError),
        ({"skip_rows": -1}, ValueError),
        ({"quoting": 3}, TypeError),
        ({"decimal": ";"}, ValueError),
        ({"cache": 1}, ValueError),
    ],
)
def test_a_wrong_argument_is_named(dataset, options, error):
    with pytest.raises(error, match=next(iter(options))):
        dataset("a\n1\n", **options)
