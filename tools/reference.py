"""Write docs/reference.md from the docstrings."""

import enum
import inspect
import re
from pathlib import Path

import streamds
from tools import surface

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
_WIDTH = 96
_INTRODUCTION = """# Reference

Every public name; whatever is not on this page is private. `make docs` writes it from the
docstrings, where `help()` also shows types and examples. `ds` is `streamds`."""
_RECEIVED = "Objects that you receive"
_OLDER_NAMES = "Modules for ported code"
# The sections of the top-level names, by the start of the module that defines each.
_TOPICS = {
    "Datasets": ("dataset",),
    "Sources": ("sources", "formats"),
    "Samplers": ("samplers",),
    "Callbacks": ("operators",),
    "Devices": ("devices", "compat"),
    "Profiling": ("profiler",),
    "Saved pipelines": ("saved_pipelines",),
    "Values and errors": ("",),
}


def render():
    exports = list(surface.exports())
    chapters = {topic: [] for topic in _TOPICS}
    for export in exports:
        if not export.same_as and export.module not in ("streamds.config", "streamds.dtype"):
            chapters.setdefault(_chapter(export), []).append((_short(export.path), export.value))
    chapters[_OLDER_NAMES] = chapters.pop(_OLDER_NAMES)
    chapters[_RECEIVED] = [(cls.__name__, cls) for cls in surface.received()]

    blocks = [_INTRODUCTION, _contents(chapters)]
    for title, named in chapters.items():
        blocks.append(f"## {title}")
        if title == _OLDER_NAMES:
            blocks += _older_modules(exports)
        elif title in ("audio", "mindrecord", "text", "transforms", "vision"):
            blocks += _description(getattr(streamds, title))
        for name, value in named:
            blocks += _entry(name, value, is_constructed=title != _RECEIVED)
    blocks += ["## config", *_description(streamds.config)]
    blocks += _settings([each for each in exports if each.module == "streamds.config"])
    blocks += ["## dtype", *_description(streamds.dtype), _codes(streamds.dtype.__all__)]
    return "\n\n".join(blocks) + "\n"


def _chapter(export):
    depth = export.module.count(".")
    if depth:
        return export.module.removeprefix("streamds.") if depth == 1 else _OLDER_NAMES
    home = export.value.__module__.removeprefix("streamds.")
    return next(topic for topic, homes in _TOPICS.items() if home.startswith(homes))


def _short(path):
    """As programs write it: ``ds.Dataset``, but ``vision.Decode``."""
    rest = path.removeprefix("streamds.")
    return rest if "." in rest else f"ds.{rest}"


def _contents(chapters):
    rows = ["| Section | Names |", "|---|---|"]
    for title, named in chapters.items():
        links = [
            _link(name, name.removeprefix("ds.").removeprefix(f"{title}.")) for name, _ in named
        ]
        rows.append(f"| {_link(title)} | {', '.join(links)} |")
    rows.append("| [config](#config) | Process-wide defaults |")
    rows.append("| [dtype](#dtype) | Element types |")
    return "\n".join(rows)


def _link(heading, text=None):
    anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
    return f"[{text or heading}](#{anchor})"


def _entry(name, value, *, is_constructed):
    blocks = [f"### {name}"]
    if not inspect.isclass(value):
        return [*blocks, _signature(name, value), *_description(value)]
    if issubclass(value, enum.Enum):
        return [*blocks, *_description(value), f"Members: {_codes(value.__members__)}."]
    if is_constructed and value is not streamds.Dataset:
        blocks.append(_signature(name, value))
    blocks += _description(value)
    if base := surface.public_base(value):
        blocks.append(f"Extends {_link(_public_name(base))}.")
    if fields := surface.fields(value):
        blocks.append(f"Fields: {_codes(fields)}.")
    return blocks + _members(value)


def _public_name(value):
    return next(_short(each.path) for each in surface.exports() if each.value is value)


def _members(cls):
    items, special, first_names = [], [], {}
    for name, member in surface.members(cls).items():
        if not isinstance(member, property) and surface.returns(member) == "NoReturn":
            continue
        first = first_names.setdefault(member, name)
        if name.startswith("__") and (first != name or not member.__doc__):
            special.append(name)
        elif first != name:
            items.append(f"- **`{name}`**: Another name for `{first}`.")
        else:
            items.append(_item(name, member))
    blocks = ["\n".join(items)] if items else []
    return blocks + ([f"It also has {_codes(special)}."] if special else [])


def _item(name, member):
    """A list item for a function or a property."""
    if isinstance(member, property):
        head = f"**`{name}`** `-> {surface.returns(member.fget)}`"
    else:
        waits = "async " if inspect.iscoroutinefunction(member) else ""
        head = f"{waits}**`{name}`**`({', '.join(surface.parameters(member))}){_arrow(member)}`"
    text = "\n".join(_description(member))
    return f"- {head}: {text}".removesuffix(": ").replace("\n", "\n  ")


def _settings(exports):
    """Each setter is followed by its getter."""
    functions = [each for each in exports if inspect.isfunction(each.value)]
    functions.sort(key=lambda each: (each.name[4:], each.name.startswith("get_")))
    others = [each for each in exports if each not in functions]
    items = [_item(each.name, each.value) for each in functions]
    for each in others:
        items.append(f"- **`{each.name}`**: {_link(_short(each.same_as))}.")
    return ["\n".join(items)]


def _older_modules(exports):
    for module in surface.modules():
        if module.__name__.count(".") == 2:
            names = _codes(each.name for each in exports if each.module == module.__name__)
            yield f"**`{_short(module.__name__)}`**: {' '.join(_description(module))} {names}."


def _signature(name, value):
    parameters = surface.parameters(value)
    ending = ")" if inspect.isclass(value) else f"){_arrow(value)}"
    lines = [f"{name}("]
    for index, parameter in enumerate(parameters, 1):
        piece = parameter + (", " if index < len(parameters) else "")
        if len(lines[-1]) + len(piece) > _WIDTH:
            lines[-1:] = [lines[-1].rstrip(), "    "]
        lines[-1] += piece
    # Not marked "python", since the tests run such blocks.
    return "```text\n" + "\n".join(lines) + ending + "\n```"


def _arrow(function):
    result = surface.returns(function)
    return "" if result == "None" else f" -> {result}"


def _description(value):
    blocks = []
    for heading, body in surface.sections(value):
        if not heading:
            blocks += [_markdown(paragraph) for paragraph in body.split("\n\n")]
        elif heading != "Example":
            items = [
                f"- {_codes(names)}: {_markdown(text)}" for names, text in surface.entries(body)
            ]
            blocks += [] if heading == "Args" else [f"{heading}:"]
            blocks.append("\n".join(items))
    return blocks


def _markdown(text):
    """One line, in which only code spans have a meaning to Markdown."""
    pieces = " ".join(text.split()).replace("``", "`").split("`")
    pieces[::2] = [re.sub(r"([*<])", r"\\\1", piece) for piece in pieces[::2]]
    return "`".join(pieces)


def _codes(names):
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
