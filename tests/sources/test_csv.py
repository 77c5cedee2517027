import contextlib
import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds.formats import csv_fields
from streamds.formats.csv import Table
from streamds.formats.errors import FormatError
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


def numbered(content):
    return ((n, 0, line) for n, line in enumerate(io.StringIO(content, newline=""), 1))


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
    table = Table(numbered(content.getvalue()), delimiter, ["a", "b"])
    assert [fields for _, _, fields in table.records()] == records


@given(st.text('1a ,;"\r\n', max_size=30))
def test_any_text_gives_whole_rows_or_a_clean_error(content):
    with contextlib.suppress(FormatError):
        table = Table(numbered(content), ",", None)
        for group in table.groups([float]):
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
    ],
)
def test_what_spreadsheets_and_people_add_changes_nothing(dataset, content):
    assert plain(dataset(content)) == [{"a": "1", "b": "x"}]


def test_empty_fields_an_unnamed_index_and_inner_quotes_are_kept(dataset):
    assert plain(dataset(',a\n,\n0,5" by 3" \n')) == [
        {"": "", "a": ""},
        {"": "0", "a": '5" by 3" '},
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1;2\n", "field_delim=';'"),
        ("a\tb\n1,5\t2\n", r"field_delim='\\t'"),
        ('"a";"b"\n"1";"2"\n', "field_delim=';'"),
        ("name;price, EUR\nx;1,5\n", "field_delim=';'"),
        ("Report\na,b\n1,2\n", "line 1, 'Report', looks like a title"),
        ("# made by,me\n# on,Monday\n\na,b,c\n1,2,3\n", "title or a comment.*line 4"),
        ("Report,\n,\na,b\n1,2\n", "line 1, 'Report', looks like a title"),
        ("a,a\n1,2\n", "'a' 2 times"),
        ("\n", "no header"),
        ("a,b\n", "no rows"),
    ],
)
def test_a_misleading_start_gives_no_rows_and_names_the_cause(dataset, content, message):
    with pytest.raises(ds.PipelineError, match=message):
        next(iter(dataset(content)))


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
        ('1,"1,5"', "not a plain number"),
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


def test_files_must_have_the_same_header(dataset):
    delivered, error = rows_then_error(dataset("a,b\n1,2\n", "b,a\n3,4\n"))
    assert len(delivered) == 1
    assert error.file.endswith("1.csv")
    assert "first file's is ['a', 'b']" in str(error)


def test_a_large_field_is_read_without_changing_the_csv_module(dataset):
    limit = csv.field_size_limit()
    value = "x\n" * limit
    assert plain(dataset(f'a\n"{value}"\n')) == [{"a": value}]
    assert csv.field_size_limit() == limit


def test_an_open_quote_is_given_up_at_the_limit(dataset, monkeypatch):
    monkeypatch.setattr(csv_fields, "MAX_RECORD_CHARACTERS", 50)
    with pytest.raises(ds.PipelineError, match="line 2: a quote is still open after 50"):
        rows(dataset('a\n"' + "x\n" * 100))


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
        ({"cache": 1}, ValueError),
    ],
)
def test_a_wrong_argument_is_named(dataset, options, error):
    with pytest.raises(error, match=next(iter(options))):
        dataset("a\n1\n", **options)
