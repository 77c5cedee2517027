"""A failed request says what happened and to which object, and shows no credential."""

import errno
import socket
import ssl

import pytest

import streamds as ds
from streamds.storage.problems import Problem
from tests.storage.raw_replies import (
    BAD_REPLIES,
    SECRET,
    Verbatim,
    refusal,
    refusing_address,
    reply,
)
from tests.support import values
from tests.web_server import WebServer


@pytest.fixture
def server(tmp_path, quick_retries):
    with WebServer(tmp_path, Verbatim) as server:
        yield server


@pytest.mark.parametrize("words", BAD_REPLIES)
def test_a_bad_reply_is_described(words, server):
    server.reply = lambda exchange: BAD_REPLIES[words]
    message = str(refusal(f"{server.url}/a?sig={SECRET}"))
    assert words in message and f"'{server.url}/a'" in message


def test_a_garbled_reply_is_tried_again(server):
    server.reply = lambda exchange: reply(200, "a") if len(server.log) > 2 else b"hello\r\n\r\n"
    assert values(ds.TextFileDataset(f"{server.url}/a")) == ["a"]


def test_a_refused_connection_is_described(quick_retries):
    with refusing_address() as url:
        assert f"'{url}/a': connecting failed" in str(refusal(f"{url}/a?sig={SECRET}"))


@pytest.mark.parametrize("headers", [SECRET, {"Authorization": f"{SECRET}\n"}])
def test_a_bad_option_is_blamed(headers, web):
    assert "a value in storage_options" in str(refusal(f"{web.url}/a", {"headers": headers}))


def test_a_malformed_link_does_not_spoil_a_listing(server):
    page = reply(200, '<a href="//[">x</a><a href="a">a</a>', "Content-Type: text/html")
    server.reply = lambda exchange: page if exchange.path == "/" else reply(200, "text")
    assert values(ds.TextFileDataset(f"{server.url}/*")) == ["text"]


@pytest.mark.parametrize(
    ("cause", "words", "transient"),
    [
        (socket.gaierror(socket.EAI_AGAIN, SECRET), "name could not be resolved", True),
        (ssl.SSLCertVerificationError(1, SECRET), "certificate could not be verified", False),
        (TimeoutError(SECRET), "did not answer in time", True),
        (OSError(errno.ENOSPC, SECRET), "temporary copy, failed (No space left", False),
        (OSError(SECRET), "may hold credentials (RuntimeError)", False),
    ],
)
def test_the_cause_chooses_the_words(cause, words, transient):
    error = RuntimeError(SECRET)
    error.__cause__ = cause
    problem = Problem.of(error)
    assert words in str(problem) and SECRET not in str(problem)
    assert problem.transient == transient


def test_a_missing_key_file_does_not_pass_for_a_missing_object():
    problem = Problem.of(FileNotFoundError(errno.ENOENT, "No such file", "key.json"))
    assert problem.code == errno.EIO and "a local file" in str(problem)
