"""The draws that users' seeds give in workers, which must not change between versions."""

import subprocess
import sys

from tests.support import TIMEOUT

FAKE_TORCH = """
class Generator:
    def manual_seed(self, seed):
        self.seed = seed


default_generator = Generator()
"""

MODULE = """
import random
import sys

RNG = random.Random(0)


def draw(_):
    import numpy.random
    import torch

    draws = random.random(), RNG.random(), numpy.random.rand(), torch.default_generator.seed / 2**64
    is_hooked = any("streamds" in type(finder).__module__ for finder in sys.meta_path)
    return [int(1000 * each) for each in draws], is_hooked
"""

SCRIPT = """
import streamds as ds
from module import draw

ds.config.set_seed(5)
data = ds.NumpySlicesDataset([0, 1], ["x"], shuffle=False)
for draws, is_hooked in data.map(draw, "x", ["draws", "is_hooked"], 1, executor="process"):
    print(draws.tolist(), bool(is_hooked))
"""


def test_a_row_that_imports_a_generator_has_it_seeded_and_the_hook_then_goes(tmp_path):
    for name, code in {"torch": FAKE_TORCH, "module": MODULE, "script": SCRIPT}.items():
        (tmp_path / f"{name}.py").write_text(code)
    command = [sys.executable, tmp_path / "script.py"]
    output = subprocess.check_output(command, text=True, timeout=TIMEOUT)
    assert output.splitlines() == ["[3, 331, 571, 424] True", "[800, 3, 396, 90] False"]
