"""Whatever is public is kept for good, so any change to it must be deliberate."""

import ast
import importlib
import inspect
import re
import subprocess
import sys

import pytest

import streamds as ds
from tools import api_listing, reference, surface


def test_the_public_names_and_signatures_are_the_listed_ones():
    listed = set(api_listing.LISTING.read_text(encoding="utf-8").splitlines())
    found = set(api_listing.render().splitlines())
    changes = [f"- {line}" for line in listed - found] + [f"+ {line}" for line in found - listed]
    assert not changes, (
        "The public API has changed. If programs written against the last release still work, "
        "run `make api docs` and commit the result.\n"
        + "\n".join(sorted(changes, key=lambda line: line[2:]))
    )


def test_the_reference_is_up_to_date():
    is_current = reference.PAGE.read_text(encoding="utf-8") == reference.render()
    assert is_current, "docs/reference.md differs from the docstrings; run `make docs`"


def test_the_references_links_lead_to_its_headings():
    page = reference.PAGE.read_text(encoding="utf-8")
    headings = re.findall(r"^#+ (.*)", page, re.MULTILINE)
    anchors = [heading.lower().replace(".", "").replace(" ", "-") for heading in headings]
    assert len(set(anchors)) == len(anchors)
    assert set(re.findall(r"\]\(#(.*?)\)", page)) == set(anchors) - {"reference"}


def test_documented_arguments_exist():
    values = [each.value for each in surface.exports() if callable(each.value)]
    for cls in filter(inspect.isclass, [*values, *surface.received()]):
        values += surface.members(cls).values()
    wrong = [
        (value.__qualname__, name)
        for value in values
        for names, _ in surface.entries(dict(surface.sections(value)).get("Args", ""))
        for name in names
        if name.lstrip("*") not in inspect.signature(value).parameters
    ]
    assert wrong == []


def test_editors_and_the_interpreter_see_the_same_names():
    tree = ast.parse(inspect.getsource(ds))
    (for_editors,) = [
        node.body
        for node in tree.body
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    ]
    assert homes(for_editors) == ds._HOMES
    helpers = {"TYPE_CHECKING", "exports_on_use", "import_paths", "register"}
    assert sorted([*homes(tree.body).keys() - helpers, *ds._HOMES]) == sorted(ds.__all__)


def homes(statements):
    return {
        name.asname or name.name: node.module.partition(".")[2] or name.name
        for node in statements
        if isinstance(node, ast.ImportFrom)
        for name in node.names
    }


def test_dir_lists_names_that_are_not_yet_imported():
    code = "import streamds as ds; assert set(ds.__all__) <= set(dir(ds))"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("streamds", "CocoDataset"),
        ("streamds.vision", "TenCrop"),
        ("streamds.vision.c_transforms", "Rotate"),
    ],
)
def test_importing_an_absent_name_explains_it_and_hasattr_still_works(module, name):
    with pytest.raises(ImportError, match=f"{module}.{name} is absent: MindSpore has it"):
        exec(f"from {module} import {name}")
    with pytest.raises(ImportError, match="cannot import name 'Misspelled'"):
        exec(f"from {module} import Misspelled")
    assert not hasattr(importlib.import_module(module), name)
