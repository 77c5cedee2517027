import json
import subprocess
import sys
from pathlib import Path

import pytest

import streamds as ds
from streamds import vision
from streamds.cli.main import main

STORED = Path(__file__).parent.parent / "stored" / "profile_format_1.json"
SCRIPT = """
import os, sys, threading, time
import neighbour
import streamds as ds

if __name__ == "__main__":
    print(sys.argv[1:], neighbour.NAME)
    os.chdir("code")
    assert os.path.exists(__file__)
    data = ds.GeneratorDataset(range(20), "x").map(lambda x: time.sleep(0.02) or x, "x", "x", 1)
    rows = iter(data)
    next(rows)
    threading.Thread(target=list, args=[rows]).start()
    {ending}
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("ending", "code"),
    [("", 0), ("sys.exit(3)", 3), ("1 / 0", 1), ("os.kill(os.getpid(), 15)", 143)],
)
def test_a_script_runs_unchanged_and_is_reported_on_however_it_ends(ending, code):
    Path("code").mkdir()
    Path("code/neighbour.py").write_text("NAME = 'found'")
    Path("code/train.py").write_text(SCRIPT.format(ending=ending))
    command = [sys.executable, "-m", "streamds", "profile", "code/train.py", "--output", "x"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == code
    assert result.stdout.startswith("['--output', 'x'] found")
    assert "> Map(id=0)" in result.stdout
    assert ("ZeroDivisionError" in result.stderr) == (code == 1)
    assert Path("streamds-profile/profiler/streamds_report_0.html").is_file()


def test_a_saved_pipeline_is_run(photos, capsys):
    ds.ImageFolderDataset(photos).map(vision.Decode()).batch(2).to_json("pipeline.json")
    assert main(["profile", "--output", "out", "pipeline.json"]) == 0
    assert "6 step(s)" in capsys.readouterr().out


def test_a_profile_of_format_1_opens(capsys):
    assert main(["profile", str(STORED)]) == 0
    printed = capsys.readouterr().out
    assert "> Map(id=1)" in printed
    assert ".map(..., num_parallel_workers=8)" in printed


def test_a_stored_profile_of_a_service_opens_with_its_latency(capsys):
    assert main(["profile", str(STORED.with_name("service_profile_format_2.json"))]) == 0
    assert "latency p50 6.7 ms, p90 7.4 ms" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"streamds_profile_format": 3}, "upgrade streamds"),
        ({"pipelines": [{}]}, "damaged"),
        ({"cores": "two", "pipelines": [{"ops": [], "steps": "9"}]}, "damaged"),
    ],
)
def test_a_newer_or_damaged_profile_is_one_line(change, problem, capsys):
    Path("saved.json").write_text(json.dumps(json.loads(STORED.read_text()) | change))
    assert main(["profile", "saved.json"]) == 1
    assert problem in capsys.readouterr().err


def test_a_file_that_is_not_json_is_named(capsys):
    Path("cut.json").write_text("{")
    assert main(["profile", "cut.json"]) == 1
    assert capsys.readouterr().err.startswith("streamds: 'cut.json': it is not valid JSON")


def test_only_the_file_is_required(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["profile"])
    assert capsys.readouterr().err.endswith("required: FILE\n")
