"""Real ranks on loopback: two under torchrun with gloo, and two of JAX."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import streamds as ds
from tests.integration.ranks import LOOPBACK, free_port, launch, on_loopback  # noqa: F401

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_data_parallel.py"
pytestmark = pytest.mark.timeout(600)  # Each rank imports a framework, slowly on busy cores.

LOPSIDED = """
import os, sys, time
import torch, torch.distributed as dist
import streamds as ds

with ds.Profiler(sys.argv[1]):
    dist.init_process_group("gloo")
    del os.environ["RANK"], os.environ["WORLD_SIZE"]  # Only the process group can tell now.
    delay = 0.04 * dist.get_rank()
    data = ds.GeneratorDataset(range(60), "x", **ds.this_shard())
    for _ in data.map(lambda x: time.sleep(delay) or x, num_parallel_workers=1):
        dist.all_reduce(torch.ones(1))
    dist.destroy_process_group()
"""

LOADER = """
import json, os
import torch, torch.distributed as dist
from streamds.torch import DataLoader

def loader():
    sampler = torch.utils.data.DistributedSampler(range(24))
    return DataLoader(range(24), 2, sampler=sampler, num_workers=2)

dist.init_process_group("gloo")
first, second = loader(), loader()
first.sampler.set_epoch(3)
rows = next(iter(first)).tolist()
second.load_state_dict(first.state_dict())
for batch in second:
    dist.all_reduce(torch.ones(1))
    rows += batch.tolist()
os.write(1, json.dumps({"rows": rows, "sampled": list(first.sampler)}).encode() + b"\\n")
dist.destroy_process_group()
"""

UNEQUAL = """
import json, os
import torch, torch.distributed as dist
import streamds as ds
from streamds.torch import equal_steps

dist.init_process_group("gloo")
data = ds.NumpySlicesDataset(list(range(20)), shuffle=False, **ds.this_shard())
rows, epochs = data.filter(lambda x: x % 2 or x < 6).create_tuple_iterator(num_epochs=2), []
for _ in range(2):
    epochs.append([])
    for (x,) in equal_steps(rows):
        dist.all_reduce(torch.ones(1))
        epochs[-1].append(int(x))
os.write(1, json.dumps({"epochs": epochs}).encode() + b"\\n")
dist.destroy_process_group()
"""

JAX_RANK = """
import json, sys
import jax
from jax._src import xla_bridge
import streamds as ds

before = ds.this_shard()
address = sys.argv[1]
jax.distributed.initialize(
    address, 2, int(sys.argv[2]), cluster_detection_method="deactivate",
    coordinator_bind_address=address,
)
print(json.dumps([before, ds.this_shard(), xla_bridge.backends_are_initialized()]))
"""


def rows_by(key, lines):
    rows = {}
    for line in lines:
        if key in line:
            rows.setdefault(line[key], []).extend(line["rows"])
    return {value: sorted(each) for value, each in rows.items()}


def test_two_ranks_checkpoint_and_one_carries_on_with_each_row_seen_once(tmp_path):
    first = launch(2, EXAMPLE, tmp_path / "run.pt", "--stop-after", "10")
    rest = launch(1, EXAMPLE, tmp_path / "run.pt")
    assert [len(rows) for _, rows in sorted(rows_by("rank", first).items())] == [120, 120]
    assert rows_by("epoch", first + rest) == {0: list(range(384)), 1: list(range(384))}
    assert os.listdir(tmp_path) == ["run.pt"]

    unbroken = launch(2, EXAMPLE, tmp_path / "other.pt")
    assert rows_by("step", first + rest) == rows_by("step", unbroken)
    (result,) = (line for line in unbroken if "evaluated" in line)
    assert rest[-1] == pytest.approx(result, rel=1e-4)
    assert result["evaluated"] == 101
    assert result["accuracy"] > 0.9


def test_ranks_that_share_a_folder_are_merged_and_the_straggler_is_named(tmp_path):
    (tmp_path / "train.py").write_text(LOPSIDED)
    launch(2, tmp_path / "train.py", tmp_path)
    report = ds.Profiler.merge(tmp_path)
    assert report.straggler == 1
    assert (report.bottlenecks[1].op, report.bottlenecks[1].cause) == ("Map", "io")
    assert "all-reduce" in report.explanation


def test_each_ranks_dataloader_resumes_its_own_share(tmp_path):
    (tmp_path / "train.py").write_text(LOADER)
    first, second = lines = launch(2, tmp_path / "train.py")
    assert all(line["rows"] == line["sampled"] for line in lines)
    assert sorted(first["rows"] + second["rows"]) == list(range(24))


def test_equal_steps_ends_each_epoch_with_the_shortest_rank(tmp_path):
    (tmp_path / "train.py").write_text(UNEQUAL)
    epochs = sorted(line["epochs"] for line in launch(2, tmp_path / "train.py"))
    assert epochs == [[[0, 2, 4]] * 2, [[1, 3, 5]] * 2]


def test_equal_steps_gives_every_batch_with_no_process_group():
    equal_steps = pytest.importorskip("streamds.torch").equal_steps
    assert list(equal_steps(range(3))) == [0, 1, 2]


def test_jax_gives_the_shard_with_no_backend_started(monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    command = [sys.executable, "-c", JAX_RANK, f"{LOOPBACK}:{free_port()}"]
    ranks = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE) for rank in "01"]
    try:
        printed = [json.loads(rank.communicate()[0]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()
    alone = {"num_shards": 1, "shard_id": 0}
    assert printed == [[alone, {"num_shards": 2, "shard_id": rank}, False] for rank in (0, 1)]
