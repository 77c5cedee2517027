"""From what a user passes to a local path or a `Url`, with credentials kept out of sight."""

import os
import re
from typing import Any, NamedTuple, TypeGuard
from urllib.parse import quote, unquote

from streamds.core import checks
from streamds.core.lazy import require_extra


class _Library(NamedTuple):
    modules: str
    extra: str


_LIBRARIES = {
    "s3": _Library("s3fs", "s3"),
    "gs": _Library("gcsfs", "gcs"),
    "gcs": _Library("gcsfs", "gcs"),
    "hf": _Library("huggingface_hub aiohttp", "hf"),
    "http": _Library("aiohttp", "http"),
    "https": _Library("aiohttp", "http"),
    "memory": _Library("", ""),
}
_SCHEME = re.compile(r"([a-z][a-z0-9+:]+)://", re.IGNORECASE)
_MANGLED_URL = re.compile(rf"://|^({'|'.join(_LIBRARIES)}):[/\\]")
_WEB_ADDRESS = re.compile(
    r"(?P<user>[^/?#]*@)?(?P<host>(\[[0-9a-fA-F:.]+\]|[^/?#:@\[\]]+)(:[0-9]{1,5})?)"
    r"(?P<path>/[^?#]*)?(?P<query>\?[^#]*)?(#.*)?"
)
_CREDENTIALS_IN_BUCKET_URL = re.compile(r"^[^/]*[:@]|\?[^/]*=")
_VALID_IN_URL = "%/:@!$&'()*+,;=?[]"
HUB_PATH = re.compile(
    r"(?!buckets/)(?P<repository>(datasets/|models/|spaces/)?+[\w.{},-]+/[\w.{},-]+)"
    r"(@(?P<revision>refs/(convert|pr)/[^/*?\[]+|[^/*?\[]+))?(/(?P<path>.*))?",
    re.DOTALL,
)


class Options:
    """A source's ``storage_options``. URLs that have the same instance share a client."""

    def __init__(self, given: Any = None) -> None:
        if not isinstance(given, dict | None) or not all(isinstance(k, str) for k in given or ()):
            kind = type(given).__name__  # Not its value, which may be a secret.
            raise TypeError(f"storage_options must be a dict with str keys or None, got {kind}")
        self.given = given
        self.values: dict[str, Any] = dict(given or {})


class Url(str):
    """A remote path. As text it has no user, password or query, and no %-escapes.

    Attributes:
        base: What to request, up to the query.
        query: The rest of that, from the "?" on.
        remote: What is known of the object already, if opening it is not to start afresh.
    """

    base: str
    query: str
    options: Options
    remote: Any = None

    def __new__(cls, text: str, base: str, query: str, options: Options) -> "Url":
        url = super().__new__(cls, text)
        url.base, url.query, url.options = base, query, options
        return url

    def __reduce__(self) -> tuple[Any, ...]:
        return Url, (str(self), self.base, self.query, self.options), {"remote": self.remote}

    def __eq__(self, other: object) -> bool:
        # Two files may differ in their queries alone.
        same_query = not isinstance(other, Url) or other.query == self.query
        return same_query and str(self) == other if isinstance(other, str) else False

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    @property
    def scheme(self) -> str:
        return self.partition(":")[0]

    @property
    def is_web(self) -> bool:
        return self.startswith("http")

    @property
    def address(self) -> str:
        """The whole URL, with any credentials."""
        return self.base + self.query

    @property
    def has_credentials(self) -> bool:
        return bool(self.query) or "@" in self.base.split("/")[2]

    def child(self, name: str) -> "Url":
        escaped = quote(name, errors="surrogateescape") if self.is_web else name
        text, base = self.removesuffix("/"), self.base.removesuffix("/")
        return Url(f"{text}/{name}", f"{base}/{escaped}", self.query, self.options)

    def parent(self) -> "Url":
        text, base = self.rpartition("/")[0], self.base.rpartition("/")[0]
        return Url(text, base, self.query, self.options)

    def knowing(self, remote: Any) -> "Url":
        twin = Url(self, self.base, self.query, self.options)
        twin.remote = remote
        return twin


def is_remote(path: str) -> TypeGuard[Url]:
    return isinstance(path, Url)


def absolute(path: str) -> str:
    """A path that a later ``chdir`` does not change."""
    return path if is_remote(path) else os.path.abspath(path)


def locate(name: str, given: Any, options: Options) -> str:
    """The path or `Url` that an argument names. No error shows a URL that was not understood."""
    if is_remote(given):
        return given
    if not isinstance(given, str | os.PathLike) and "://" in repr(given):
        raise TypeError(f"{name} must be a str or a Path, got {type(given).__name__}")
    text = checks.path(name, given)
    if (match := _SCHEME.match(text)) is None:
        if _MANGLED_URL.search(text) and not os.path.exists(text):
            raise ValueError(
                f'{name} must be a str that starts with its scheme, such as "s3://", if it is a '
                'URL; a Path drops one "/" of the two'
            )
        return text
    scheme, rest = match[1].lower(), text[match.end() :]
    if scheme == "file":
        return rest if os.path.exists(rest) else unquote(rest)
    if scheme not in _LIBRARIES:
        known = ", ".join(f"{each}://" for each in [*_LIBRARIES, "file"])
        raise ValueError(f"{name} must be a path or a URL with one of {known}; got {scheme}://")
    _require_library(scheme)
    if scheme.startswith("http"):
        return _web_url(name, scheme, rest, options)
    has_credentials = _CREDENTIALS_IN_BUCKET_URL.search(rest)
    if scheme == "hf" and (has_credentials or not HUB_PATH.fullmatch(rest)):
        raise ValueError(
            f"{name} must be hf://datasets/owner/name/path, or name@revision there, with patterns "
            "only in the path and no user or query; pass a token in storage_options"
        )
    if has_credentials:
        raise ValueError(
            f"{name} must be {scheme}://bucket/key, with no user or query; "
            "pass credentials in storage_options"
        )
    return Url(f"{scheme}://{rest}", f"{scheme}://{rest}", "", options)


def _web_url(name: str, scheme: str, rest: str, options: Options) -> Url:
    if (parts := _WEB_ADDRESS.fullmatch(rest)) is None:
        raise ValueError(
            f"{name} must be a URL with a valid host and port; "
            'in a password, write "/", "?" and "#" as %2F, %3F and %23'
        )
    user, host, path, query = (parts[key] or "" for key in ("user", "host", "path", "query"))
    # Existing escapes stay as they are, since a signature covers them.
    base = f"{scheme}://{user}{host}{quote(path, _VALID_IN_URL)}"
    text = f"{scheme}://{host}{unquote(path, errors='surrogateescape')}"
    return Url(text, base, quote(query, _VALID_IN_URL), options)


def _require_library(scheme: str) -> None:
    modules, extra = _LIBRARIES[scheme]
    for module in modules.split():
        require_extra(module, extra, f"{scheme}://")
