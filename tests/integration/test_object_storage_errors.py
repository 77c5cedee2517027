"""s3:// against a server on loopback whose replies are wrong, and with wrong options."""

import os

import pytest

from streamds.storage import retries, sessions
from tests.integration import s3_servers
from tests.storage.raw_replies import (
    BAD_REPLIES,
    SECRET,
    Verbatim,
    refusal,
    refusing_address,
    reply,
)
from tests.web_server import WebServer

pytest.importorskip("s3fs")


@pytest.fixture
def server(tmp_path, monkeypatch):
    for name, value in s3_servers.offline_environment(os.environ).items():
        monkeypatch.delenv(name) if value is None else monkeypatch.setenv(name, value)
    monkeypatch.setattr(retries, "TRIES", 2)
    with WebServer(tmp_path, Verbatim) as server:
        server.options = {"key": s3_servers.KEY, "secret": SECRET, "endpoint_url": server.url}
        yield server
        sessions.background().end()


def page(token):
    onward = f"<NextContinuationToken>{token}</NextContinuationToken>" if token else ""
    inside = f"<IsTruncated>true</IsTruncated>{onward}<Contents><Key>a</Key><Size>1</Size>"
    return reply(200, f"<ListBucketResult>{inside}</Contents></ListBucketResult>")


@pytest.mark.parametrize("words", BAD_REPLIES)
def test_a_bad_reply_is_described(words, server):
    server.reply = lambda exchange: BAD_REPLIES[words]
    message = str(refusal("s3://data/a", server.options))
    # aiobotocore follows redirects only before 3.11.
    accepted = [words, "answered 302 Found"] if "redirects" in words else [words]
    assert any(each in message for each in accepted) and "'s3://data/a'" in message, message


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (reply(200), "not an S3 listing"),
        (reply(404), "answered 404"),
        (page(None), "no way to the next"),
        (page("same"), "no way to the next"),
    ],
    ids=["empty", "missing", "no token", "same token"],
)
def test_a_listing_that_breaks_off_is_an_error(second, words, server):
    server.reply = lambda exchange: second if "token=" in exchange.query else page("same")
    assert words in str(refusal("s3://data/*", server.options))


def test_a_missing_bucket_is_not_a_missing_file(server):
    server.reply = lambda exchange: reply(404, "<Error><Code>NoSuchBucket</Code></Error>")
    assert "404 NoSuchBucket" in str(refusal("s3://data/a", server.options))


def test_missing_credentials_name_the_remedy(server):
    error = refusal("s3://data/a", {"endpoint_url": server.url, "key": SECRET})
    assert type(error) is PermissionError and "pass them in storage_options" in str(error)


def test_a_refused_connection_is_described(server):
    with refusing_address() as url:
        error = refusal("s3://data/a", server.options | {"endpoint_url": url})
    assert "'s3://data/a': connecting failed" in str(error)
