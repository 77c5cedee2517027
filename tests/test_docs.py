"""The code in the manual and in examples/ runs."""

import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import no_collector_pauses as no_collector_pauses

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def folder_with_photos(tmp_path, monkeypatch, photos):
    shutil.copytree(photos, tmp_path / "photos")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page):
    text, names = page.read_text(), {}
    for block in BLOCK.findall(text):
        exec(compile(block, page.name, "exec"), names)
    names.clear()  # Or its iterators would run on into later tests, until a collection.
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text)
    targets = [(page.parent / (name or page.name), anchor) for name, anchor in links]
    assert [target for target in targets if not exists(*target)] == []


def exists(path, anchor):
    if not (anchor and path.exists()):
        return path.exists()
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return anchor in {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def test_the_readme_leads_to_every_page():
    text = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text] == []


@pytest.mark.parametrize(
    ("example", "last_line"),
    [
        ("train_on_photos.py", "epoch 1: 10 training and 2 validation photos"),
        ("async_inference.py", "keys from 900: mean 949.5"),
    ],
)
def test_an_example_runs(example, last_line, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [example, "photos"])
    runpy.run_path(str(ROOT / "examples" / example), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[-1] == last_line


def test_the_detection_example_draws_the_picture_in_the_manual(monkeypatch):
    monkeypatch.setattr("sys.argv", ["augment_detection.py", "drawn.png"])
    runpy.run_path(str(ROOT / "examples/augment_detection.py"), run_name="__main__")
    with Image.open("drawn.png") as drawn, Image.open(ROOT / "docs/detection.png") as shown:
        # Releases of OpenCV and Pillow round edges differently.
        assert np.abs(np.asarray(drawn, int) - np.asarray(shown, int)).mean() < 1
