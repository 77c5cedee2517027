"""s3://, through the client of s3fs, with one request for each read."""

import errno
import functools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any

from streamds.storage import clients, s3_credentials, s3_shortcut
from streamds.storage.clients import Page, PastTheEnd, Reply, Version
from streamds.storage.problems import Problem
from streamds.storage.s3_shortcut import Shortcut
from streamds.storage.urls import Options, Url

# botocore's default of 10 would queue the rest. Connections open only as they are needed.
_CONNECTIONS = 4096
_PIECE_BYTES = 2**20


class S3Client:
    def __init__(self, given: Options) -> None:
        import s3fs

        options = given.values
        config = {
            "max_pool_connections": _CONNECTIONS,
            "connect_timeout": clients.CONNECT_SECONDS,
            "read_timeout": clients.SILENCE_SECONDS,
            "retries": {"total_max_attempts": 1},  # Its own would multiply ours.
            **(options.get("config_kwargs") or {}),
        }
        self._filesystem = s3fs.S3FileSystem(
            **options | clients.UNCACHED | {"config_kwargs": config}
        )
        self._filesystem.retries = 1
        self._shortcuts: dict[str, Shortcut | None] = {}
        if self._filesystem.session is None:  # A user's own may have hooks that must see each call.
            session = s3_credentials.new_session(given, **self._filesystem.kwargs)
            session.register_component("data_loader", _loader())
            parsers = session.get_component("response_parser_factory")
            parsers.set_parser_defaults(timestamp_parser=_timestamp)
            s3_shortcut.watch(session, self._filesystem.config_kwargs)
            self._filesystem.session = session

    async def close(self) -> None:
        if self._filesystem._s3 is not None:
            await self._filesystem._s3creator.__aexit__(None, None, None)

    async def page(self, folder: Url, token: Any) -> Page:
        bucket, prefix = clients.bucket_and_key(folder.child(""))
        onward = {} if token is None else {"ContinuationToken": token}
        page = await self._ask(
            "list_objects_v2", Bucket=bucket, Prefix=prefix, Delimiter="/", **onward
        )
        if "IsTruncated" not in page:  # botocore takes any XML, or none, for an empty listing.
            raise Problem("the reply is not an S3 listing; check the endpoint", transient=True)
        following = page.get("NextContinuationToken") if page["IsTruncated"] else None
        if page["IsTruncated"] and (not following or following == token):
            raise Problem("the listing has more pages, but the server gives no way to the next")
        keys = [(each["Prefix"], Version()) for each in page.get("CommonPrefixes", ())]
        for each in page.get("Contents", ()):
            tag = clients.tag_in({"etag": each.get("ETag", "")})
            keys.append((each["Key"], Version(each["Size"], tag)))
        return [(key[len(prefix) :], version) for key, version in keys], following

    async def version(self, url: Url) -> Version:
        clients.check_is_key(url)
        bucket, key = clients.bucket_and_key(url)
        reply = await self._ask("head_object", Bucket=bucket, Key=key)
        return clients.version_in(reply["ResponseMetadata"]["HTTPHeaders"])

    @asynccontextmanager
    async def get(self, url: Url, start: int, stop: int | None) -> AsyncIterator[Reply]:
        clients.check_is_key(url)
        bucket, key = clients.bucket_and_key(url)
        wanted = clients.range_header(start, stop)
        if shortcut := self._shortcuts.get(bucket):
            async with await shortcut.send(key, wanted) as response:
                status, headers = response.status, response.headers
                if status in (200, 206):
                    yield clients.reply_of(status, headers, s3_shortcut.checked_body(response))
                    return
                if (problem := Problem.of_status(status, headers=headers)).transient:
                    raise problem
        # botocore also knows what to make of a redirect, and what a refusal means.
        with s3_shortcut.recording() as recorded:
            reply = await self._ask("get_object", Bucket=bucket, Key=key, **wanted)
        try:
            head = reply["ResponseMetadata"]
            status, headers = head["HTTPStatusCode"], head["HTTPHeaders"]
            clients.check_status(status, headers)
            self._shortcuts[bucket] = Shortcut.of(recorded, key)
            yield clients.reply_of(status, headers, _Pieces(reply["Body"]))
        finally:
            reply["Body"].close()

    async def _ask(self, operation: str, **parameters: Any) -> Any:
        try:
            return await self._filesystem._call_s3(operation, **parameters)
        except OSError as error:
            if not isinstance(answer := getattr(error.__cause__, "response", None), dict):
                raise
            head, code = answer["ResponseMetadata"], answer["Error"].get("Code")
        if (status := head["HTTPStatusCode"]) == 416:
            raise PastTheEnd
        reason = code if code and code.isalpha() else ""
        problem = Problem.of_status(status, reason, head.get("HTTPHeaders"))
        problem.transient |= code == "RequestTimeout"
        if status == 404 and (code == "NoSuchBucket" or "ContinuationToken" in parameters):
            problem.code = errno.EIO  # Else it would pass for one missing file, or an empty folder.
        raise problem


class _Pieces:
    def __init__(self, body: Any) -> None:
        self._body = body

    def __aiter__(self) -> "_Pieces":
        return self

    async def __anext__(self) -> bytes:
        if piece := await self._body.read(_PIECE_BYTES):
            return piece
        raise StopAsyncIteration


def _timestamp(value: Any) -> datetime:
    """botocore's own parser takes most of a listing's time."""
    if isinstance(value, str) and value.endswith("Z"):
        return datetime.fromisoformat(value)
    from botocore.utils import parse_timestamp

    return parse_timestamp(value)


@functools.cache
def _loader() -> Any:
    """botocore's descriptions of services. Each new client would else parse them on its loop."""
    from botocore.session import Session

    return Session().get_component("data_loader")
