import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import streamds as ds
from streamds.cli.main import main

COMMAND = [sys.executable, "-m", "streamds"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)


@pytest.mark.parametrize("command", [[], ["demo"], ["profile"]])
def test_every_command_has_help_and_a_version(command, capsys):
    for option, start in [
        ("--help", " ".join(["usage: streamds", *command])),
        ("--version", f"streamds {ds.__version__}\n"),
    ]:
        with pytest.raises(SystemExit, match="0"):
            main([*command, option])
        assert capsys.readouterr().out.startswith(start)


def test_an_empty_folder_is_one_line(capsys):
    assert main(["demo", "."]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "one subfolder per class" in line


def test_a_folder_in_the_pictures_place_is_refused_before_the_work(capsys):
    os.mkdir("out.png")
    with pytest.raises(SystemExit, match="2"):
        main(["demo", "--output", "out.png"])
    assert "'out.png' is a folder" in capsys.readouterr().err


def test_a_closed_pipe_ends_it_quietly(photos):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        command = [*COMMAND, "demo", photos, "--epochs", "1"]
        result = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE, check=False)
    assert result.returncode == 141
    assert b"pipe" not in result.stderr.lower()


def test_ctrl_c_ends_it_quietly(photos, tmp_path):
    (folder := tmp_path / "many/cat").mkdir(parents=True)
    for number in range(3000):  # So that it strikes within an epoch, and not in a finalizer.
        (folder / f"{number}.jpg").symlink_to(next(Path(photos).glob("cat/*")))
    with subprocess.Popen(
        [*COMMAND, "demo", folder.parent, "--epochs", "1000000"],
        stderr=subprocess.PIPE,
        # A shell's background jobs, and so their children, ignore SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            for _ in range(2):  # Once the progress bar is redrawn, batches are flowing.
                while process.stderr.read(1) not in (b"\r", b""):
                    pass
            process.send_signal(signal.SIGINT)
            printed = process.stderr.read()
            assert process.wait() == 130
        finally:
            process.kill()
    assert b"Traceback" not in printed
