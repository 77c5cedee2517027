"""A stand-in for the Hugging Face Hub on loopback, which answers as huggingface_hub expects."""

import hashlib
import json
import re
import threading
from urllib.parse import parse_qs, unquote

from tests.web_server import Handler, WebServer

TOKEN = "hf_dummy0token"
LARGEST_IN_GIT = 2000

_REPOSITORY = r"(?P<name>[^/]+/[^/]+)"
_ROUTES = {
    "info": rf"/api/(?P<kind>dataset|model)s/{_REPOSITORY}(/revision/(?P<revision>[^/]+))?",
    "tree": rf"/api/(?P<kind>dataset|model)s/{_REPOSITORY}/tree/(?P<revision>[^/]+)(?P<path>/.*)?",
    "resolve": rf"/((?P<kind>dataset)s/)?{_REPOSITORY}/resolve/(?P<revision>[^/]+)(?P<path>/.*)",
}


class Hub(WebServer):
    """It sends small files from its own origin, and redirects to `cdn` for large ones.

    Attributes:
        repositories: For a name such as "datasets/org/name", the folder of each revision.
    """

    def __init__(self, root):
        super().__init__(root, _Api)
        self.cdn = WebServer(root)
        self.repositories = {}
        self.private, self.gated = set(), set()
        self.page_size = 1000
        self._keeping = threading.Lock()
        self.options = {"endpoint": self.url, "token": TOKEN}

    def __exit__(self, *_):
        super().__exit__()
        self.cdn.__exit__()

    def api_calls(self):
        return [each for each in self.log if each.path.startswith("/api/")]

    def visits(self):
        return [each for each in self.log if "/resolve/" in each.path]

    def keep(self, file):
        """Under its hash, so that a link goes on giving the content that it was made for."""
        blob = self.root / _tag(file)
        with self._keeping:
            if not blob.exists():
                blob.write_bytes(file.read_bytes())
        return blob.name


class _Api(Handler):
    def serve(self, exchange):
        hub, raw = self.server, self.path.partition("?")[0]
        if raw.startswith("/resolve-cache/"):
            tag = raw.rpartition("/")[2]
            exchange.has_version, exchange.extra_headers = False, {"ETag": f'"{tag}"'}
            return self.send_file(hub.root / tag, exchange)
        matches = ((route, re.fullmatch(pattern, raw)) for route, pattern in _ROUTES.items())
        route, match = next((each for each in matches if each[1]), (None, None))
        if match is None:
            return self.answer(404)
        name = f"{match['kind'] or 'model'}s/{match['name']}"
        is_known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if name not in hub.repositories or (name in hub.private and not is_known):
            return self.refuse(404, "RepoNotFound") if is_known else self.answer(401)
        folder = hub.repositories[name].get(unquote(match["revision"] or "main"))
        if folder is None:
            return self.refuse(404, "RevisionNotFound")
        if route == "info":
            return self.answer(200, {}, json.dumps({"id": match["name"]}).encode())
        target = folder / unquote(match["path"] or "").lstrip("/")
        if route == "tree":
            return self.list(folder, target, exchange)
        if name in hub.gated:
            return self.refuse(403 if is_known else 401, "GatedRepo")
        if not target.is_file():
            return self.refuse(404, "EntryNotFound")
        tag, size = hub.keep(target), target.stat().st_size
        told = {"X-Linked-Etag": f'"{tag}"', "X-Linked-Size": size}
        if size <= LARGEST_IN_GIT:
            return self.answer(307, told | {"Location": f"/resolve-cache/{tag}"})
        return self.answer(302, told | {"Location": f"{hub.cdn.url}/{tag}?n={len(hub.log)}&s=%2F"})

    def list(self, folder, target, exchange):
        if not target.is_dir():
            return self.refuse(404, "EntryNotFound")
        start = int(parse_qs(exchange.query).get("cursor", [0])[0])
        paths, stop = sorted(target.iterdir()), start + self.server.page_size
        following = f"{self.server.url}{self.path.partition('?')[0]}?cursor={stop}"
        headers = {"Link": f'<{following}>; rel="next"'} if stop < len(paths) else {}
        page = [_entry(folder, path) for path in paths[start:stop]]
        return self.answer(200, headers, json.dumps(page).encode())

    def refuse(self, status, code):
        # A server's message may quote anything.
        message = f"refused {self.headers.get('Authorization')}"
        self.answer(status, {"X-Error-Code": code, "X-Error-Message": message})


def _tag(file):
    data = file.read_bytes()
    if len(data) > LARGEST_IN_GIT:
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


def _entry(folder, path):
    entry = {"path": path.relative_to(folder).as_posix(), "oid": "0" * 40}
    if path.is_dir():
        return entry | {"type": "directory", "size": 0}
    entry |= {"type": "file", "size": path.stat().st_size}
    if entry["size"] <= LARGEST_IN_GIT:
        return entry | {"oid": _tag(path)}
    return entry | {"lfs": {"oid": _tag(path), "size": entry["size"], "pointerSize": 130}}
