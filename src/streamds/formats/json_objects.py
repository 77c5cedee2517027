"""JSON objects with no repeated key, of which Python would silently keep the last."""

from collections import Counter
from typing import Any

from streamds.core.errors import InputError


def strict_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An ``object_pairs_hook``."""
    parsed = dict(pairs)
    if len(parsed) < len(pairs):
        key, count = Counter(key for key, _ in pairs).most_common(1)[0]
        raise InputError(f"an object has the key {key!r} {count} times")
    return parsed
