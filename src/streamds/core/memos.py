"""What the engine remembers about a user's object, from one iterator to the next."""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

_Memo = TypeVar("_Memo")

_memos: dict[tuple[int, object], Any] = {}


def memo_for(owner: Any, kind: Callable[[], _Memo]) -> _Memo:
    """The one ``kind()`` that goes with `owner`, which need not be hashable, while that lives."""
    key = id(owner), kind
    if key not in _memos:
        try:
            weakref.finalize(owner, _memos.pop, key, None)
        except TypeError:  # It has __slots__.
            return kind()
    return _memos.setdefault(key, kind())
