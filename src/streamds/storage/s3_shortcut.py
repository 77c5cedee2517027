"""Getting an S3 object for a fraction of the CPU that a call of botocore's client takes.

Most of that goes on building a request and parsing the reply. So botocore builds the first for a
bucket, which settles the endpoint, the addressing style, the region and the headers. Later ones
copy it with another key, and go through the same signer and the same connections.
"""

import base64
import contextlib
import functools
import hashlib
import zlib
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import quote

from streamds.storage.problems import Problem

_OF_ONE_REQUEST = ("range", "amz-sdk-invocation-id", "amz-sdk-request")

_recorded: ContextVar[dict[str, Any]] = ContextVar("recorded")


class Shortcut(NamedTuple):
    address: str  # Up to the key.
    headers: dict[str, str]
    context: dict[str, Any]
    signer: Any
    connections: Any

    @classmethod
    def of(cls, recorded: dict[str, Any], key: str) -> "Shortcut | None":
        """From a request that succeeded, unless it was of a kind that cannot be copied."""
        escaped = _escaped(key)
        if recorded.keys() != set(cls._fields) or not recorded["address"].endswith(f"/{escaped}"):
            return None
        return cls(**recorded | {"address": recorded["address"].removesuffix(escaped)})

    async def send(self, key: str, headers: dict[str, str]) -> Any:
        """aiohttp's response, with its body unread."""
        from botocore.awsrequest import AWSRequest

        address = self.address + _escaped(key)
        request = AWSRequest("GET", address, self.headers | headers, stream_output=True)
        request.context = dict(self.context)
        await self.signer.sign("GetObject", request)
        return (await self.connections.send(request.prepare())).raw


def watch(session: Any, config: dict[str, Any]) -> None:
    """Make the requests of clients made from `session` and `config` show in a `recording`."""
    session.register("before-sign.s3.GetObject", _record_request)
    config.setdefault("http_session_cls", _recording_connections())


@contextlib.contextmanager
def recording() -> Iterator[dict[str, Any]]:
    """The parts of a `Shortcut`, from the last request that this task makes inside."""
    recorded: dict[str, Any] = {}
    token = _recorded.set(recorded)
    try:
        yield recorded
    finally:
        _recorded.reset(token)


def checked_body(response: Any) -> AsyncIterator[bytes]:
    """If the server sends a checksum of the whole object, the body must match it."""
    body = response.content.iter_any()
    for name in ("crc32", "sha1", "sha256", "sha512") if response.status == 200 else ():
        expected = response.headers.get(f"x-amz-checksum-{name}")
        if expected and "-" not in expected:  # That would be a checksum of its parts' checksums.
            return _Checked(body, name, expected)
    return body


class _Checked:
    def __init__(self, body: AsyncIterator[bytes], name: str, expected: str) -> None:
        self._body, self._expected = body, expected
        self._hash, self._crc = None if name == "crc32" else hashlib.new(name), 0

    def __aiter__(self) -> "_Checked":
        return self

    async def __anext__(self) -> bytes:
        piece = await anext(self._body, None)
        if piece is None:
            digest = self._hash.digest() if self._hash else self._crc.to_bytes(4, "big")
            if base64.b64encode(digest).decode() != self._expected:
                raise Problem("its bytes fail the server's checksum")
            raise StopAsyncIteration
        if self._hash:
            self._hash.update(piece)
        else:
            self._crc = zlib.crc32(piece, self._crc)
        return piece


def _record_request(request: Any, request_signer: Any, signature_version: Any, **_: Any) -> None:
    if (recorded := _recorded.get(None)) is None:
        return
    from botocore import UNSIGNED

    if signature_version in ("s3v4", UNSIGNED):  # Others sign more than the address and headers.
        headers = {k: v for k, v in request.headers.items() if k.lower() not in _OF_ONE_REQUEST}
        recorded.update(
            address=request.url, headers=headers, context=request.context, signer=request_signer
        )


@functools.cache
def _recording_connections() -> type:
    from aiobotocore.httpsession import AIOHTTPSession

    class Connections(AIOHTTPSession):  # type: ignore[misc]
        async def send(self, request: Any) -> Any:
            _recorded.get({})["connections"] = self
            return await super().send(request)

    return Connections


def _escaped(key: str) -> str:
    return quote(key, safe="/~")
