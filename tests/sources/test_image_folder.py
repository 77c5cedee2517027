import numpy as np
import pytest

import streamds as ds
from streamds import vision
from tests.support import rows, rows_then_error, write_image_folder
from tests.web_server import WebServer


def write(root, *names):
    """Files that hold their own names."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return root


def listing(root, **options):
    read = rows(ds.ImageFolderDataset(root, shuffle=False, **options))
    return [(row["image"].tobytes().decode(), int(row["label"])) for row in read]


def test_folders_and_files_come_in_byte_order_and_empty_folders_count(tmp_path):
    write(tmp_path, "b/2.jpg", "b/10.jpg", "Z/é.jpg", "top.jpg")
    (tmp_path / "a").mkdir()
    assert listing(tmp_path) == [("Z/é.jpg", 0), ("b/10.jpg", 2), ("b/2.jpg", 2)]


def test_columns_have_the_documented_types(photos):
    row = rows(ds.ImageFolderDataset(photos, decode=True))[0]
    found = {name: (cell.dtype.name, cell.shape) for name, cell in row.items()}
    assert found == {"image": ("uint8", (48, 64, 3)), "label": ("int32", ())}


def test_what_systems_leave_behind_is_not_data(tmp_path):
    images = ["cat/1.jpg", "cat/2.jpg", "dog/1.jpg", "dog/2.jpg"]
    strays = [".DS_Store", "cat/.DS_Store", "cat/._1.jpg", "dog/Thumbs.db", "dog/Desktop.ini"]
    folders = ["__MACOSX/cat/._1.jpg", ".ipynb_checkpoints/a", "cat/.ipynb_checkpoints/1.jpg"]
    write(tmp_path, *images, *strays, *folders)
    assert listing(tmp_path) == list(zip(images, [0, 0, 1, 1], strict=True))


def test_extensions_and_class_indexing_select(tmp_path):
    write(tmp_path, "a/1.jpg", "a/notes.txt", "a/nested/2.jpg", "b/1.jpg", "c/1.jpg")
    found = listing(tmp_path, extensions=[".jpg"], class_indexing={"c": 5, "a": 7})
    assert found == [("a/1.jpg", 7), ("a/nested/2.jpg", 7), ("c/1.jpg", 5)]


@pytest.mark.parametrize("extensions", [None, [".jpg"]])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_file_at_any_depth_is_of_its_class(tmp_path, extensions, is_remote):
    names = ["ant/1.jpg", "ant/more/1.jpg", "ant/more/x.jpg/é/2.jpg", "ant/z.jpg", "bee/in/1.jpg"]
    write(tmp_path, *names, "ant/more/.git/3.jpg", "bee/in/Thumbs.db")
    with WebServer(tmp_path) as server:
        found = listing(server.url if is_remote else tmp_path, extensions=extensions)
    assert found == list(zip(names, [0, 0, 0, 0, 1], strict=True))


def test_links_are_followed_but_never_round_in_a_loop(tmp_path):
    write(tmp_path, "set/ant/more/1.jpg", "set/bee/2.jpg", "other/3.jpg")
    links = {"ant/up": "..", "ant/top": "../..", "ant/more/back": "..", "ant/more/here": "."}
    links |= {"ant/out": "../../other", "../other/again": "../other", "bee/self": "self"}
    for name, target in links.items():
        (tmp_path / "set" / name).symlink_to(target)
    expected = [("set/ant/more/1.jpg", 0), ("other/3.jpg", 0), ("set/bee/2.jpg", 1)]
    assert listing(tmp_path / "set", extensions=[".jpg"]) == expected


def test_a_loop_on_a_server_is_an_error(tmp_path):
    (write(tmp_path, "ant/1.jpg") / "ant/again").symlink_to(".")
    with WebServer(tmp_path) as server, pytest.raises(ds.PipelineError, match="32 folders deep"):
        listing(server.url)


def test_splits_taken_for_classes_are_warned_of(tmp_path):
    with pytest.warns(RuntimeWarning, match="look like splits"):
        listing(write(tmp_path, "train/cat/1.jpg", "val/cat/1.jpg"))


def test_files_left_out_by_case_alone_are_warned_of(tmp_path):
    with pytest.warns(RuntimeWarning, match="ending in .JPG"):
        assert len(listing(write(tmp_path, "a/1.jpg", "a/2.JPG"), extensions=[".jpg"])) == 1


@pytest.mark.parametrize(
    ("files", "options", "problem"),
    [
        (["1.jpg"], {}, "one subfolder per class"),
        (["a/1.jpg"], {"class_indexing": {"b": 0}}, "no such subfolder"),
    ],
)
def test_a_wrong_layout_is_explained(tmp_path, files, options, problem):
    data = ds.ImageFolderDataset(write(tmp_path, *files), **options)
    assert problem in str(rows_then_error(data)[1])
    with pytest.raises(ds.PipelineError, match=problem):
        data.get_dataset_size()


@pytest.mark.parametrize("then", [lambda data: data, lambda data: data.map(vision.Decode())])
def test_a_file_that_vanishes_is_charged_to_the_source(tmp_path, then):
    data = ds.ImageFolderDataset(write_image_folder(tmp_path, {"a": 5}), shuffle=False)
    assert len(data) == 5
    (tmp_path / "a" / "03.jpg").unlink()
    delivered, error = rows_then_error(then(data))
    assert len(delivered) == 3
    assert (error.op, error.row, error.file) == ("ImageFolder", 3, str(tmp_path / "a" / "03.jpg"))
    assert isinstance(error.__cause__, FileNotFoundError)


async def identity(x):
    return x


@pytest.mark.parametrize(
    "then",
    [
        lambda data: data.map(abs, "label"),
        lambda data: data.map(abs, "label").map(lambda x: x, "image"),
        lambda data: data.map(identity, "image"),
        lambda data: data.map(identity, "label").map(lambda x: x, "image"),
        lambda data: data.shuffle(3).repeat(1).map(lambda x: x),
        lambda data: data.map(lambda n: (n, n), "label", ["a", "b"]).project("image"),
    ],
)
def test_files_are_read_whatever_ops_follow(photos, then):
    read = sorted(row["image"].tobytes() for row in rows(then(ds.ImageFolderDataset(photos))))
    assert read == sorted(path.read_bytes() for path in photos.glob("*/*"))


def test_decrypt_replaces_reading(tmp_path):
    found = listing(write(tmp_path, "a/1.enc"), decrypt=lambda path: path[-5:].encode())
    assert found == [("1.enc", 0)]


def test_the_training_pipeline_runs_on_real_photos(real_data):
    steps = [vision.RandomCropDecodeResize(224), vision.Normalize([120], [60]), vision.HWC2CHW()]
    batches = rows(ds.ImageFolderDataset(real_data / "photos").map(steps).batch(64))
    assert [batch["image"].shape for batch in batches] == [
        (n, 3, 224, 224) for n in (64, 64, 64, 8)
    ]
    assert np.bincount(np.concatenate([b["label"] for b in batches])).tolist() == [20] * 10
