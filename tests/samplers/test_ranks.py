import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import streamds as ds
from tests.support import values

SBATCH = "SLURM_JOB_ID=7 SLURM_NTASKS=8 SLURM_PROCID=0"
SRUN = "SLURM_JOB_ID=7 SLURM_NTASKS=8 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3"


@pytest.fixture
def shard_under(monkeypatch):
    def shard(variables):
        with monkeypatch.context() as patch:
            patch.setattr("os.environ", dict(each.split("=") for each in variables.split()))
            return tuple(ds.this_shard().values())

    return shard


@pytest.mark.parametrize(
    ("variables", "shard"),
    [
        ("", (1, 0)),
        ("WORLD_SIZE=1", (1, 0)),
        ("WORLD_SIZE= RANK=", (1, 0)),
        ("WORLD_SIZE=4 RANK=2 LOCAL_RANK=0", (4, 2)),
        ("RANK_SIZE=8 RANK_ID=5", (8, 5)),
        ("OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_RANK=1", (3, 1)),
        ("PMI_SIZE=3 PMI_RANK=2", (3, 2)),
        (SRUN, (4, 3)),
        (SBATCH, (1, 0)),
        (f"{SBATCH} SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=8", (1, 0)),
        (f"{SBATCH} OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_RANK=6", (8, 6)),
        (f"{SRUN} WORLD_SIZE=32 RANK=25", (32, 25)),
        (f"{SRUN} WORLD_SIZE=4", (4, 3)),
        ("OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=1 RANK_SIZE=16 RANK_ID=9", (16, 9)),
    ],
)
def test_the_innermost_launcher_gives_the_shard(variables, shard, shard_under):
    assert shard_under(variables) == shard


@pytest.mark.parametrize(
    ("variables", "problem"),
    [
        ("WORLD_SIZE=4", "WORLD_SIZE=4, but RANK is not set"),
        ("RANK_ID=0", "RANK_ID=0, but RANK_SIZE is not set"),
        ("WORLD_SIZE=4 RANK=4", "RANK must be below WORLD_SIZE"),
        ("WORLD_SIZE=0 RANK=0", "RANK must be below WORLD_SIZE"),
        ("WORLD_SIZE=4 RANK=-1", "RANK must be a whole number"),
        ("PMI_SIZE=two PMI_RANK=0", "PMI_SIZE must be a whole number"),
        ("WORLD_SIZE=4 RANK=1 RANK_SIZE=4 RANK_ID=2", "RANK_ID=2 does not fit WORLD_SIZE=4 and"),
        (f"{SRUN} WORLD_SIZE=32", "WORLD_SIZE=32 does not fit SLURM_STEP_NUM_TASKS=4"),
    ],
)
def test_inconsistent_values_are_refused(variables, problem, shard_under):
    with pytest.raises(ValueError, match=problem):
        shard_under(variables)


def test_an_initialised_framework_comes_before_the_environment(shard_under, monkeypatch):
    state = SimpleNamespace(client=None, num_processes=6, process_id=5)
    torch = SimpleNamespace(is_available=lambda: True, is_initialized=lambda: False)
    torch.get_world_size, torch.get_rank = lambda: 3, lambda: 2
    monkeypatch.setitem(sys.modules, "torch.distributed", torch)
    monkeypatch.setitem(sys.modules, "jax._src.distributed", SimpleNamespace(global_state=state))
    assert shard_under(SRUN) == (4, 3)
    state.client = object()
    assert shard_under(SRUN) == (6, 5)
    torch.is_initialized = lambda: True
    with pytest.raises(ValueError, match="has 3 ranks, and JAX has 6"):
        shard_under(SRUN)
    state.client = None
    assert shard_under(SRUN) == (3, 2)


def test_it_imports_no_framework(tmp_path):
    for name in ("torch", "jax"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(1)")
    script = "import streamds as ds; ds.this_shard()"
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


@pytest.fixture
def on_four_ranks(monkeypatch):
    def each(build):
        monkeypatch.setenv("WORLD_SIZE", "4")
        return [monkeypatch.setenv("RANK", str(rank)) or build() for rank in range(4)]

    return each


def write_files(folder, sizes):
    numbers = iter(range(sum(sizes)))
    for name, size in enumerate(sizes):
        lines = (json.dumps({"x": next(numbers)}) + "\n" for _ in range(size))
        (folder / f"{name}.jsonl").write_text("".join(lines))
    return str(folder / "*.jsonl")


def test_ranks_get_equally_many_training_steps(on_four_ranks, tmp_path):
    files = write_files(tmp_path, [10, 3, 1])
    for build in [
        lambda: ds.NumpySlicesDataset(np.arange(14), **ds.this_shard()),
        lambda: ds.JsonLinesDataset(files, **ds.this_shard(), shard_equal_rows=True),
        lambda: ds.TextFileDataset(files, **ds.this_shard()),
    ]:
        ranks = [data.batch(2) for data in on_four_ranks(build)]
        assert [(len(values(data)), data.get_dataset_size()) for data in ranks] == [(2, 2)] * 4
        assert len({x for data in ranks for batch in values(data) for x in batch}) == 14


def test_with_fewer_files_than_ranks_each_row_comes_once(on_four_ranks, tmp_path):
    files = write_files(tmp_path, [10, 3, 1])
    parts = list(map(values, on_four_ranks(lambda: ds.JsonLinesDataset(files, **ds.this_shard()))))
    assert all(parts) and sorted(x for part in parts for x in part) == list(range(14))


def by_sampler(_):
    sampler = ds.DistributedSampler(**ds.this_shard(), offset=0)
    return ds.NumpySlicesDataset(np.arange(10), sampler=sampler)


def by_file(files):
    return ds.JsonLinesDataset(files, **ds.this_shard())


def by_split(files):
    data, shard = ds.JsonLinesDataset(files, shuffle=False), ds.this_shard()
    rows, ranks = data.get_dataset_size(), shard["num_shards"]
    sizes = [len(range(rank, rows, ranks)) for rank in range(ranks)]
    return data.split(sizes, randomize=False)[shard["shard_id"]]


@pytest.mark.parametrize(
    ("recipe", "files"), [(by_sampler, []), (by_file, [3, 3, 2, 2]), (by_split, [9, 1])]
)
def test_evaluation_has_each_row_exactly_once(recipe, files, on_four_ranks, tmp_path):
    pattern = write_files(tmp_path, files)
    shares = on_four_ranks(lambda: values(recipe(pattern)))
    assert list(map(len, shares)) == [3, 3, 2, 2]
    assert sorted(x for share in shares for x in share) == list(range(10))
