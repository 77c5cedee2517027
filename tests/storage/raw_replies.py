"""Replies that no sound server gives, for `WebServer`."""

import socket
from contextlib import contextmanager

import pytest

import streamds as ds
from tests.web_server import Handler, everything_about

SECRET = "hunter2"


class Verbatim(Handler):
    """Sends the bytes that the server's `reply` gives for a request, then hangs up."""

    def serve(self, exchange):
        self.wfile.write(self.server.reply(exchange))
        self.close_connection = True


def reply(status, body="", *headers):
    head = [f"HTTP/1.1 {status} X", "Connection: close", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*head, "", body]).encode()


BAD_REPLIES = {
    "the connection was lost": b"",
    "the reply is not valid HTTP": b"hello\r\n\r\n",
    "the reply broke off": reply(200, "ab")[:-2],
    "nor marks its end": b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nab",
    "the server answered 204 No Content": reply(204),
    "redirects without end": reply(302, "", f"Location: /again?sig={SECRET}"),
    "without saying which": reply(206, "ab"),
}


@contextmanager
def refusing_address():
    """A port of our own, on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def refusal(url, options=None):
    """The error for a source at this URL, which must show no secret."""
    with pytest.raises(OSError) as caught:
        ds.TextFileDataset(url, storage_options=options)
    assert SECRET not in everything_about(caught.value)
    return caught.value
