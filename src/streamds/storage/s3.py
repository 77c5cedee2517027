"""s3://, through the client of s3fs, with one request for each read."""

import errno
import functools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from streamds.storage import clients
from streamds.storage.clients import Client, Page, PastTheEnd, Reply, Version
from streamds.storage.problems import Problem
from streamds.storage.urls import Url

# botocore's default of 10 would queue the rest. Connections open only as they are needed.
_CONNECTIONS = 4096
_PIECE_BYTES = 2**20


class S3Client(Client):
    def __init__(self, scheme: str, options: dict[str, Any]) -> None:
        import aiobotocore.session

        config = {
            "max_pool_connections": _CONNECTIONS,
            "connect_timeout": clients.CONNECT_SECONDS,
            "read_timeout": clients.SILENCE_SECONDS,
            "retries": {"total_max_attempts": 1},  # Its own would multiply ours.
            **(options.get("config_kwargs") or {}),
        }
        super().__init__(scheme, options | {"config_kwargs": config})
        self.filesystem.retries = 1
        if self.filesystem.session is None:
            self.filesystem.session = aiobotocore.session.AioSession(**self.filesystem.kwargs)
            self.filesystem.session.register_component("data_loader", _loader())

    async def close(self) -> None:
        if self.filesystem._s3 is not None:
            await self.filesystem._s3creator.__aexit__(None, None, None)

    async def page(self, folder: Url, token: Any) -> Page:
        bucket, prefix = _bucket_and_key(folder.child(""))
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
        keys += [
            (each["Key"], Version(each["Size"], each.get("ETag", "").strip('"') or None))
            for each in page.get("Contents", ())
        ]
        listed = [(key[len(prefix) :], version) for key, version in keys]
        return listed, following

    @asynccontextmanager
    async def get(self, url: Url, start: int, stop: int | None) -> AsyncIterator[Reply]:
        bucket, key = _bucket_and_key(url)
        if not key or key.endswith("/"):
            raise clients.is_a_folder()
        wanted = clients.range_header(start, stop)
        reply = await self._ask("get_object", Bucket=bucket, Key=key, **wanted)
        try:
            head = reply["ResponseMetadata"]
            status, headers = head["HTTPStatusCode"], head["HTTPHeaders"]
            clients.check_status(status)
            yield clients.reply_of(status, headers, _Pieces(reply["Body"]))
        finally:
            reply["Body"].close()

    async def version(self, url: Url) -> Version:
        bucket, key = _bucket_and_key(url)
        if not key or key.endswith("/"):
            raise clients.is_a_folder()
        reply = await self._ask("head_object", Bucket=bucket, Key=key)
        return clients.version_in(reply["ResponseMetadata"]["HTTPHeaders"])

    async def _ask(self, operation: str, **parameters: Any) -> Any:
        try:
            return await self.filesystem._call_s3(operation, **parameters)
        except OSError as error:
            if not isinstance(answer := getattr(error.__cause__, "response", None), dict):
                raise
            status, code = answer["ResponseMetadata"]["HTTPStatusCode"], answer["Error"].get("Code")
        if status == 416:
            raise PastTheEnd
        problem = Problem.of_status(status, code if code and code.isalpha() else "")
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


def _bucket_and_key(url: Url) -> tuple[str, str]:
    bucket, _, key = url.base.removeprefix("s3://").partition("/")
    return bucket, key


@functools.cache
def _loader() -> Any:
    """botocore's descriptions of services. Each new client would else parse them on its loop."""
    from botocore.session import Session

    return Session().get_component("data_loader")
