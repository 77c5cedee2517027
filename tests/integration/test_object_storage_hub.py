"""hf:// against a stand-in on loopback. None of this has run against the real hub."""

import asyncio
import json
import os
import pickle
import socket
import subprocess
import sys
import time

import pytest

import streamds as ds
from streamds import storage
from streamds.storage import hub as hub_client
from streamds.storage import retries, sessions
from tests.every_source import SOURCES, assert_same_as_local, write_every_source
from tests.integration.hub_server import TOKEN, Hub
from tests.support import rows, rows_then_error, values
from tests.web_server import WebServer, everything_about, in_turn

constants = pytest.importorskip("huggingface_hub.constants")
file_download = pytest.importorskip("huggingface_hub.file_download")

NAME = "datasets/org/name"
URL = f"hf://{NAME}"
LARGE = bytes(range(256)) * 2**15


@pytest.fixture
def hub(tmp_path_factory, monkeypatch, quick_retries):
    """It is also the default endpoint, and a name of any other host cannot be looked up."""
    home = tmp_path_factory.mktemp("home")
    look_up, strays = socket.getaddrinfo, []

    def only_loopback(host, *more, **keywords):
        if host != "127.0.0.1":
            strays.append(host)
            raise socket.gaierror
        return look_up(host, *more, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")):
            monkeypatch.delenv(name)
    with Hub(tmp_path_factory.mktemp("blobs")) as hub:
        switches = dict.fromkeys(["HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_XET"], "1")
        variables = {"HF_HOME": str(home), "HF_ENDPOINT": hub.url, "NETRC": str(home / "netrc")}
        for name, value in (switches | variables).items():
            monkeypatch.setenv(name, value)
        # The library has read the variables already, when it was imported.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        settings = switches | {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "HF_HOME": str(home),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_STORED_TOKENS_PATH": str(home / "stored_tokens"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": False,
        }
        for name, value in settings.items():
            for module in constants, file_download:  # Before 1.0, the second has its own copies.
                monkeypatch.setattr(module, name, value, raising=False)
        hub.home = home
        (home / "netrc").touch()
        yield hub
        sessions.background().end()
    assert not strays
    assert TOKEN not in repr(hub.cdn.log)


@pytest.fixture
def files(hub, tmp_path):
    """The folder of a private repository."""
    hub.repositories[NAME] = {"main": tmp_path}
    hub.private.add(NAME)
    (tmp_path / "a.txt").write_text("a")
    return tmp_path


@pytest.fixture(scope="module")
def every_source(tmp_path_factory):
    return write_every_source(tmp_path_factory.mktemp("local"))


def text(hub, path, url=URL, **more):
    return ds.TextFileDataset(f"{url}{path}", shuffle=False, storage_options=hub.options | more)


def located(hub, *names):
    options = storage.Options(hub.options)
    return [storage.locate("url", f"{URL}/{name}", options) for name in names]


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_gives_the_local_rows(name, hub, files, every_source):
    hub.repositories[NAME]["main"], hub.page_size = every_source, 7
    assert_same_as_local(name, every_source, URL, storage_options=hub.options)


@pytest.mark.parametrize(
    ("written", "revision"),
    [
        ("v1.0", "v1.0"),
        ("team%2Fdraft", "team/draft"),
        ("refs/pr/12", "refs/pr/12"),
        ("~parquet", "refs/convert/parquet"),
        ("refs/convert/parquet", "refs/convert/parquet"),
        ("refs%2Fconvert%2Fparquet", "refs/convert/parquet"),
    ],
)
def test_a_revision_is_read(written, revision, hub, files):
    (files / "other/train").mkdir(parents=True)
    (files / "other/train/a.txt").write_text("other")
    hub.repositories[NAME][revision] = files / "other"
    for path in "", "/", "/train", "/train/a.txt", "/*/*.txt":
        assert values(text(hub, f"@{written}{path}")) == ["other"]


def test_folders_braces_and_odd_names_are_read(hub, files):
    (files / "me@home").mkdir()
    for name in "README.md", ".gitattributes", "me@home/0 é#%41+.txt", "me@home/1 é#%41+.txt":
        (files / name).write_text(name.removeprefix("me@home/")[0])
    (files / "me@home/empty.txt").touch()
    assert values(text(hub, "")) == ["a", "0", "1"]
    assert values(text(hub, "/me@home")) == values(text(hub, "/me@home/{0..1} é#%41+.txt"))
    assert values(text(hub, "/me@home/1*")) == ["1"]
    for path in "/b.txt", "/a.txt/*", "/none/*.txt":
        with pytest.raises(ValueError, match="matches none"):
            text(hub, path)


def test_a_models_repository_is_read(hub, files):
    hub.repositories["models/org/model"] = {"main": files}
    assert values(text(hub, "/*.txt", "hf://org/model")) == ["a"]


@pytest.mark.parametrize(
    "url",
    [
        "hf://datasets/name",
        "hf://datasets/org/*/a.txt",
        "hf://datasets/org/name@v*/a.txt",
        "hf://buckets/org/name/a.txt",
        f"hf://me:{TOKEN}@datasets/org/name/a.txt",
        f"hf://datasets/org/name/a.txt?token={TOKEN}",
    ],
)
def test_a_url_of_another_form_is_refused_and_not_shown(url, hub):
    with pytest.raises(ValueError, match="must be hf://datasets/owner/name/path") as caught:
        text(hub, "", url)
    assert TOKEN not in everything_about(caught.value) and not hub.log


def test_the_variables_and_the_saved_login_are_honoured(hub, files):
    script = f"import streamds as ds; print(*next(iter(ds.TextFileDataset('{URL}/*.txt'))))"
    variables = os.environ | {"HF_TOKEN": TOKEN}
    assert subprocess.check_output([sys.executable, "-c", script], env=variables).strip() == b"a"
    with pytest.raises(PermissionError, match="no token is saved"):
        text(hub, "/a.txt", token=True)
    (hub.home / "token").write_text(TOKEN)
    assert values(ds.TextFileDataset(f"{URL}/*.txt")) == ["a"]
    with pytest.raises(PermissionError, match="private"):
        text(hub, "/a.txt", token=False)


def test_a_netrc_does_not_displace_the_token(hub, files):
    data = text(hub, "/a.txt")  # Before 1.0, the library's own calls give way to a netrc.
    (hub.home / "netrc").write_text("machine 127.0.0.1 login me password dummy")
    assert values(data) == ["a"]


def test_the_endpoint_in_the_options_wins(hub, files, tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("mirror")) as mirror:
        mirror.repositories = hub.repositories
        assert values(text(mirror, "/*.txt")) == ["a"] and not hub.log
        sessions.background().end()


def test_the_proxy_variables_apply_to_the_bytes_too(hub, files, monkeypatch):
    data = text(hub, "/a.txt")
    with WebServer(files) as proxy:
        proxy.script = in_turn(then={"status": 403})
        monkeypatch.setenv("http_proxy", proxy.url)
        rows_then_error(data)
        assert proxy.log[0].path == f"{hub.url}/{NAME}/resolve/main/a.txt"


@pytest.mark.parametrize("path", ["/a.txt", "/*.txt", "/{a,b}.txt", ""])
@pytest.mark.parametrize(
    ("url", "token", "kind", "words"),
    [
        (f"{URL}2", TOKEN, PermissionError, "does not exist, or is private"),
        ("hf://org/name", TOKEN, PermissionError, "starts hf://datasets/"),
        (URL, False, PermissionError, "private .* set HF_TOKEN"),
        (URL, f"{TOKEN}2", PermissionError, "needs a valid token"),
        (URL, f"{TOKEN}\n", OSError, "cannot read"),
        (f"{URL}@v2", TOKEN, OSError, "no such branch, tag or commit"),
    ],
)
def test_a_refusal_says_why_at_once(url, token, kind, words, path, hub, files):
    with pytest.raises(kind, match=words) as caught:
        text(hub, path, url, token=token)
    assert url in str(caught.value) and TOKEN not in everything_about(caught.value)
    assert len(hub.log) < retries.TRIES


@pytest.mark.parametrize("token", [TOKEN, False])
def test_a_gated_repository_is_listed_but_not_read(token, hub, files):
    hub.private, hub.gated = set(), {NAME}
    with pytest.raises(PermissionError, match="gated; ask for access"):
        text(hub, "/a.txt", token=token)
    _, error = rows_then_error(text(hub, "/*.txt", token=token))
    assert "gated" in str(error) and TOKEN not in everything_about(error)


def test_offline_mode_is_named(hub, files):
    script = f"import streamds as ds; ds.TextFileDataset('{URL}/a.txt')"
    variables = os.environ | {"HF_HUB_OFFLINE": "1"}
    ended = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True)
    assert b"HF_HUB_OFFLINE is set" in ended.stderr.splitlines()[-1] and not hub.log


@pytest.mark.parametrize("step", ["/revision/", "/tree/", "/resolve/"])
@pytest.mark.parametrize(
    ("fault", "pause"),
    [
        ({"status": 503}, 0),
        ({"resets": True}, 0),
        ({"status": 429, "extra_headers": {"Retry-After": 200}}, 200),
        ({"status": 429, "extra_headers": {"RateLimit": '"api";r=0;t=200'}}, 200),
    ],
)
def test_a_fault_is_retried_after_the_pause_asked_for(step, fault, pause, hub, files, monkeypatch):
    pauses, sleep, faults = [], asyncio.sleep, in_turn(fault, fault, fault)
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    monkeypatch.setattr(time, "sleep", pauses.append)  # The library retries some listings itself.
    hub.script = lambda exchange: step in exchange.path and faults(exchange)
    assert values(text(hub, "/*.txt")) == ["a"] and pause < max(pauses) < pause + 5


def test_a_silent_listing_is_asked_for_again(hub, files, monkeypatch):
    monkeypatch.setattr(hub_client, "CALL_SECONDS", 0.5)
    monkeypatch.setattr(retries, "TRIES", 100)  # On a busy machine, any reply is late.

    def ignore_the_first(exchange):
        if "/tree/" in exchange.path and sum("/tree/" in each.path for each in hub.log) == 1:
            hub.ending.wait()

    hub.script = ignore_the_first
    assert values(text(hub, "/*.txt")) == ["a"]


def test_a_listing_that_breaks_off_is_an_error(hub, files):
    (files / "b.txt").write_text("b")
    hub.page_size = 1
    hub.script = lambda exchange: "cursor" in exchange.query and setattr(exchange, "status", 404)
    with pytest.raises(OSError, match="answered 404"):
        text(hub, "/*.txt")


def test_an_epoch_visits_the_hub_once_for_each_file_and_calls_no_api(hub, files):
    for number in range(5):
        (files / f"{number}.txt").write_text(f"{number:0999}\n" * 1500)
    data = text(hub, "/[0-4].txt")
    assert len(hub.api_calls()) <= 2
    hub.log.clear()
    assert len(rows(data)) == 7500
    assert len(hub.log) == len(hub.visits()) == 5 < len(hub.cdn.log)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_an_expired_link_is_renewed_only_for_the_same_content(is_replaced, hub, files):
    (files / "large").write_bytes(LARGE)
    with storage.open_file(*located(hub, "large")) as file:
        head = file.read(10)
        expired = hub.cdn.log[0].query
        hub.cdn.script = lambda each: each.query == expired and setattr(each, "status", 403)
        if is_replaced:
            (files / "large").write_bytes(LARGE[::-1])
            with pytest.raises(OSError, match="changed while it was being read"):
                file.read()
        else:
            assert head + file.read() == LARGE and 1 < len(hub.visits()) < len(hub.cdn.log) - 4


def test_a_commit_does_not_mix_two_versions_of_an_open_file(hub, files):
    (files / "large").write_bytes(LARGE)
    hub.cdn.script = in_turn({}, {"cut_at": 100_000}, {"cut_at": 100_000})
    with storage.open_file(*located(hub, "large")) as file:
        head = file.read(10)
        (files / "large").write_bytes(LARGE[::-1])
        assert head + file.read() == LARGE


def test_versions_come_from_a_listing_or_from_each_file(hub, files):
    for size in 0, 10, 5000, 6000:
        (files / str(size)).write_bytes(bytes(size))
    urls = located(hub, "0", "10", "5000", "6000", "none")
    before = storage.versions(urls)
    assert {each.path.rpartition("/")[2] for each in hub.visits()} == {"none"}
    assert before == [storage.versions([url])[0] for url in urls] and before[-1] == "missing"
    for size in 10, 5000:
        (files / str(size)).write_bytes(b"x" * size)
    is_same = [then == now for then, now in zip(before, storage.versions(urls), strict=True)]
    assert is_same == [True, False, False, True, True]


@pytest.mark.parametrize("name", ["ImageFolder", "Parquet", "Text"])
def test_kept_files_are_not_downloaded_again(name, hub, files, every_source, downloads):
    hub.repositories[NAME]["main"] = every_source
    for _ in range(2):
        hub.log.clear()
        assert_same_as_local(name, every_source, URL, storage_options=hub.options)
    fetched = {each.path.rpartition("/")[2] for each in hub.visits() if each.method == "GET"}
    assert hub.log and fetched <= {"empty.txt"}


@pytest.mark.parametrize("size", [1, 5000])
def test_a_kept_file_gives_way_to_a_new_commit(size, hub, files, downloads):
    for letter in "ab":
        (files / "a.txt").write_text(letter * size)
        assert values(text(hub, "/a.txt")) == [letter * size]


def test_what_is_saved_works_again_and_holds_no_token(hub, files, tmp_path_factory):
    lines = [str(number) for number in range(3000)]
    (files / "a.txt").write_text("\n".join(lines))
    data = text(hub, "@main/*.txt")
    profiles = tmp_path_factory.mktemp("profiles")
    with ds.Profiler(output_path=profiles), data.create_tuple_iterator(num_epochs=1) as iterator:
        for _ in range(1000):
            next(iterator)
        state = iterator.state_dict()
    written = "".join(each.read_text() for each in profiles.rglob("*") if each.is_file())
    saved = ds.serialize(data)
    assert "TextFile" in written and TOKEN not in written + json.dumps([state, saved])
    again = ds.deserialize(saved, functions={"storage_options": hub.options})
    with again.create_tuple_iterator(num_epochs=1) as iterator:
        iterator.load_state_dict(state)
        assert values(iterator) == lines[1000:]
    assert values(pickle.loads(pickle.dumps(data))) == lines


def test_a_process_worker_reads_too(hub, files):
    # In a new interpreter, since workers may take their variables from an older fork server.
    script = f"""if True:
        import os, streamds as ds
        data = ds.TextFileDataset("{URL}/*.txt", storage_options={hub.options})
        read = lambda _: f"{{os.getpid()}} {{next(iter(data))[0]}}"
        ((told,),) = ds.NumpySlicesDataset([0]).map(read, executor="process")
        print(os.getpid(), told)
    """
    parent, worker, line = subprocess.check_output([sys.executable, "-c", script]).split()
    assert parent != worker and line == b"a"
