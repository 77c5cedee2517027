"""Four projects' own data loaders, as published and with only their imports changed."""

import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamds
from streamds.core.cells import dtype_name
from tests.oracle.compare import assert_same
from tests.oracle.projects.run import RESULTS

PORTING = {
    r"\bfrom mindspore\.dataset\b": "from streamds",
    r"\b(from mindspore import dataset|import mindspore\.dataset) as\b": "import streamds as",
    r"\b(ms|mindspore)\.dataset\.": "__import__('streamds').",
}
# These import mindocr's models, which need an older MindSpore, so both copies go without them.
MINDOCR_MODEL_IMPORTS = {
    "__init__.py": r"(?s).*",
    "utils/__init__.py": r"(?s).*",
    "data/transforms/transforms_factory.py": r"from \.(layoutlm|rec_abinet)_transforms .*",
}


@pytest.fixture(scope="module")
def installed():
    if not (folder := os.environ.get("STREAMDS_TEST_PROJECTS")):
        pytest.skip("STREAMDS_TEST_PROJECTS is not set; `make test-oracle` installs the projects")
    return Path(folder).resolve()


def substitute(path, replacements):
    text = path.read_text("utf-8")
    for pattern, replacement in replacements.items():
        text = re.sub(pattern, replacement, text)
    path.write_text(text, "utf-8")


def results_of(project, installed, folder, is_ported):
    copy = shutil.copytree(
        installed / project, folder / project, ignore=shutil.ignore_patterns("__pycache__")
    )
    if project == "mindocr":
        for name, pattern in MINDOCR_MODEL_IMPORTS.items():
            substitute(copy / name, {pattern: ""})
    if is_ported:
        for path in copy.rglob("*.py"):
            substitute(path, PORTING)
    paths = [folder, Path(__file__).parents[2], Path(streamds.__file__).parents[1], installed]
    environment = {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "HF_HOME": str(folder / "hub"),
        "HF_HUB_OFFLINE": "1",
    }
    command = [sys.executable, "-m", "tests.oracle.projects.run", project]
    subprocess.run(command, cwd=folder, env=os.environ | environment, check=True)
    return pickle.loads((folder / RESULTS).read_bytes())


def layout(rows):
    return [
        [(name, cell.shape, dtype_name(cell.dtype)) for name, cell in row.items()] for row in rows
    ]


@pytest.mark.parametrize("project", ["mindcv", "mindyolo", "mindocr", "mindformers"])
def test_loaders_give_mindspores_batches(project, installed, tmp_path, subtests):
    theirs = results_of(project, installed, tmp_path / "theirs", is_ported=False)
    ours = results_of(project, installed, tmp_path / "ours", is_ported=True)
    assert list(ours) == list(theirs)
    for case in theirs:
        with subtests.test(case):
            mine, other = ours[case], theirs[case]
            assert "error" not in other, other["error"]
            assert "error" not in mine, mine["error"]
            assert (mine["library"], other["library"]) == ("streamds", "mindspore")
            assert mine["facts"] == other["facts"]
            assert layout(mine["rows"]) == layout(other["rows"]) != []
            if case.startswith("fixed"):  # These draw nothing at random.
                assert_same(mine["rows"], other["rows"], tolerance=1e-4)
