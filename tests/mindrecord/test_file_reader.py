import pytest

from streamds.mindrecord import FileReader
from tests.labelled_files import write_mindrecord
from tests.mindrecord.support import SCHEMA, read, row, write


@pytest.fixture
def files(tmp_path):
    write(tmp_path / "a", map(row, range(4)), SCHEMA, 2)
    return [tmp_path / "a0", tmp_path / "a1"]


def test_a_path_reads_its_set_and_a_list_just_its_files(files):
    assert read(files[1], columns=["label"]) == [{"label": n} for n in range(4)]
    assert read(files[::-1], columns=["label"]) == [{"label": n} for n in (2, 3, 0, 1)]
    assert FileReader(files[1:]).len() == 2


def test_rows_carry_on_from_call_to_call_until_close(files):
    reader = FileReader(files)
    assert [next(reader.get_next())["label"] for _ in range(3)] == [0, 1, 2]
    reader.close()
    assert (list(reader.get_next()), reader.len()) == ([], 4)


def test_version_2_is_read(tmp_path):
    path = write_mindrecord(tmp_path / "a", {"ids": SCHEMA["ids"]}, [row(1)], version="2.0")
    assert read(path)[0]["ids"].tolist() == row(1)["ids"].tolist()


def test_a_cut_file_gives_its_good_rows_and_then_names_itself(files):
    files[1].write_bytes(files[1].read_bytes()[:-1])
    rows = FileReader(files).get_next()
    assert [next(rows)["label"] for _ in range(3)] == [0, 1, 2]
    with pytest.raises(RuntimeError, match=r"on row 1, file '.*a1': the file is cut off"):
        next(rows)


def test_a_file_that_was_replaced_is_an_error(files, tmp_path):
    reader = FileReader(files)
    write(tmp_path / "a", map(row, range(6)), SCHEMA, 2, overwrite=True)
    with pytest.raises(RuntimeError, match="a0': the file has changed"):
        next(reader.get_next())


def test_a_missing_file_or_column_is_named(files, tmp_path):
    with pytest.raises(RuntimeError, match="absent"):
        FileReader(tmp_path / "absent")
    with pytest.raises(RuntimeError, match=r"columns has \['lable'\]"):
        FileReader(files, columns=["lable"])
