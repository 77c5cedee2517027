"""Reading and writing a pipeline's JSON, within limits."""

import json
from typing import Any

from streamds.core.errors import InputError
from streamds.core.files import write_atomically
from streamds.formats.json_objects import strict_object
from streamds.graph.node import MAX_DEPTH
from streamds.serialization.vocabulary import Json

MAX_FILE_BYTES = 256 * 2**20
MAX_NESTING = 2 * MAX_DEPTH + 64  # An op takes two levels, and its arguments take the rest.

_TOO_DEEP = f"the JSON is nested more than {MAX_NESTING} levels deep"
_TOO_LARGE = f"the JSON is larger than the limit of {MAX_FILE_BYTES} bytes"


def write_document(path: str, document: Json) -> None:
    """Refuses what `read_document` would."""
    check_nesting(document)
    content = json.dumps(document, allow_nan=False).encode() + b"\n"
    if len(content) > MAX_FILE_BYTES:
        raise InputError(_TOO_LARGE)
    with write_atomically(path) as file:
        file.write(content)


def read_document(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}") from error
    if len(content) > MAX_FILE_BYTES:
        raise InputError(_TOO_LARGE)
    try:
        return json.loads(content, object_pairs_hook=strict_object)
    except InputError:
        raise
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except UnicodeDecodeError as error:
        raise InputError(f"it is not UTF-8, UTF-16 or UTF-32 text: {error}") from None
    except ValueError as error:
        raise InputError(f"it is not valid JSON: {error}") from None


def check_nesting(document: Any) -> None:
    level = [document]
    for _ in range(MAX_NESTING):
        inner = (item for outer in level for item in _items(outer))
        # By id, or a dict that holds itself twice would double at every level.
        level = list({id(item): item for item in inner if isinstance(item, dict | list)}.values())
        if not level:
            return
    raise InputError(_TOO_DEEP)


def _items(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container
