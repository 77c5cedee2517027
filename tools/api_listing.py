"""Write tests/public_api.txt: each public name and signature, one to a line."""

import enum
import inspect
from pathlib import Path

import streamds
from tools import surface

LISTING = Path(__file__).parent.parent / "tests" / "public_api.txt"


def render():
    lines = [f"{module.__name__}: module" for module in surface.modules()]
    for export in surface.exports():
        if export.same_as:
            lines.append(f"{export.path} is {export.same_as}")
        elif inspect.isclass(export.value):
            lines += _class(export.path, export.value)
        elif inspect.isfunction(export.value):
            lines.append(_call(export.path, export.value))
        else:
            lines.append(f"{export.path} = {export.value.name}")
    for cls in surface.received():
        lines += _members(cls.__name__, cls)
    return "\n".join(lines) + "\n"


def _class(path, cls):
    if issubclass(cls, enum.Enum):
        return [f"{path}.{name} = {each.value!r}" for name, each in cls.__members__.items()]
    base = surface.public_base(cls)
    extends = [f"{path} extends {base.__name__}"] if base else []
    # A Dataset comes from a source or an operator, so its own constructor is private.
    made = f"{path}: class" if cls is streamds.Dataset else _call(path, cls)
    return [made, *extends, *_members(path, cls)]


def _members(path, cls):
    lines = [f"{path}.{name}" for name in surface.attributes(cls)]
    for name, member in sorted(surface.members(cls).items()):
        where = f"{path}.{name}"
        lines.append(where if isinstance(member, property) else _call(where, member))
    return lines


def _call(path, function):
    waits = ": async" if inspect.iscoroutinefunction(function) else ""
    return f"{path}({', '.join(surface.parameters(function))}){waits}"


if __name__ == "__main__":
    LISTING.write_text(render(), encoding="utf-8")
