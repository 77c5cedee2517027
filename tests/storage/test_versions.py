"""`versions` tells when a file has changed, and does not read it."""

import os

import fsspec
import pytest

from streamds import storage
from tests.web_server import in_turn


def located(*paths):
    options = storage.Options()
    return [storage.locate("path", path, options) for path in paths]


def replace(path, content):
    path.with_name("new").write_bytes(content)
    path.with_name("new").replace(path)


def test_a_local_change_shows_through_a_link_even_with_the_old_date(tmp_path):
    (tmp_path / "a").write_text("1")
    (tmp_path / "link").symlink_to("a")
    paths, facts = located(tmp_path / "link", tmp_path / "none"), (tmp_path / "a").stat()
    before = storage.versions(paths)
    assert before == storage.versions(paths) and before[1] == "missing"
    while (tmp_path / "a").stat().st_ctime_ns == facts.st_ctime_ns:  # That clock ticks coarsely.
        (tmp_path / "a").write_text("2")
        os.utime(tmp_path / "a", ns=(facts.st_atime_ns, facts.st_mtime_ns))
    assert storage.versions(paths)[0] != before[0]


@pytest.mark.parametrize("allows_head", [True, False])
def test_a_remote_change_shows_in_that_file_alone(allows_head, web):
    for name, content in {"a": b"11", "b": b"22", "empty": b""}.items():
        (web.root / name).write_bytes(content)
    if not allows_head:
        web.script = lambda e: e.method == "HEAD" and setattr(e, "status", 403)
    paths = located(web.root / "b", *(f"{web.url}/{name}" for name in ["a", "b", "empty", "none"]))
    before = storage.versions(paths)
    replace(web.root / "a", b"33")
    after = storage.versions(paths)
    assert [a != b for a, b in zip(before, after, strict=True)] == [0, 1, 0, 0, 0]
    assert all(after) and after[-1] == "missing"
    assert max(len(exchange.sent) for exchange in web.log) == (0 if allows_head else 1)


def test_a_server_that_gives_no_version_is_told_from_one_that_refuses(web):
    (web.root / "a").write_text("1")
    web.script = in_turn({"status": 503}, then={"has_version": False})
    assert storage.versions(located(f"{web.url}/a")) == [None]
    web.script = in_turn(then={"status": 403})
    with pytest.raises(PermissionError):
        storage.versions(located(f"{web.url}/a"))


def test_a_listing_gives_the_same_versions_as_asking_for_each(quick_retries):
    memory = fsspec.filesystem("memory")
    memory.pipe({f"/versions/{number}": b"x" for number in range(9)})
    paths = located(*(f"memory://versions/{number}" for number in range(10)))
    assert storage.versions(paths) == [storage.versions([path])[0] for path in paths]
    assert all(storage.versions(paths))
    memory.rm("/versions", recursive=True)
