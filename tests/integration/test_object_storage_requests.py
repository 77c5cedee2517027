"""What is sent to S3: a bucket's later requests must be as botocore would have made them."""

import base64
import hashlib
import json
import os
import sys
import zlib
from datetime import UTC, datetime, timedelta

import pytest

from streamds import storage
from streamds.storage import s3, sessions
from tests.integration import s3_servers
from tests.web_server import in_turn

pytest.importorskip("s3fs")

ODD_NAME = "a b+c%~é=&.txt"
KEYS = {"key": s3_servers.KEY, "secret": s3_servers.SECRET}


@pytest.fixture
def server(web, monkeypatch):
    for name, value in s3_servers.offline_environment(os.environ).items():
        monkeypatch.delenv(name) if value is None else monkeypatch.setenv(name, value)
    monkeypatch.setattr(sessions, "_LINGER_SECONDS", 1000)  # One client serves a whole test.
    (web.root / "data").mkdir()
    for name in "first", ODD_NAME:
        (web.root / "data" / name).write_bytes(b"content")
    return web


def reader(server, options):
    options = storage.Options({"endpoint_url": server.url} | options)
    folder = storage.locate("url", "s3://data", options)
    return lambda name="first": storage.read_file(folder.child(name)).tobytes()


@pytest.mark.parametrize(
    "options",
    [
        KEYS,
        KEYS | {"token": "dummy-token", "requester_pays": True},
        KEYS | {"client_kwargs": {"region_name": "eu-west-3"}},
        KEYS | {"s3_additional_kwargs": {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k"}},
        {"anon": True},
    ],
)
def test_a_later_request_is_the_one_that_botocore_makes(options, server, monkeypatch):
    now = datetime.now(UTC)
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: now)
    reader(server, options)(ODD_NAME)
    read = reader(server, options)
    read()
    monkeypatch.delattr(s3.S3Client, "_ask")
    assert read(ODD_NAME) == b"content"
    expected, _, copied = server.log
    del expected.headers["amz-sdk-invocation-id"], expected.headers["amz-sdk-request"]
    del (
        expected.headers["User-Agent"],
        copied.headers["User-Agent"],
    )  # Its features are in no order.
    assert copied == expected


@pytest.mark.parametrize(
    "options",
    [
        {"config_kwargs": {"signature_version": "s3"}},
        {"s3_additional_kwargs": {"VersionId": "7"}},
    ],
)
def test_a_request_that_cannot_be_copied_is_left_to_botocore(options, server):
    read = reader(server, KEYS | options)
    assert read() == read(ODD_NAME) == b"content"
    assert all("amz-sdk-invocation-id" in exchange.headers for exchange in server.log)


def test_a_buckets_region_is_learned_from_one_redirect(server):
    def redirect(exchange):
        if "/eu-west-3/" not in exchange.headers["Authorization"]:
            exchange.status, exchange.extra_headers = 301, {"x-amz-bucket-region": "eu-west-3"}

    server.script, read = redirect, reader(server, KEYS)
    assert read() == read(ODD_NAME) == read() == b"content"
    assert [exchange.status for exchange in server.log] == [301, None, None, None]


def test_a_later_request_is_retried_or_refused_as_the_first(server):
    read = reader(server, KEYS)
    read()
    server.script = in_turn({"status": 503}, {"resets": True}, {"cut_at": 3})
    assert read() == b"content"
    with pytest.raises(FileNotFoundError, match="s3://data/none"):
        read("none")


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("crc32", zlib.crc32(b"content").to_bytes(4, "big")),
        ("sha256", hashlib.sha256(b"content").digest()),
    ],
)
def test_a_later_reply_must_match_its_checksum(name, digest, server):
    checksum = {f"x-amz-checksum-{name}": base64.b64encode(digest).decode()}
    server.script, read = in_turn(then={"extra_headers": checksum}), reader(server, KEYS)
    assert read() == read() == b"content"
    (server.root / "data/first").write_bytes(b"damaged")
    with pytest.raises(OSError, match="fail the server's checksum"):
        read()


@pytest.fixture
def fetches(server, monkeypatch):
    """A file with a mark for each fetch of credentials, of which the first fails."""
    marks, program, config = (server.root / name for name in ("marks", "fetch.py", "config"))
    expiry = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    answer = {"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b", "Expiration": expiry}
    program.write_text(
        f"file = open({str(marks)!r}, 'a')\n"
        "file.write('x'), file.flush()\n"
        "assert file.tell() > 1\n"
        f"print({json.dumps(answer)!r})"
    )
    config.write_text(f"[default]\ncredential_process = {sys.executable} -S {program}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    return marks


def test_credentials_are_fetched_again_after_a_failure_and_then_kept(server, fetches):
    read = reader(server, {})
    for _ in range(3):
        assert read() == b"content"
        sessions.background().end()  # As each epoch ends its client.
    assert fetches.read_text() == "xx"


def test_kept_credentials_are_renewed_before_they_expire(server, fetches, monkeypatch):
    read = reader(server, {})
    read()
    sessions.background().end()
    read()
    monkeypatch.setattr(
        "botocore.credentials.RefreshableCredentials.refresh_needed",
        lambda self, refresh_in=None: refresh_in is None,
    )
    assert read() == b"content" and len(fetches.read_text()) > 2
