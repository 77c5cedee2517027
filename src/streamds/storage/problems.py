"""What went wrong with a request, in words that hold no credential.

A client library's message may quote the URL, the headers or the options. So its exceptions are
neither quoted nor chained: their types and codes choose the words.
"""

import errno
import os
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import NamedTuple

_TRANSIENT_STATUSES = frozenset({408, 429, *range(500, 600)}) - {501, 505}
_ERRNOS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}
_UNKNOWN_OPTION = re.compile(r"unexpected keyword argument '\w+'")
_MOST_CAUSES = 8


class _Meaning(NamedTuple):
    types: str  # By name, since the libraries are optional.
    words: str
    transient: bool = False
    code: int = errno.EIO


# The first that fits an error or one of its causes applies, so the general ones come last.
_MEANINGS = (
    _Meaning(
        "NoCredentialsError PartialCredentialsError DefaultCredentialsError",
        "no complete credentials were found; pass them in storage_options, or for a public "
        "bucket {'anon': True} on S3 and {'token': 'anon'} on GCS",
        code=errno.EACCES,
    ),
    _Meaning(
        "CredentialRetrievalError",
        "the credentials could not be fetched or renewed",
        transient=True,
        code=errno.EACCES,
    ),
    _Meaning(
        "TokenRetrievalError SSOError RefreshError",
        "the credentials could not be fetched or renewed",
        code=errno.EACCES,
    ),
    _Meaning("LocalTokenNotFoundError", "no token is saved or in HF_TOKEN", code=errno.EACCES),
    _Meaning("OfflineModeIsEnabled", "HF_HUB_OFFLINE is set"),
    _Meaning("ProfileNotFound", "the AWS profile does not exist"),
    _Meaning("InvalidRegionError", "the region's name is not valid"),
    _Meaning("ParamValidationError", "the bucket's name or an S3 option is not valid"),
    _Meaning("FlexibleChecksumError ChecksumError", "its bytes fail the server's checksum"),
    _Meaning("SSLCertVerificationError", "the server's TLS certificate could not be verified"),
    _Meaning("ClientSSLError botocore.SSLError", "TLS failed; the server may speak only http"),
    # botocore asks for the bucket's region after a redirect, and again if that is redirected.
    _Meaning("TooManyRedirects RecursionError", "the server redirects without end"),
    _Meaning("RedirectClientError", "the server redirects to something that is no HTTP URL"),
    _Meaning("ClientHttpProxyError", "the proxy refused the request"),
    _Meaning("ClientProxyConnectionError ProxyConnectionError", "the proxy is unreachable", True),
    _Meaning("google.TransportError", "the credentials' server could not be reached", True),
    _Meaning("gaierror ClientConnectorDNSError", "the host's name could not be resolved", True),
    _Meaning("ConnectionTimeoutError ConnectTimeoutError", "connecting timed out", True),
    _Meaning(
        "TimeoutError ReadTimeoutError TimeoutException ReadTimeout",
        "the server did not answer in time",
        True,
    ),
    _Meaning(
        "ClientConnectorError EndpointConnectionError ConnectError", "connecting failed", True
    ),
    _Meaning(
        "ClientPayloadError IncompleteReadError ChunkedEncodingError", "the reply broke off", True
    ),
    _Meaning("ClientResponseError HttpProcessingError", "the reply is not valid HTTP", True),
    _Meaning(
        "ClientConnectionError ConnectionClosedError ConnectionError NetworkError "
        "RemoteProtocolError",
        "the connection was lost",
        True,
    ),
    _Meaning(
        "TypeError ValueError",
        "the client refused the URL or a value in storage_options, such as a header or an endpoint",
    ),
    _Meaning("OSError", "a local file, such as a key, a certificate or a temporary copy, failed"),
    _Meaning("HTTPClientError", "the request failed before a reply came", True),
)
_UNFORESEEN = _Meaning("", "the client failed with a message that may hold credentials")


class Problem(Exception):
    """A failed request, in words that are safe to show."""

    def __init__(self, words: str, code: int = errno.EIO, *, transient: bool = False) -> None:
        super().__init__(words)
        self.code = code
        self.transient = transient
        self.asked_pause = 0.0  # The seconds that the server wants us to stay away.

    @classmethod
    def of_status(
        cls, status: int, reason: str = "", headers: Mapping[str, str] | None = None
    ) -> "Problem":
        words = f"the server answered {status} {reason or responses.get(status, '')}".rstrip()
        problem = cls(
            words, _ERRNOS.get(status, errno.EIO), transient=status in _TRANSIENT_STATUSES
        )
        problem.asked_pause = _seconds_until((headers or {}).get("retry-after", ""))
        return problem

    @classmethod
    def of(cls, error: Exception) -> "Problem":
        if isinstance(error, Problem):
            return error
        # Only the system gives an errno, and then it is not the object that is missing or denied.
        if isinstance(error, FileNotFoundError) and not error.errno:
            return cls("it was not found", errno.ENOENT)
        if isinstance(error, PermissionError) and not error.errno:
            return cls("access was denied", errno.EACCES)
        if option := _UNKNOWN_OPTION.search(str(error)):
            return cls(f"storage_options has an {option[0]}")
        causes = list(_with_causes(error))
        names = {name for cause in causes for name in _type_names(cause)}
        detail = _system_words(causes[-1])
        if not detail:
            names.discard("OSError")  # Libraries raise it for what a server says, too.
        meaning = next((m for m in _MEANINGS if names.intersection(m.types.split())), _UNFORESEEN)
        words = f"{meaning.words} ({detail or type(error).__name__})"
        return cls(words, meaning.code, transient=meaning.transient)


def _seconds_until(retry_after: str) -> float:
    """It is a number of seconds or a date."""
    try:
        if retry_after.isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (OverflowError, ValueError):
        return 0


def _with_causes(error: BaseException) -> Iterator[BaseException]:
    for _ in range(_MOST_CAUSES):
        yield error
        arguments = getattr(error, "kwargs", None)  # botocore keeps the cause among these.
        cause = error.__cause__ or (isinstance(arguments, dict) and arguments.get("error"))
        if not isinstance(cause, BaseException):
            return
        error = cause


def _type_names(error: BaseException) -> Iterator[str]:
    for kind in type(error).__mro__:
        yield from (kind.__name__, f"{kind.__module__.partition('.')[0]}.{kind.__name__}")


def _system_words(error: BaseException) -> str | None:
    if isinstance(error, ssl.SSLError):  # Its errno is OpenSSL's own.
        return getattr(error, "verify_message", None) or getattr(error, "reason", None)
    if isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
        return os.strerror(error.errno)
    return None
