import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from streamds.cli.main import main
from tests.support import no_collector_pauses as no_collector_pauses
from tests.support import write_image_folder


def test_with_no_folder_it_draws_images_and_saves_a_batch(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "--epochs", "2"]) == 0
    printed = capsys.readouterr()
    assert printed.out.count("images/s (192 in") == 2
    assert "12/12" in printed.err
    assert "sets the pace" in " ".join(printed.out.split())
    assert Path(printed.out.splitlines()[-1].removeprefix("Report: ")).is_file()
    assert {path.name for path in tmp_path.iterdir()} == {"streamds-demo.png", "streamds-profile"}
    with Image.open("streamds-demo.png") as sheet:
        assert sheet.size == (8 * 224, 4 * 224)
        assert np.asarray(sheet).std() > 20


@pytest.mark.parametrize(
    ("epochs", "counts", "hits"),
    [(1, [("First", "5")], "0 of 5"), (3, [("First", "5"), ("Later", "10")], "10 of 15")],
)
def test_epochs_after_the_first_are_cached_and_timed_apart(epochs, counts, hits, tmp_path, capsys):
    photos = write_image_folder(tmp_path / "photos", {"a": 3, "b": 2})
    output = str(tmp_path / "out.png")
    assert main(["demo", str(photos), "--epochs", str(epochs), "--output", output]) == 0
    printed = capsys.readouterr().out
    assert re.findall(r"(\w+) epoch.* images/s \((\d+) in", printed) == counts
    assert f"hits: {hits} rows" in printed


def test_a_bad_photo_is_one_line_naming_the_file(tmp_path, capsys):
    (write_image_folder(tmp_path, {"a": 3}) / "a" / "01.jpg").write_bytes(b"")
    assert main(["demo", str(tmp_path), "--output", str(tmp_path / "out.png")]) == 1
    assert "01.jpg': the image file is empty" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("arguments", [[], ["demo", "nowhere"], ["demo", "--epochs", "0"]])
def test_a_usage_error_exits_with_2(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "error:" in capsys.readouterr().err
