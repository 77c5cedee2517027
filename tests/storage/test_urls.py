"""Sources read URLs as they read local files, and keep credentials to themselves."""

import base64
import copy
import json
import subprocess
import sys
from pathlib import Path

import fsspec
import numpy as np
import pytest

import streamds as ds
from streamds import storage
from tests.every_source import SOURCES, assert_same_as_local, files_under, write_every_source
from tests.support import rows, rows_then_error, values, write_image_folder
from tests.web_server import everything_about

SECRET = "hunter2"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return write_every_source(tmp_path_factory.mktemp("every source"))


@pytest.fixture
def memory(quick_retries):
    filesystem = fsspec.filesystem("memory")
    yield filesystem
    filesystem.rm("/data", recursive=True)


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_gives_the_local_rows_over_http(name, local, web):
    web.root = local
    assert_same_as_local(name, local, web.url)


@pytest.mark.parametrize("name", ["ImageFolder", "Mnist", "MindRecord", "Text", "Parquet"])
def test_memory_urls_give_the_local_rows(name, local, memory):
    memory.pipe({f"/data/{path}": content for path, content in files_under(local).items()})
    assert_same_as_local(name, local, "memory://data")


@pytest.mark.parametrize("name", ["ImageFolder", "MindRecord", "TFRecord"])
def test_a_file_url_is_the_local_path(name, local):
    assert ds.compare(SOURCES[name](local.as_uri()), SOURCES[name](local))


@pytest.mark.parametrize("name", SOURCES)
def test_data_files_can_be_opened_and_show_no_credentials(name, local, web):
    web.root = local
    build = SOURCES[name] if name != "File" else lambda root: ds.FileDataset(f"{root}/photos")
    files = build(web.url.replace("//", f"//me:{SECRET}@"))._node.data_files()
    expected = build(local)._node.data_files()
    assert [str(f).removeprefix(web.url) for f in files] == [
        path.removeprefix(str(local)) for path in expected
    ]
    assert storage.file_size(files[-1]) == storage.file_size(expected[-1])
    with storage.open_file(files[-1]) as file:
        file.seek(-9, 2)
        assert file.read() == Path(expected[-1]).read_bytes()[-9:]


def test_local_paths_import_no_client(photos):
    script = (
        f"import sys, streamds as ds; list(ds.ImageFolderDataset({str(photos)!r}));"
        f"list(ds.TextFileDataset({__file__!r})); print({{'fsspec', 'aiohttp'}} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("scheme", "module", "extra"),
    [
        ("s3", "s3fs", "s3"),
        ("gs", "gcsfs", "gcs"),
        ("http", "aiohttp", "http"),
        ("hf", "huggingface_hub", "hf"),
    ],
)
def test_a_missing_client_names_the_extra(scheme, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"streamds\[{extra}\]"):
        ds.ImageFolderDataset(f"{scheme}://127.0.0.1/photos")


def test_listings_are_never_stale(web):
    (web.root / "a.txt").write_text("a")
    options = {"use_listings_cache": True}
    assert values(ds.TextFileDataset(f"{web.url}/*.txt", storage_options=options)) == ["a"]
    (web.root / "a.txt").rename(web.root / "b.txt")
    assert values(ds.TextFileDataset(f"{web.url}/*.txt", storage_options=options)) == ["a"]


def test_what_is_not_there_is_refused_at_construction(web):
    (web.root / "folder").mkdir()
    (web.root / "folder/a.txt").write_text("a")
    with pytest.raises(ValueError, match=f"'{web.url}/none/\\*' matches none"):
        ds.TextFileDataset(f"{web.url}/none/*")
    for folder in "folder", "folder/":
        assert values(ds.TextFileDataset(f"{web.url}/{folder}")) == ["a"]
    with pytest.raises(ValueError, match="dataset_dir must be a folder"):
        ds.ImageFolderDataset(f"{web.url}/none")


def test_a_real_name_wins_over_a_pattern(web):
    for name in "a[1].txt", "a1.txt":
        (web.root / name).write_text(name)
    assert values(ds.TextFileDataset(f"{web.url}/a[1].txt")) == ["a[1].txt"]


def test_files_that_differ_only_in_their_queries_are_kept_apart(web):
    (web.root / "1").write_text("a\n")
    (web.root / "2").write_text("b\nc\n")
    web.script = lambda exchange: setattr(exchange, "path", exchange.query.removeprefix("id="))
    data = ds.TextFileDataset([f"{web.url}/get?id=1", f"{web.url}/get?id=2"], shuffle=False)
    assert (data.get_dataset_size(), values(data)) == (3, ["a", "b", "c"])


def test_decrypt_is_given_the_url(web):
    write_image_folder(web.root, {"cat": 1})
    data = ds.ImageFolderDataset(web.url, decrypt=str.encode)
    assert rows(data)[0]["image"].tobytes() == f"{web.url}/cat/00.jpg".encode()


@pytest.fixture(params=["options", "password", "query"])
def guarded(request, web):
    """The arguments for a folder of images on a server that wants the secret."""
    write_image_folder(web.root / "photos", {"cat": 2})
    basic = base64.b64encode(f"me:{SECRET}".encode()).decode()

    def check(exchange):
        shown = exchange.headers.get("Authorization")
        if shown not in (SECRET, f"Basic {basic}") and exchange.query != f"sig={SECRET}%2F":
            exchange.status = 403

    web.script, url = check, f"{web.url}/photos"
    return {
        "options": {"dataset_dir": url, "storage_options": {"headers": {"Authorization": SECRET}}},
        "password": {"dataset_dir": url.replace("//", f"//me:{SECRET}@")},
        "query": {"dataset_dir": f"{url}?sig={SECRET}%2F"},
    }[request.param]


@pytest.mark.parametrize("fault", [{"status": 403}, {"status": 503}, {"resets": True}])
def test_errors_show_no_credentials(guarded, fault, web):
    data = ds.ImageFolderDataset(**guarded, shuffle=False)
    assert len(rows(data)) == 2
    web.script = lambda exchange: vars(exchange).update(fault)
    _, error = rows_then_error(data)
    assert type(error.file) is str and error.file == f"{web.url}/photos/cat/00.jpg"
    with pytest.raises(OSError, match=f"{web.url}/photos") as caught:
        ds.ImageFolderDataset(**guarded)
    assert SECRET not in everything_about(error) + everything_about(caught.value)


def test_a_saved_pipeline_names_its_credentials_and_asks_for_them(guarded):
    data = ds.ImageFolderDataset(**guarded, shuffle=False)
    saved = ds.serialize(data)
    assert SECRET not in json.dumps(saved) + repr(data) + repr(vars(data._node))
    name = "storage_options" if "storage_options" in guarded else "dataset_dir"
    with pytest.raises(RuntimeError, match=f"functions={{'{name}'"):
        ds.deserialize(saved)
    again = ds.deserialize(saved, functions={name: guarded[name]})
    assert ds.compare(again, data)
    np.testing.assert_equal(rows(again), rows(copy.deepcopy(data)))


@pytest.mark.parametrize("name", ["Mnist", "MindRecord", "TFRecord", "Text"])
def test_other_sources_save_their_urls(name, local, web):
    web.root, options = local, {"headers": {"Authorization": SECRET}}
    data = SOURCES[name](web.url, shuffle=False, storage_options=options)
    text = json.dumps(ds.serialize(data))
    assert web.url in text and SECRET not in text
    again = ds.deserialize(json.loads(text), functions={"storage_options": options})
    np.testing.assert_equal(rows(again), rows(data))
    assert "storage_options" not in ds.serialize(SOURCES[name](local, storage_options=options))


def test_a_state_shows_no_credentials_and_resumes(guarded):
    with iter(ds.ImageFolderDataset(**guarded)) as first:
        next(first)
        state, (rest, _) = json.dumps(first.state_dict()), next(first)
    assert SECRET not in state
    with iter(ds.ImageFolderDataset(**guarded)) as second:
        second.load_state_dict(json.loads(state))
        assert [image.tolist() for image, _ in second] == [rest.tolist()]


def test_profiles_show_no_credentials(guarded, tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    profiler = ds.Profiler(output_path=folder)
    rows(ds.ImageFolderDataset(**guarded))
    written = str(profiler.analyse()).encode() + b"".join(files_under(folder).values())
    assert b"ImageFolder" in written and SECRET.encode() not in written


@pytest.mark.parametrize(
    "given",
    [
        f"http://me:{SECRET}/x@127.0.0.1/a.txt",
        f"memory://me:{SECRET}@bucket/a.txt",
        f"memory://bucket/a.txt?sig={SECRET}",
        f"ftp://me:{SECRET}@127.0.0.1/a.txt",
        f"simplecache::http://me:{SECRET}@127.0.0.1/a.txt",
        f" http://me:{SECRET}@127.0.0.1/a.txt",
        f"http://{SECRET}@127.0.0.1".encode(),
        Path(f"http://me:{SECRET}@127.0.0.1/a.txt"),
    ],
)
def test_a_url_that_is_refused_is_not_shown(given):
    with pytest.raises((TypeError, ValueError), match="dataset_files must be") as caught:
        ds.TextFileDataset(given)
    assert SECRET not in everything_about(caught.value)


def test_wrong_options_are_named_and_not_shown(web):
    with pytest.raises(TypeError, match="storage_options must be a dict") as wrong_type:
        ds.TextFileDataset(f"{web.url}/a.txt", storage_options=SECRET)
    with pytest.raises(OSError, match="unexpected keyword argument 'pasword'") as unknown:
        ds.TextFileDataset(f"{web.url}/a.txt", storage_options={"pasword": SECRET})
    assert SECRET not in everything_about(wrong_type.value) + everything_about(unknown.value)


def test_a_folders_index_page_is_not_data_even_with_a_query(web):
    (web.root / "folder").mkdir()
    (web.root / "folder/a.txt").write_text("a")
    assert values(ds.TextFileDataset(f"{web.url}/folder/?sig=1")) == ["a"]
    web.script = lambda exchange: setattr(exchange, "path", "/folder/a.txt")
    assert values(ds.TextFileDataset(f"{web.url}/download/?id=1")) == ["a"]
