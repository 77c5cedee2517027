"""Temporary S3 credentials that outlast the pass that fetched them, as its client does not."""

import asyncio
import errno
import functools
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from streamds.storage.problems import Problem
from streamds.storage.urls import Options


@dataclass
class _Latest:
    credentials: Any = None

    @property
    def is_fresh(self) -> bool:
        # Lasting keys are looked up anew, since their file may have been rewritten.
        is_temporary = hasattr(self.credentials, "refresh_needed")
        return is_temporary and not self.credentials.refresh_needed()


_latest: WeakKeyDictionary[Options, _Latest] = WeakKeyDictionary()


def new_session(options: Options, **arguments: Any) -> Any:
    """An aiobotocore session, which shares its credentials with the others for these options."""
    session = _session_class()(**arguments)
    session.latest = _latest.setdefault(options, _Latest())
    return session


class _Borrowed:
    """Another session's credentials. It cannot renew them, since their lock is another loop's."""

    def __init__(self, session: Any) -> None:
        self._session = session

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session.latest.credentials, name)

    async def get_frozen_credentials(self) -> Any:
        latest = self._session.latest
        credentials = latest.credentials if latest.is_fresh else await self._session.fetch()
        return await credentials.get_frozen_credentials()


@functools.cache
def _session_class() -> type:
    from aiobotocore.session import AioSession

    class Session(AioSession):  # type: ignore[misc]
        latest: _Latest

        def __init__(self, **arguments: Any) -> None:
            super().__init__(**arguments)
            self._fetching = asyncio.Lock()

        async def get_credentials(self) -> Any:
            return _Borrowed(self) if self.latest.is_fresh else await self.fetch()

        async def fetch(self) -> Any:
            async with self._fetching:
                credentials = await super().get_credentials()
            if credentials is None and self.latest.credentials is not None:
                # That is how a failure of the instance's metadata service shows.
                raise Problem("the credentials could not be renewed", errno.EACCES, transient=True)
            self.latest.credentials = credentials
            return credentials

    return Session
