"""What a user gets from the wheel, the sdist or a git URL, away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import streamds as ds
from tests.web_server import WebServer
from tools import surface

pytestmark = pytest.mark.timeout(900)  # An install may have to download NumPy and OpenCV.

ROOT = Path(__file__).parents[2]
STRAYS = ["notes.txt", "photos/cat/1.jpg", "src/streamds/__pycache__/old.pyc"]
USER_SCRIPT = """
from typing import Any, assert_type

import streamds as ds
from streamds import transforms, vision
from streamds.vision import c_transforms

ds.config.set_seed(1)
steps = [c_transforms.Decode(), vision.Resize(8, vision.Inter.AREA)]
data = ds.ImageFolderDataset("photos").map(steps, "image").map(transforms.OneHot(2), "label")
assert_type(data.shuffle(4).batch(2).repeat(2), ds.Dataset)
with data.create_dict_iterator(num_epochs=1) as rows:
    assert_type(next(rows), dict[str, Any])
    assert_type(rows.skipped[0].file, str | None)
    rows.load_state_dict(rows.state_dict())
assert_type(ds.Profiler("out").analyse().bottleneck.op, str | None)


async def consume() -> None:
    async for row in data:
        assert_type(row, list[Any])


# With --strict, it is an error if these are not errors.
ds.CocoDataset  # type: ignore[attr-defined]
vision.Resise  # type: ignore[attr-defined]
data.bach(2)  # type: ignore[attr-defined]
"""


def run(*command, cwd, check=True):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "GIT_"))}
    result = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def install(requirement, home):
    """An environment with nothing else in it, not even pip. Gives its bin folder."""
    run(sys.executable, "-m", "venv", "--without-pip", home, cwd=home)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin" / "python"]
    run(*pip, "install", "--no-compile", requirement, cwd=home)
    return home / "bin"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, with some stray files lying about."""
    copy = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).stdout
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *command, cwd=copy)
    for name in STRAYS:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).touch()
    return copy


@pytest.fixture(scope="module")
def dist(repository, tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    pytest.importorskip("build")
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, cwd=repository)
    return folder


@pytest.fixture(scope="module")
def from_wheel(dist, tmp_path_factory):
    (wheel,) = dist.glob("*.whl")
    return install(wheel, tmp_path_factory.mktemp("from_wheel"))


@pytest.fixture(scope="module")
def from_git(repository, tmp_path_factory):
    return install(f"git+{repository.as_uri()}", tmp_path_factory.mktemp("from_git"))


def test_the_wheel_has_the_package_and_nothing_else(dist, repository):
    with zipfile.ZipFile(dist / f"streamds-{ds.__version__}-py3-none-any.whl") as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert {"streamds/py.typed", "streamds/profiler/page.css"} <= names
    assert names == set(run("git", "ls-files", cwd=repository / "src").stdout.splitlines())


def test_the_sdist_can_be_tested_and_has_no_stray_files(dist, repository):
    with tarfile.open(dist / f"streamds-{ds.__version__}.tar.gz") as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert {"Makefile", "README.md", "conftest.py", "tests/public_api.txt"} <= names
    assert names - set(run("git", "ls-files", cwd=repository).stdout.splitlines()) == {"PKG-INFO"}


@pytest.mark.parametrize("origin", ["from_wheel", "from_git"])
def test_the_command_and_the_readmes_starts_work(origin, request, photos, tmp_path):
    programs = request.getfixturevalue(origin)
    python, streamds = programs / "python", programs / "streamds"
    where = run(python, "-c", "import streamds; print(streamds.__file__)", cwd=tmp_path).stdout
    assert Path(where).is_relative_to(programs.parent)
    for command in ([streamds], [python, "-m", "streamds"]):
        assert run(*command, "--version", cwd=tmp_path).stdout == f"streamds {ds.__version__}\n"

    printed = run(streamds, "demo", cwd=tmp_path).stdout
    assert (tmp_path / "streamds-demo.png").is_file()
    assert (tmp_path / printed.splitlines()[-1].removeprefix("Report: ")).is_file()

    shutil.copytree(photos, tmp_path / "photos")
    starts = re.findall(
        r"^```py(?:thon)?\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S
    )
    of_photos, of_torch, of_service = starts
    assert "3, 224, 224)" in run(python, "-c", of_photos, cwd=tmp_path).stdout
    assert "[{'length': 1}, {'length': 3}]" in run(python, "-c", of_service, cwd=tmp_path).stdout
    # Borrowed, as installing it takes minutes. The installed streamds still comes first.
    libraries = str(Path(pytest.importorskip("torch").__file__).parents[1])
    with_torch = f"import sys; sys.path.append({libraries!r})\n{of_torch}"
    assert "[10, 4]" in run(python, "-c", with_torch, cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("extra", "code"),
    [
        ("parquet", "ds.ParquetDataset('rows.parquet')"),
        ("http", "ds.TextFileDataset(f'{url}/rows.txt')"),
        ("s3", "ds.TextFileDataset('s3://data/rows.txt', storage_options=at | {'anon': True})"),
        ("gcs", "ds.TextFileDataset('gs://data/rows.txt', storage_options=at | {'token': 'anon'})"),
        ("hf", "ds.TextFileDataset('hf://datasets/a/b/c', storage_options={'endpoint': url})"),
        ("audio", "ds.audio.Decode()(b'RIFF')"),
        ("video", "ds.vision.DecodeVideo()(b'RIFF')"),
        ("torch", "ds.NumpySlicesDataset([1]).create_dict_iterator(device='cpu')"),
        ("ray", "list(ds.NumpySlicesDataset([1]).map(abs, executor='ray'))"),
    ],
)
def test_an_optional_feature_names_its_extra(extra, code, from_wheel, tmp_path):
    libraries = {"aiohttp", "gcsfs", "huggingface_hub", "pyarrow", "ray", "s3fs", "torch"}
    assert not libraries & {each.name for each in from_wheel.parent.glob("lib/*/site-packages/*")}
    (tmp_path / "rows.parquet").touch()
    with WebServer(tmp_path) as server:
        code = f"import streamds as ds; url = {server.url!r}; at = dict(endpoint_url=url); {code}"
        result = run(from_wheel / "python", "-c", code, cwd=tmp_path, check=False)
    assert f"streamds[{extra}]" in result.stderr.splitlines()[-1]


def test_each_public_module_and_lazy_name_imports_on_its_own(from_wheel, tmp_path):
    statements = [f"from {module.__name__} import *" for module in surface.modules()]
    statements += [f"from streamds import {name}" for name in ds._HOMES]
    # Each begins with `import streamds`, so a fork after that is as good as a fresh interpreter.
    code = """if True:
        import os, sys, streamds
        for statement in sys.argv[1:]:
            if os.fork() == 0:
                exec(statement)
                os._exit(0)
            assert os.wait()[1] == 0, statement
    """
    run(from_wheel / "python", "-c", code, *statements, cwd=tmp_path)


def test_mypy_knows_every_public_name(from_wheel, tmp_path):
    pytest.importorskip("mypy")
    reveals = [f"reveal_type({export.path})" for export in surface.exports()]
    (tmp_path / "user.py").write_text("\n".join([USER_SCRIPT, "import streamds", *reveals]))
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", from_wheel / "python"]
    types = re.findall(r'Revealed type is "(.*)"', run(*mypy, "user.py", cwd=tmp_path).stdout)
    assert len(types) == len(reveals)
    assert "Any" not in types


def test_jedi_completes_every_public_name(from_wheel, tmp_path):
    pytest.importorskip("jedi")
    source = "streamds.ImageFolderDataset('photos')"
    iterator = f"{source}.batch(2).create_dict_iterator()"
    expected = {module.__name__: module.__all__ for module in surface.modules()} | {
        "c_transforms": ds.vision.c_transforms.__all__,
        f"{source}.map(abs).shuffle(4).batch(2)": list(surface.members(ds.Dataset)),
        iterator: list(surface.members(type(iter(ds.NumpySlicesDataset([1]))))),
        f"{iterator}.skipped[0]": ["file", "reason"],
        "streamds.Profiler().analyse().bottleneck": ["advice", "op"],
    }
    # In a process of its own, since jedi leaves a helper running until Python exits.
    code = f"""if True:
        import jedi
        jedi.settings.cache_directory = "cache"
        environment = jedi.create_environment({str(from_wheel.parent)!r}, safe=False)
        for before, names in {expected!r}.items():
            text = f"import streamds\\nfrom streamds.vision import c_transforms\\n{{before}}."
            offered = jedi.Script(text, environment=environment).complete()
            for name in set(names) - {{each.name for each in offered}}:
                print(before, name)
    """
    assert run(sys.executable, "-c", code, cwd=tmp_path).stdout == ""
