import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_mnist_is_learned_through_the_sink(framework, real_data, monkeypatch):
    pytest.importorskip(framework)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Its threads spin, which is slow on busy cores.
    command = [sys.executable, EXAMPLES / f"mnist_{framework}.py", real_data / "mnist"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    digits, percent = re.search(r"accuracy on (\d+) held-out digits: (.+)%", output).groups()
    assert int(digits) >= 2000
    assert float(percent) > 95


def test_a_full_download_is_not_split(real_data, tmp_path):
    for file in (real_data / "mnist").glob("t10k*"):
        for part in ("train", "t10k"):
            (tmp_path / file.name.replace("t10k", part)).symlink_to(file)
    load = runpy.run_path(str(EXAMPLES / "mnist_digits.py"))["training_and_held_out"]
    assert list(map(len, load(tmp_path))) == [10_000 // 64, 10_000 // 500]


def test_the_dataloader_resumes_to_the_same_weight():
    pytest.importorskip("torch")
    command = [sys.executable, EXAMPLES / "resume_dataloader.py"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    weights = dict(line.split(": ") for line in output.splitlines())
    assert weights["resumed"] == weights["unbroken"] != weights["stopped"]
