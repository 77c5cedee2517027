"""What a user's code reads and writes, as its bytecode shows."""

import dis
import functools
import inspect
import itertools
import queue
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any, NamedTuple, TypeAlias

Dotted: TypeAlias = tuple[str, ...]
"""A name and its attributes, such as ``self.stats.calls``. Subscripts are left out."""

_CALLED = ("__call__", "__getitem__", "__iter__", "__next__", "__aiter__", "__anext__", "forward")
_GROWING = frozenset(
    {"add", "append", "appendleft", "extend", "put", "put_nowait", "setdefault", "update"}
)


class Uses(NamedTuple):
    """What some code does with the variables of a function, or the attributes of an object."""

    read: frozenset[Dotted] = frozenset()
    written: frozenset[Dotted] = frozenset()

    def names(self) -> list[str]:
        return sorted({dotted[0] for dotted in self.read})

    def of(self, name: str) -> "Uses":
        """What it does with the attributes of one of them."""
        return Uses(*(frozenset(d[1:] for d in each if d[0] == name and d[1:]) for each in self))

    def joined(self, other: "Uses") -> "Uses":
        return Uses(self.read | other.read, self.written | other.written)

    def arguments(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """The variables without those that it changes, such as counters and memos."""
        return {name: value for name, value in variables.items() if not self._changes(name, value)}

    def _changes(self, name: str, value: Any) -> bool:
        can_grow = isinstance(value, list | set | dict | deque | queue.Queue)
        grows = can_grow and any((name, method) in self.read for method in _GROWING)
        return grows or (name,) in self.written or isinstance(value, itertools.count)


@functools.lru_cache(1024)
def uses_in(code: CodeType) -> Uses:
    read, written = set[Dotted](), set[Dotted]()
    for part in _codes(code):
        starting_at: dict[object, Dotted] = {}  # The longest so far, at each line and column.
        latest: Dotted = ()  # What the instruction before loaded.
        for step in dis.get_instructions(part):
            place = step.positions and (step.positions.lineno, step.positions.col_offset)
            op, loaded = step.opname, Dotted()
            if "LOAD_FAST" in op or op in ("LOAD_DEREF", "LOAD_GLOBAL"):
                # From Python 3.13, one instruction may load two variables.
                loaded = step.argval[-1:] if isinstance(step.argval, tuple) else (step.argval,)
            elif op in ("LOAD_ATTR", "LOAD_METHOD"):
                owner = latest or starting_at.get(place, ())
                loaded = owner and (*owner, step.argval)
            elif op in ("COPY", "EXTENDED_ARG"):
                continue
            elif op == "STORE_GLOBAL" or (op == "STORE_DEREF" and step.argval in code.co_freevars):
                written.add((step.argval,))
            elif op == "STORE_ATTR" and (owner := latest or starting_at.get(place, ())):
                # For ``a.b += 1``, the attribute has just been loaded.
                written.add(owner if owner[1:][-1:] == (step.argval,) else (*owner, step.argval))
            elif op == "STORE_SUBSCR" and place in starting_at:
                written.add(starting_at[place])
            if latest := loaded:
                read.add(loaded)
                if place and None not in place:
                    starting_at[place] = loaded
    return Uses(frozenset(read), frozenset(written))


def variables_of(function: FunctionType) -> dict[str, Any]:
    """The globals that it names, and its closure."""
    code, known = function.__code__, function.__globals__
    named = {name for part in _codes(code) for name in part.co_names}
    variables = {
        name: known[name] for name in uses_in(code).names() if name in named and name in known
    }
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            variables[name] = cell.cell_contents
        except ValueError:  # It has yet to be assigned.
            continue
    return variables


def uses_of_self(method: Any) -> Uses:
    code = getattr(inspect.unwrap(method), "__code__", None)
    has_self = isinstance(code, CodeType) and code.co_argcount
    return uses_in(code).of(code.co_varnames[0]) if code and has_self else Uses()


def members_used(kind: type, uses: Uses) -> tuple[list[tuple[str, Any]], Uses]:
    """The methods and constants that come into play, and all that is then done with an instance.

    Of a library's class, only the methods that a pipeline itself calls are followed.
    """
    if kind.__module__.startswith("streamds."):
        return [], uses
    members: list[tuple[str, Any]] = []
    seen, waiting = set[str](), [*_CALLED, *uses.names()]
    while waiting:
        if (name := waiting.pop(0)) in seen:
            continue
        seen.add(name)
        for owner in kind.__mro__:  # All of them, for a method that calls ``super()``.
            member = _unwrapped(vars(owner).get(name))
            is_called = name in _CALLED and isinstance(member, FunctionType)
            if member is not None and (is_called or is_users(owner.__module__)):
                members.append((name, member))
                if isinstance(member, FunctionType):
                    uses = uses.joined(uses_of_self(member))
                if isinstance(vars(owner)[name], functools.cached_property):
                    uses = uses.joined(Uses(written=frozenset({(name,)})))
        waiting += [name for name in uses.names() if name not in seen and name not in waiting]
    return members, uses


def _unwrapped(member: Any) -> Any:
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    if isinstance(member, property):
        return member.fget
    return member.func if isinstance(member, functools.cached_property) else member


@functools.lru_cache(1024)
def is_users(module: str) -> bool:
    """Whether it is neither Python's nor an installed library's."""
    if module.partition(".")[0] in (sys.stdlib_module_names | {"streamds"}) - {"__main__"}:
        return False
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return module == "__main__" or not ("site-packages" in path or "dist-packages" in path)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)
