import threading
from pathlib import Path

import numpy as np
import pytest

import streamds as ds
from streamds import storage
from tests.support import encode, picture, rows, rows_then_error, values


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(name.encode() + b"\0")


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, *(f"{number}.bin" for number in range(6)))
    return tmp_path


def arrays(data):
    return data.create_tuple_iterator(num_epochs=1, output_numpy=True)


def stems(data):
    return "".join(Path(path).stem for path in values(data))


def test_a_row_has_the_absolute_path_and_every_byte(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "1.bin").write_bytes(b"")
    data = ds.FileDataset("[01].bin", shuffle=False)
    assert data.get_col_names() == ["path", "data"]
    assert [(path.item(), content.dtype, content.tobytes()) for path, content in arrays(data)] == [
        (str(folder / "0.bin"), np.uint8, b"0.bin\0"),
        (str(folder / "1.bin"), np.uint8, b""),
    ]


def test_a_folder_gives_files_of_any_name_but_not_what_tools_leave(tmp_path):
    data = ["_DSC1.jpg", "_noise/a.wav", "a.md", "deep/er/é b", "notice.wav", "readme.wav"]
    strays = [".a", ".git/a", "README.md", "LICENSE", "_SUCCESS", "__MACOSX/a", "deep/Thumbs.db"]
    write(tmp_path, *data, *strays)
    assert values(ds.FileDataset(tmp_path, shuffle=False)) == [str(tmp_path / n) for n in data]


def test_patterns_braces_and_lists_choose_files(folder):
    given = [folder / "5.bin", f"{folder}/{{0..1}}.bin", f"{folder}/[34].*"]
    assert stems(ds.FileDataset(given, shuffle=False)) == "01345"
    with pytest.raises(ValueError, match="matches none"):
        ds.FileDataset(folder / "*.wav")


def test_it_is_sampled_like_any_source_with_random_access(folder):
    ds.config.set_seed(1)
    shuffled = stems(ds.FileDataset(folder))
    assert "".join(sorted(shuffled)) == "012345" != shuffled
    assert stems(ds.FileDataset(folder, sampler=[4, 0, 4])) == "404"
    assert stems(ds.FileDataset(folder, 2, shuffle=False, num_shards=2, shard_id=1)) == "13"
    ds.testing.check_resume(lambda: ds.FileDataset(folder).map(np.sum, "data").batch(2))


def test_the_next_maps_threads_read_only_the_files_that_it_is_given(folder, monkeypatch):
    readers, read_file = [], storage.read_file
    monkeypatch.setattr(
        storage, "read_file", lambda path: readers.append(threading.get_ident()) or read_file(path)
    )
    data = ds.FileDataset(folder, shuffle=False).filter(lambda p: "4.bin" in p.item(), "path")
    (row,) = rows(data.map(lambda _: threading.get_ident(), "data", "thread"))
    assert readers == [row["thread"]]


def test_an_error_in_a_later_op_names_the_file(folder):
    data = ds.FileDataset(folder, shuffle=False).map(lambda d: 1 // (int(d[0]) - ord("3")), "data")
    delivered, error = rows_then_error(data)
    assert len(delivered) == 3
    assert str(folder / "3.bin") in str(error)


def test_a_file_that_cannot_be_decoded_is_a_bad_row_that_names_it(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.jpg").write_bytes(encode(picture())[: 300 if name == "b" else None])
    data = ds.FileDataset(tmp_path, shuffle=False)
    decoded = data.map(ds.vision.Decode(), "data", error_samples_mode=ds.ErrorSamplesMode.SKIP)
    with pytest.warns(Warning, match="b.jpg"), arrays(decoded) as iterator:
        assert [Path(path.item()).stem for path, _ in iterator] == ["a", "c"]
    assert [bad.file for bad in iterator.skipped] == [str(tmp_path / "b.jpg")]


def test_a_file_that_has_gone_is_a_bad_row(folder):
    data = ds.FileDataset(folder, shuffle=False).map(len, "data")
    (folder / "2.bin").unlink()
    assert str(folder / "2.bin") in str(rows_then_error(data)[1])
    ds.config.set_error_samples_mode(ds.ErrorSamplesMode.SKIP)
    with pytest.warns(Warning, match="2.bin"):
        assert stems(data) == "01345"


def test_local_and_remote_files_mix_and_a_path_shows_no_credentials(web):
    write(web.root, "a.bin", "b.bin")
    url = f"{web.url.replace('//', '//me:secret@')}/b.bin?token=secret"
    data = ds.FileDataset([web.root / "a.bin", url], shuffle=False)
    assert [(path.item(), content.tobytes()) for path, content in arrays(data)] == [
        (str(web.root / "a.bin"), b"a.bin\0"),
        (f"{web.url}/b.bin", b"b.bin\0"),
    ]
