"""A loopback web server for a folder, which misbehaves as a test tells it to."""

import contextlib
import html
import itertools
import re
import socket
import sys
import threading
import traceback
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote


@dataclass
class Exchange:
    """A request, and how it will be answered. `WebServer.script` may change the second part."""

    path: str
    query: str
    headers: dict
    start: int | None = None
    stop: int | None = None
    method: str = "GET"

    status: int | None = None
    resets: bool = False
    cut_at: int | None = None  # The offset in the file at which the connection drops.
    most: int | None = None  # A cap on a range's length.
    takes_ranges: bool = True
    has_version: bool = True
    framing: str = "length"  # Or "chunked", or "none".
    extra_headers: dict = field(default_factory=dict)
    sent: range = field(default=range(0))


class WebServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, root, handler=None):
        super().__init__(("127.0.0.1", 0), handler or Handler)
        self.root = root
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = lambda exchange: None
        self.log = []
        self.connections = set()
        self.ending = threading.Event()
        self._thread = threading.Thread(target=self.serve_forever, args=[0.005])
        self._thread.start()

    def __exit__(self, *_):
        self.ending.set()
        self.shutdown()
        self._thread.join()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # Clients may hang up at any time.
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def log_message(self, *_):
        pass

    def do_GET(self):
        path, _, query = self.path.partition("?")
        exchange = Exchange(unquote(path), query, dict(self.headers), method=self.command)
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            exchange.start, exchange.stop = int(wanted[1]), int(wanted[2] or sys.maxsize) + 1
        self.server.log.append(exchange)
        self.server.script(exchange)
        if exchange.resets:
            self.close_connection = True
        elif exchange.status:
            self.answer(exchange.status, exchange.extra_headers)
        else:
            self.serve(exchange)

    do_HEAD = do_GET

    def serve(self, exchange):
        target = self.server.root / exchange.path.lstrip("/")
        if target.is_file():
            self.send_file(target, exchange)
        elif not target.is_dir():
            self.answer(404)
        elif not exchange.path.endswith("/"):
            self.answer(301, {"Location": quote(exchange.path) + "/"})
        else:
            names = [each.name + "/" * each.is_dir() for each in target.iterdir()]
            links = ["../", "?C=N;O=D", "/", "mailto:a@example.invalid", *map(quote, names)]
            page = "".join(f'<a href="{html.escape(link)}">link</a>' for link in links)
            self.answer(200, {"Content-Type": "text/html"}, page.encode())

    def answer(self, status, headers=None, body=b""):
        self._send_head(status, {"Content-Length": len(body), **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(body)

    def send_file(self, target, exchange):
        facts = target.stat()
        headers = self.version_of(facts) if exchange.has_version else {}
        headers |= exchange.extra_headers
        status, start, stop = 200, 0, facts.st_size
        if exchange.start is not None and exchange.takes_ranges:
            if exchange.start >= facts.st_size:
                return self.answer(416)
            status, start = 206, exchange.start
            stop = min(stop, exchange.stop, start + (exchange.most or stop))
            size = facts.st_size if exchange.framing == "length" else "*"
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        headers |= {
            "length": {"Content-Length": stop - start},
            "chunked": {"Transfer-Encoding": "chunked"},
            "none": {"Connection": "close"},
        }[exchange.framing]
        if self.command == "HEAD":
            return self._send_head(status, headers)
        is_cut = exchange.cut_at is not None and exchange.cut_at < stop
        exchange.sent = range(start, max(exchange.cut_at, start) if is_cut else stop)
        with target.open("rb") as file:
            file.seek(start)
            body = file.read(len(exchange.sent))
        if exchange.framing == "chunked":
            body = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n" * (
                not is_cut
            )
        self._send_head(status, headers)
        self.close_connection |= is_cut
        return self.wfile.write(body)

    def version_of(self, facts):
        return {"ETag": f'"{facts.st_ino}-{facts.st_mtime_ns}"'}

    def _send_head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()


def in_turn(*faults, then=None):
    """A script that gives one fault to each request."""
    faults = itertools.chain(faults, itertools.repeat(then or {}))
    return lambda exchange: vars(exchange).update(next(faults))


def everything_about(error):
    """Also the exceptions that a traceback would leave out."""
    if error is None:
        return ""
    told = "".join(traceback.format_exception(error)) + repr(error) + repr(vars(error))
    return told + everything_about(error.__cause__) + everything_about(error.__context__)
