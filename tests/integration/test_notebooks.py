"""The example notebooks, and streamds itself, in a real Jupyter kernel."""

import re
from pathlib import Path

import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")
# The font manager builds its cache now. In a kernel it would say so, if that took over 5 s.
NEEDED = "aiohttp av ipykernel matplotlib.font_manager soundfile soxr tokenizers torch"
for module in NEEDED.split():
    pytest.importorskip(module)

EXAMPLES = Path(__file__).parents[2] / "examples"
NOTEBOOKS = sorted(path.name for path in EXAMPLES.glob("*.ipynb"))


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """Run a notebook with this Python, in an empty folder that it must leave empty."""
    folder = tmp_path / "work"
    folder.mkdir()
    for name in "IPYTHONDIR", "JUPYTER_DATA_DIR":  # So that no user's kernel or profile is used.
        monkeypatch.setenv(name, str(tmp_path / name))

    def run(notebook):
        nbclient.execute(notebook, cwd=str(folder), timeout=240)
        assert not list(folder.iterdir())
        return outputs_of(notebook)

    return run


def read(name):
    return nbformat.read(EXAMPLES / name, as_version=4)


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def assert_illustrated_and_quiet(outputs):
    assert {"image/png", "text/html"} <= {kind for each in outputs for kind in each.get("data", ())}
    stderr = "".join(each.text for each in outputs if each.get("name") == "stderr")
    assert re.sub(r"write: \d+row \[.*?\]", "", stderr).strip() == ""  # But for its progress bar.


@pytest.mark.parametrize("suffix", ["ipynb", "py"])
def test_the_readme_lists_every_example(suffix):
    listed = re.findall(rf"\((\w+\.{suffix})\)", (EXAMPLES / "README.md").read_text())
    assert sorted(listed) == sorted(path.name for path in EXAMPLES.glob(f"*.{suffix}"))
    assert len(listed) >= 8


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_runs(name, execute):
    assert_illustrated_and_quiet(execute(read(name)))


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_is_stored_to_be_read(name):
    notebook, text = read(name), (EXAMPLES / name).read_text()
    nbformat.validate(notebook)
    assert_illustrated_and_quiet(outputs_of(notebook))
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert len(text) < 300_000
    assert not re.findall(r"(?<![\w+/])/(?:home|root|tmp|Users|var|work)/\S*", text)
    assert not re.findall(r"(?:from|import) streamds\.(?!torch\b)\w+", text)


def test_the_resume_notebook_fails_if_the_data_is_not_resumed(execute):
    notebook = read("4_train_and_resume.ipynb")
    for cell in notebook.cells:
        cell.source = cell.source.replace("batches.load_state_dict(json", "print(json")
    with pytest.raises(nbclient.exceptions.CellExecutionError, match="AssertionError"):
        execute(notebook)


def test_loops_and_processes_work_with_what_cells_define(execute):
    cells = [
        "import asyncio, streamds as ds\n"
        "data = ds.GeneratorDataset(range(3), 'x', shuffle=False)\n"
        "async def plus_one(x): return await asyncio.sleep(0, x + 1)",
        "asyncio.get_running_loop()\n[int(x) for (x,) in data.map(plus_one)]",
        "[int(x) async for (x,) in data.map(plus_one)]",
        "class Scale:\n    def __call__(self, x): return 10 * x\nshift = lambda x: x + 1",
        in_processes := "[int(x) for (x,) in data.map([Scale(), shift], executor='process')]",
        "class Scale:\n    def __call__(self, x): return -x\nshift = lambda x: x + 5",
        in_processes,
    ]
    outputs = execute(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))))
    results = [output.data["text/plain"] for output in outputs]
    assert results == ["[1, 2, 3]", "[1, 2, 3]", "[1, 11, 21]", "[5, 4, 3]"]
