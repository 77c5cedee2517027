"""The public API as data, for the reference page and for the listing that pins it."""

import ast
import enum
import importlib
import inspect
import re
import textwrap
from dataclasses import dataclass

import numpy as np

import streamds
from streamds.samplers.base import BuiltinSampler
from streamds.transforms.base import Transform

# Users are given these, and never import or construct them.
RECEIVED = {
    "DatasetIterator": "iterators.iterator",
    "BadRow": "core.error_policy",
    "DeviceQueue": "devices.device_queue",
    "RunContext": "operators.shared.callbacks",
    "Report": "profiler.report",
    "Bottleneck": "profiler.verdict",
    "Window": "profiler.windows",
}
# The methods that these and their subclasses add are for the engine.
_WITH_HOOKS = (Transform, BuiltinSampler)
_PROTOCOLS = """add aenter aexit aiter anext array dlpack dlpack_device enter exit getitem iter len
    next"""
_SPECIAL = {f"__{name}__" for name in _PROTOCOLS.split()}


@dataclass(frozen=True)
class Export:
    module: str
    name: str
    value: object
    same_as: str | None  # The name that it was first found under.

    @property
    def path(self):
        return f"{self.module}.{self.name}"


def modules(root=streamds):
    """Every public module, each before its submodules."""
    found = [root]
    for name in root.__all__:
        if inspect.ismodule(value := getattr(root, name)):
            found += modules(value)
    return found


def exports():
    first_paths = {}
    for module in modules():
        for name in sorted(module.__all__, key=str.lower):
            if not inspect.ismodule(value := getattr(module, name)):
                path = f"{module.__name__}.{name}"
                first = first_paths.setdefault(id(value), path)
                yield Export(module.__name__, name, value, None if first == path else first)


def received():
    return [
        getattr(importlib.import_module(f"streamds.{home}"), name)
        for name, home in RECEIVED.items()
    ]


def public_base(cls):
    return next((base for base in cls.__mro__[1:] if _is_exported(base)), None)


def members(cls):
    """Methods and properties by name, in the source's order, less those of a public base."""
    base = public_base(cls)
    inherited = base.__mro__ if base else ()
    found = {}
    for owner in cls.__mro__:
        if owner in inherited or not owner.__module__.startswith("streamds."):
            continue
        for name, value in vars(owner).items():
            is_public = name in _SPECIAL or not (name[0] == "_" or issubclass(owner, _WITH_HOOKS))
            if is_public and (isinstance(value, property) or inspect.isroutine(value)):
                found.setdefault(name, getattr(value, "__func__", value))
    return found


def fields(cls):
    return list(getattr(cls, "_fields", None) or getattr(cls, "__dataclass_fields__", ()))


def attributes(cls):
    """The fields of a record, and whatever the docstring lists under ``Attributes:``."""
    section = dict(sections(cls)).get("Attributes", "")
    described = [name for names, _ in entries(section) for name in names]
    return list(dict.fromkeys([*fields(cls), *described]))


def parameters(function):
    """Each parameter with its default, and no annotation, since those print differently."""
    if inspect.isclass(function):
        function = function.__init__
        if not inspect.isfunction(function):
            return []
    signature = inspect.signature(function)
    plain = [
        each.replace(annotation=each.empty, default=_default(each.default))
        for each in signature.parameters.values()
        if each.name not in ("self", "cls")
    ]
    text = str(inspect.Signature(plain))[1:-1]
    return [each.replace("\0", ", ") for each in text.split(", ") if each]


def returns(function):
    """The return annotation, as the source spells it."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    return ast.unparse(definition.returns).replace("'", "")


def sections(value):
    """A docstring as pairs of heading and text. Plain text has the heading ""."""
    text = inspect.cleandoc(value.__doc__ or "")
    parts = re.split(r"^([A-Z][a-z]+):\n((?:(?:    .*)?(?:\n|$))+)", text, flags=re.MULTILINE)
    pairs = [("", parts[0])]
    for heading, body, after in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        pairs += [(heading, textwrap.dedent(body)), ("", after)]
    return [(heading, body.strip()) for heading, body in pairs if body.strip()]


def entries(section):
    """The names and the text of each ``a, b: text`` in a section."""
    for entry in filter(None, re.split(r"\n(?=\S)", section)):
        names, _, text = " ".join(entry.split()).partition(": ")
        yield names.split(", "), text


def _is_exported(cls):
    return cls.__module__.startswith("streamds.") and any(
        getattr(module, cls.__name__) is cls
        for module in modules()
        if cls.__name__ in module.__all__
    )


class _Verbatim(str):
    def __repr__(self):
        return self.replace(", ", "\0")  # So that it is not taken for two parameters.


def _default(value):
    if value is inspect.Parameter.empty:
        return value
    if isinstance(value, enum.Enum):
        return _Verbatim(f"{type(value).__name__}.{value.name}")
    if isinstance(value, np.dtype) or (inspect.isclass(value) and issubclass(value, np.generic)):
        return _Verbatim(f"np.{np.dtype(value).name}".replace("bool", "bool_"))
    return _Verbatim(repr(value))
