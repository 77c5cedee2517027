"""What streamds.torch.DataLoader does beyond giving torch's batches."""

import asyncio
import contextlib
import copy
import doctest
import gc
import itertools
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import streamds as ds
from tests.integration import torch_datasets as sets
from tests.integration.torch_datasets import (
    Calling,
    Items,
    Stream,
    descendants,
    flat,
    listed,
    torch,
)
from tests.support import TIMEOUT, eventually, pipeline_threads

DataLoader = pytest.importorskip("streamds.torch").DataLoader
pytestmark = sets.quiet_forks
any_workers = pytest.mark.parametrize("workers", [0, 2])
SETTING = "as imported"


def is_multiprocessings_own(process):
    with contextlib.suppress(sets.psutil.Error):
        return any(name in str(process.cmdline()) for name in ("resource_tracker", "forkserver"))


@pytest.fixture(autouse=True)
def nothing_is_left():
    before, threads = descendants(), set(pipeline_threads())
    yield
    gc.collect()
    eventually(lambda: all(map(is_multiprocessings_own, descendants() - before)))
    eventually(lambda: set(pipeline_threads()) <= threads)


def test_it_is_torchs_class_and_its_example_holds():
    loader = DataLoader[int](Items(5), 2)
    assert isinstance(loader, torch.utils.data.DataLoader) and len(loader) == len(iter(loader)) == 3
    assert doctest.testmod(sys.modules[DataLoader.__module__]) == (0, 6)


@any_workers
def test_an_exception_keeps_its_type_and_the_loop_may_go_on(workers):
    class Local(KeyError):
        def __init__(self, code, words):
            self.code = code

    def fails(index):
        if index == 2:
            raise Local(7, "no")
        return index

    batches = iter(DataLoader(Calling(6, fails), 2, num_workers=workers))
    assert next(batches).tolist() == [0, 1]
    with pytest.raises(Local) as caught:
        next(batches)
    assert caught.value.code == 7 and flat(batches) == [4, 5]
    assert not workers or "raise Local(7" in "".join(caught.value.__notes__)


def test_a_failing_worker_init_fn_and_a_batch_that_cannot_travel_are_errors():
    with pytest.raises(ZeroDivisionError):
        list(DataLoader(Items(4), num_workers=1, worker_init_fn=lambda worker: 1 / worker))
    with pytest.raises(TypeError, match="pickle"):
        list(DataLoader(Calling(4, lambda _: threading.Lock()), None, num_workers=1))


def test_with_no_workers_the_callers_thread_fetches_and_only_when_asked():
    seen = []
    batches = iter(DataLoader(Calling(4, lambda n: seen.append(threading.get_ident()) or n)))
    next(batches)
    assert seen == [threading.get_ident()]


def test_workers_see_the_scripts_globals_and_handles_as_they_are_at_each_epoch(
    monkeypatch, tmp_path
):
    (tmp_path / "file").write_bytes(b"abcd")
    with open(tmp_path / "file", "rb") as file:
        dataset = Calling(2, lambda n: (SETTING, os.pread(file.fileno(), 1, n)))
        loader = DataLoader(dataset, None, num_workers=2)
        for setting in ("first", "second"):
            monkeypatch.setitem(globals(), "SETTING", setting)
            assert list(loader) == [[setting, b"a"], [setting, b"b"]]


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_other_contexts_give_the_same_draws(method):
    found = []
    for context in (None, method):
        sets.seed_everything(0)
        options = {"num_workers": 1, "multiprocessing_context": context}
        found.append(listed(DataLoader(sets.OwnGenerator(5), 2, True, **options)))
    assert found[0] == found[1]


def test_workers_draw_differently_from_one_another_and_in_each_epoch():
    loader = DataLoader(sets.OwnGenerator(4), None, num_workers=2, persistent_workers=True)
    drawn = [value for _ in range(2) for _, *values in loader for value in values]
    assert len(set(drawn)) == 32


def test_worker_init_fn_runs_once_a_worker_and_its_queue_is_flushed():
    queue = multiprocessing.get_context("fork").Queue()

    def begin(worker):
        info = torch.utils.data.get_worker_info()
        info.dataset.kind = "worker"
        queue.put((worker, info.num_workers, torch.get_num_threads()))

    loader = DataLoader(Items(4), None, num_workers=2, worker_init_fn=begin)
    assert list(loader) == [[0, 0], [1, 1], [2, 0], [3, 1]]
    assert sorted(queue.get(timeout=TIMEOUT) for _ in range(2)) == [(0, 2, 1), (1, 2, 1)]
    queue.close()


@pytest.mark.parametrize("persistent", [False, True])
def test_only_persistent_workers_outlive_an_epoch_even_one_left_early(persistent):
    before = descendants()
    pids = Calling(8, lambda n: (n, os.getpid()))
    loader = DataLoader(pids, None, num_workers=2, persistent_workers=persistent)
    seen = {next(iter(loader))[1]}
    for _ in range(2):
        rows = list(loader)
        assert [n for n, _ in rows] == list(range(8))
        seen |= {pid for _, pid in rows}
    assert len(seen) == (2 if persistent else 5)
    assert len(descendants() - before) == (3 if persistent else 0)


@pytest.mark.parametrize("dataset", [Items, Stream, sets.StreamWithState, sets.OwnIterator])
def test_a_dead_worker_is_replaced_with_no_batch_lost_or_changed(dataset, tmp_path, monkeypatch):
    def dying(number):
        if number == 11:
            sets.die_once(tmp_path / "died")
        return number, *sets.draws()

    def epoch():
        sets.seed_everything(0)
        return listed(DataLoader(dataset(20, "dying"), 2, num_workers=2))

    monkeypatch.setitem(sets.SAMPLES, "dying", dying)
    with pytest.warns(RuntimeWarning, match="killed by SIGKILL.*no batch is lost"):
        found = epoch()
    assert found == epoch()


@pytest.mark.filterwarnings("ignore:.*no batch is lost")
def test_a_batch_that_kills_every_worker_is_named():
    with pytest.raises(
        RuntimeError, match=r"exited with code 3, in each of 4 tries at batch 1 \(\[1\]"
    ):
        list(DataLoader(Calling(3, lambda n: os._exit(3) if n == 1 else n), num_workers=1))


def test_a_timeout_is_raised_and_the_batch_may_still_come():
    gate = multiprocessing.get_context("fork").Event()
    batches = iter(DataLoader(Calling(2, lambda n: gate.wait() * n), num_workers=1, timeout=0.2))
    with pytest.raises(RuntimeError, match=r"timed out after 0.2 seconds"):
        next(batches)
    gate.set()
    assert flat(batches) == [0, 1]


def test_out_of_order_a_slow_batch_holds_up_no_other_and_is_not_lost_on_resuming():
    gate = multiprocessing.get_context("fork").Event()

    def loader():
        dataset = Calling(12, lambda n: n or gate.wait() * 0)
        return DataLoader(dataset, None, num_workers=2, in_order=False)

    first, second = loader(), loader()
    early = list(itertools.islice(batches := iter(first), 5))
    second.load_state_dict(first.state_dict())
    gate.set()
    assert 0 not in early
    assert sorted([*early, *second]) == sorted([*early, *batches]) == list(range(12))


def test_a_worker_that_is_left_early_finishes_its_batch_and_frees_its_locks():
    context = multiprocessing.get_context("fork")
    lock, is_inside = context.Lock(), context.Event()

    def locked(index):
        with lock:
            if index:
                is_inside.set()
                sum(range(5_000_000))
        return index

    batches = iter(DataLoader(Calling(2, locked), num_workers=1))
    is_inside.wait()
    del batches
    assert lock.acquire(timeout=TIMEOUT / 10)


def test_workers_fetch_no_more_than_the_prefetch_factor_ahead():
    drawn = []
    sampler = (drawn.append(n) or n for n in range(99))
    batches = iter(DataLoader(Items(99), None, sampler=sampler, num_workers=2, prefetch_factor=3))
    next(batches)
    assert len(drawn) == 7


def test_batches_that_are_kept_stay_whole_and_take_few_descriptors():
    process = sets.psutil.Process()
    before = process.num_fds()
    dataset = Calling(120, lambda n: (torch.full([20_000], n), np.full(20_000, n), n))
    kept = [b for b in DataLoader(dataset, 2, num_workers=2) if b[2][0] % 8 or b[0].add_(5) is None]
    assert len(kept) == 45 and process.num_fds() - before <= 40
    assert all((x == n[:, None]).all() and (y == x).all() for x, y, n in kept)


@any_workers
def test_a_stuck_batch_is_reported_with_its_line(workers, recwarn):
    gate = multiprocessing.get_context("fork").Event()

    def stuck(index):
        return gate.wait()

    def open_gate():
        eventually(lambda: any("stuck" in str(each.message) for each in recwarn))
        gate.set()

    ds.config.set_stall_timeout(0.2)
    batches = iter(DataLoader(Calling(1, stuck), num_workers=workers))
    (opener := threading.Thread(target=open_gate)).start()
    list(batches)
    opener.join()
    said = [str(each.message) for each in recwarn]
    assert any("DataLoader(id=0) has been stuck on row 0" in s and "gate.wait" in s for s in said)


@any_workers
async def test_async_for_leaves_the_loop_free_and_a_cancelled_wait_loses_nothing(workers):
    gate = multiprocessing.get_context("fork").Event()
    loader = DataLoader(Calling(6, lambda n: gate.wait() * n), 2, num_workers=workers)
    batches = aiter(loader)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(batches), 0.05)
    gate.set()
    assert (await anext(batches)).tolist() == [0, 1]
    loader.load_state_dict(loader.state_dict())
    assert flat([batch async for batch in loader]) == [2, 3, 4, 5]


@any_workers
def test_a_device_gets_every_tensor(workers):
    loader = DataLoader(Items(4, "dict"), 2, num_workers=workers, device="meta")
    first, _ = loader
    assert first["x"].is_meta and first["pair"].number.is_meta and first["pair"].text == ("a", "a")


@any_workers
def test_a_profile_adds_up_its_epochs(workers, tmp_path):
    loader = DataLoader(Items(10), 2, num_workers=workers)
    with ds.Profiler(tmp_path) as profiler:
        assert flat(loader) == flat(loader)
    text = str(profiler.analyse())
    assert "10 step(s) from 2 iterator(s)" in text and "Items.__getitem__" in text


def test_a_loader_that_has_run_can_be_copied():
    loader = DataLoader(Items(4), 2, num_workers=1, persistent_workers=True)
    next(iter(loader))
    for twin in (copy.copy(loader), pickle.loads(pickle.dumps(loader))):
        assert flat(twin) == [0, 1, 2, 3]


def test_after_ctrl_c_with_no_workers_the_loop_may_go_on_from_that_batch():
    interrupts = [KeyboardInterrupt]

    def interrupted(index):
        if index == 1 and interrupts:
            raise interrupts.pop()
        return index

    batches = iter(DataLoader(Calling(3, interrupted)))
    with pytest.raises(KeyboardInterrupt):
        list(batches)
    assert flat(batches) == [1, 2]


@pytest.mark.parametrize("persistent", [False, True])
def test_two_live_iterators_behave_as_torchs(persistent):
    def pairs(kind):
        loader = kind(range(4), None, num_workers=1, persistent_workers=persistent)
        return list(zip(loader, loader, strict=False))

    assert pairs(DataLoader) == pairs(torch.utils.data.DataLoader)


@pytest.mark.parametrize("inner", [torch.utils.data.DataLoader, DataLoader])
def test_the_workers_of_a_loader_inside_a_worker_do_not_write_over_its_batches(inner):
    both = multiprocessing.get_context("fork").Barrier(2)

    def collate_together(samples):
        batch = torch.utils.data.default_collate(samples)
        both.wait(TIMEOUT)
        return batch

    class Nested(Stream):
        def __iter__(self):
            # Once these are given back, this worker has free shared memory that forks inherit.
            yield from torch.zeros(4, 1, 20_000)
            dataset = Calling(8, lambda n: torch.full([20_000], n))
            yield from list(inner(dataset, num_workers=2, collate_fn=collate_together))

    batches = DataLoader(Nested(0), num_workers=1, prefetch_factor=1)
    assert [each.unique().item() for each in batches] == [0, 0, 0, 0, *range(8)]


def test_a_tensor_from_a_worker_is_not_a_view():
    (batch,) = DataLoader([torch.ones(3)], num_workers=1)
    assert batch.detach_().tolist() == [[1, 1, 1]]


def test_a_subclass_keeps_a_device_that_it_set_first():
    class Own(DataLoader):
        def __init__(self):
            self.device = "cpu"
            super().__init__(Items(2))

    assert Own().device == "cpu"


def test_ranks_with_one_seed_draw_differently(monkeypatch):
    def drawn(rank):
        sets.seed_everything(0)
        monkeypatch.setattr(torch.distributed, "get_rank", lambda: rank)
        return listed(DataLoader(Items(1, "draws"), num_workers=1))

    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    assert drawn(0) != drawn(1)


@pytest.mark.parametrize("batches", [1, 9, None])
def test_an_epochs_shared_memory_does_not_wait_for_the_garbage_collector(batches):
    loader = DataLoader(Calling(9, lambda _: torch.ones(20_000)), num_workers=2)
    before = sets.psutil.Process().num_fds()
    gc.disable()
    try:
        for _ in range(3):
            list(itertools.islice(loader, batches))
        # multiprocessing closes the last template's two pipes when it next starts a process.
        eventually(lambda: sets.psutil.Process().num_fds() <= before + 3)
    finally:
        gc.enable()


def state_after(loader, batches):
    list(itertools.islice(loader, batches))
    return loader.state_dict()


def test_a_map_style_state_loads_with_another_number_of_workers():
    def loader(workers):
        sets.seed_everything(0)
        return DataLoader(Items(30, "draws"), 2, True, num_workers=workers)

    expected, resumed = listed(loader(1)), loader(3)
    resumed.load_state_dict(state_after(loader(2), 3))
    assert listed(resumed) == expected[3:]


def test_of_two_loaders_saved_together_the_second_does_not_turn_the_generators_back():
    def loaders():
        return DataLoader(Items(6), 2, True), DataLoader(Items(4), 2)

    def rest(train, valid):
        return flat(train), flat(valid), flat(train), sets.draws()

    train, valid = loaders()
    list(valid)
    next(batches := iter(train))
    states, tail = [each.state_dict() for each in (train, valid)], flat(batches)
    expected = tail, flat(valid), flat(train), sets.draws()
    for loader, state in zip(resumed := loaders(), states, strict=True):
        loader.load_state_dict(state)
    assert rest(*resumed) == expected


@pytest.mark.parametrize(
    ("saved", "other", "words"),
    [
        (lambda: DataLoader(Items(9), 2), lambda: DataLoader(Items(9), 3), "batch_size was 2"),
        (lambda: DataLoader(Items(9)), lambda: DataLoader(Items(8)), "length was 9"),
        (lambda: DataLoader(Items(9)), lambda: DataLoader(Items(9), 1, True), "RandomSampler"),
        (
            lambda: DataLoader(Stream(9), num_workers=1),
            lambda: DataLoader(Stream(9)),
            "num_workers",
        ),
    ],
)
def test_a_state_from_another_loader_is_refused(saved, other, words):
    with pytest.raises(ValueError, match=words):
        other().load_state_dict(state_after(saved(), 1))


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ([], "not a state"),
        ({"streamds_loader_state": 9}, "upgrade"),
        ({"streamds_loader_state": 1}, "damaged"),
    ],
)
def test_what_is_no_state_is_refused(state, words):
    with pytest.raises(ValueError, match=words):
        DataLoader(Items(1)).load_state_dict(state)


class Unrepeatable(Stream):
    def __iter__(self):
        return iter(np.random.default_rng().permutation(self.length).tolist())


def test_a_sampler_that_cannot_give_its_order_again_is_an_error():
    loader = DataLoader(Items(500), 8, sampler=Unrepeatable(500))
    loader.load_state_dict(state_after(loader, 2))
    with pytest.raises(ValueError, match="another order"):
        iter(loader)


@any_workers
def test_a_stream_that_cannot_be_read_again_gets_a_warning(workers):
    loader = DataLoader(Unrepeatable(500), 8, num_workers=workers)
    loader.load_state_dict(state_after(loader, 4))
    with pytest.warns(RuntimeWarning, match="other batches"):
        list(loader)


def test_a_state_of_format_1_is_read():
    stored = json.loads(
        (Path(__file__).parents[1] / "stored/loader_state_format_1.json").read_text()
    )
    loader = DataLoader(range(40), 3, True, num_workers=2)
    loader.load_state_dict(stored["state"])
    assert [flat(loader), flat(loader)] == stored["rest"]


SCRIPT = """
import os, signal, sys, threading, warnings
from dataclasses import dataclass
from streamds.torch import DataLoader

warnings.simplefilter("ignore")
@dataclass
class Batch:
    numbers: list

class Numbers:
    def __len__(self): return 8
    def __getitem__(self, index):
        if index == 5 and not os.path.exists(sys.argv[1]):
            open(sys.argv[1], "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        return index, os.getpid()

os.register_at_fork(before=lambda: os.write(1, b"%d " % threading.active_count()))
loader = DataLoader(Numbers(), 2, num_workers=2, collate_fn=Batch)
next(iter(loader))
assert all(type(batch) is Batch for _ in range(2) for batch in loader)
batches = iter(loader)
print("|", *(next(batches).numbers[0][1] for _ in range(2)), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_no_fork_has_other_threads_and_workers_die_with_the_script(tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path / "died"]
    threads, pids = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.split("|")
    assert set(threads.split()) == {"1"} and len(threads.split()) >= 12
    for pid in map(int, pids.split()):
        eventually(lambda pid=pid: not is_alive(pid))


def is_alive(pid):
    try:
        return sets.psutil.Process(pid).status() != sets.psutil.STATUS_ZOMBIE
    except sets.psutil.NoSuchProcess:
        return False


class TestToTorch:
    def rows(self):
        ds.config.set_seed(4)
        columns = {"x": np.arange(20, dtype=np.uint32), "name": list(map(str, range(20)))}
        return ds.to_torch(ds.NumpySlicesDataset(columns).map(lambda x: x, "x"))

    def epochs(self, loader, count=2):
        return [flat(batch["x"] for batch in loader) for _ in range(count)]

    def test_rows_are_dicts_that_collate(self):
        rows = self.rows()
        batch = next(iter(torch.utils.data.DataLoader(rows, 3)))
        assert isinstance(rows, torch.utils.data.IterableDataset) and len(rows) == 20
        assert batch["x"].dtype == torch.int64 and batch["name"] == list(
            map(str, batch["x"].tolist())
        )

    @pytest.mark.parametrize("kind", [torch.utils.data.DataLoader, DataLoader])
    @pytest.mark.parametrize(
        "options",
        [{}, {"persistent_workers": True, "multiprocessing_context": "spawn", "num_workers": 1}],
    )
    def test_workers_repeat_no_row_and_epochs_are_reshuffled(self, kind, options):
        first, second = expected = self.epochs(kind(self.rows(), 3))
        assert sorted(first) == list(range(20)) and first != second
        assert self.epochs(kind(self.rows(), 3, **{"num_workers": 2} | options)) == expected

    def test_a_copy_is_reshuffled_under_workers(self):
        first, second = self.epochs(DataLoader(copy.deepcopy(self.rows()), 3, num_workers=1))
        assert first != second

    @any_workers
    def test_set_epoch_names_the_order(self, workers):
        rows = self.rows()
        loader = DataLoader(rows, 3, num_workers=workers, persistent_workers=bool(workers))
        found = [rows.set_epoch(epoch) or self.epochs(loader, 1) for epoch in (5, 6, 5)]
        assert found[0] == found[2] != found[1]

    @any_workers
    def test_it_resumes_in_a_later_epoch(self, workers):
        def loader():
            return DataLoader(self.rows(), 3, num_workers=workers)

        expected, first = self.epochs(loader(), 3), loader()
        list(first)
        state, second = state_after(first, 2), loader()
        second.load_state_dict(state)
        assert self.epochs(second) == [expected[1][6:], expected[2]]
