"""Folders and braces in dataset_files."""

import pytest

import streamds as ds
from tests.support import values


def tree(root, *names):
    """Each file holds its own name."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return root


def read(files):
    return values(ds.TextFileDataset(files, shuffle=False))


@pytest.fixture(params=["local", "web"])
def root(request, tmp_path):
    return request.getfixturevalue("web").url if request.param == "web" else str(tmp_path)


def test_a_folder_is_read_without_what_tools_leave_in_it(root, tmp_path):
    data = ["t/_day=1/c.txt", "t/a.txt", "t/deep/b.TXT"]
    tree(tmp_path, *data, "t/_SUCCESS", "t/.a.txt.crc", "t/_temporary/0/d.txt", "t/README.txt")
    assert read(f"{root}/t") == read(f"{root}/t/") == data


def test_the_folders_own_name_hides_nothing(tmp_path):
    assert read(tree(tmp_path, "_t[1]/a.txt") / "_t[1]") == ["_t[1]/a.txt"]


def test_a_pattern_that_matches_only_folders_reads_them(root, tmp_path):
    tree(tmp_path, "day=1/a.txt", "day=2/b.txt", "other/c.txt")
    assert read(f"{root}/day=*") == ["day=1/a.txt", "day=2/b.txt"]


def test_files_with_no_suffix_are_read_if_there_are_no_others(tmp_path):
    assert read(tree(tmp_path, "part-0", "part-1", "_SUCCESS")) == ["part-0", "part-1"]


def test_files_of_another_kind_are_left_out_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match=r"1 file\(s\) in .* not read, such as .*b\.png") as caught:
        data = ds.TextFileDataset(tree(tmp_path, "a.txt", "b.png"))
    assert values(data) == ["a.txt"]
    assert caught[0].filename == __file__


def test_a_folder_with_no_data_is_refused(tmp_path):
    with pytest.raises(ValueError, match="matches none"):
        read(tree(tmp_path, "_SUCCESS"))


def test_an_empty_path_is_not_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tree(tmp_path, "a.txt"))
    with pytest.raises(ValueError, match="matches none"):
        read("")


def test_saved_rows_are_read_from_their_folder(tmp_path):
    ds.NumpySlicesDataset({"x": [1, 2, 3]}).save(str(tmp_path / "a.tfrecord"), 2, "tfrecord")
    assert sorted(values(ds.TFRecordDataset(tmp_path))) == [[1], [2], [3]]


def test_braces_expand(root, tmp_path):
    names = [f"{part}-{n:02}.txt" for part in "ab" for n in range(8, 12)]
    tree(tmp_path, *names)
    assert read(root + "/{a,b}-{08..11}.txt") == names
    assert read(root + "/*-{09..10}.txt") == [names[n] for n in (1, 2, 5, 6)]
    with pytest.raises(ValueError, match=r"a-12\.txt' matches none"):
        read(root + "/a-{08..12}.txt")


def test_a_real_name_with_braces_wins(root, tmp_path):
    tree(tmp_path, "{a,b}.txt", "a.txt", "b.txt")
    assert read(root + "/{a,b}.txt") == ["{a,b}.txt"]


@pytest.mark.parametrize("braces", ["{0..999999999999}", "{a,b}" * 40])
def test_braces_for_too_many_names_are_refused(tmp_path, braces):
    with pytest.raises(ValueError, match="braces for 100000 names"):
        read(f"{tmp_path}/{braces}")
