import asyncio
import itertools
import json
import os
import time
from pathlib import Path

import pytest

import streamds as ds
from streamds import transforms, vision
from streamds.runtime import run as observers
from streamds.storage import read_file
from tests.support import async_values, eventually, numbers, stream, values
from tests.support import no_collector_pauses as no_collector_pauses


def slow(x, *_):
    time.sleep(0.02)
    return x


def fast(x, *_):
    return x


def five_ops(batch, last, middle, first, source):
    data = ds.GeneratorDataset(lambda: map(source, itertools.count()), "x")
    for function in (first, middle, last):
        data = data.map(function, num_parallel_workers=1)
    return data.batch(1, False, 1, per_batch_map=batch).take(20)


def saved(report):
    return json.loads(Path(report.html_path).with_name("streamds_profile_0.json").read_text())


@pytest.mark.parametrize("place", range(5))
def test_the_verdict_names_a_sleeping_op(tmp_path, place):
    with ds.Profiler(tmp_path) as profiler:
        list(five_ops(*(slow if n == place else fast for n in range(5))))
    verdict = profiler.analyse().bottleneck
    assert (verdict.kind, verdict.op_id) == ("op", place + 1)


def test_the_verdict_names_a_sleeping_consumer(tmp_path):
    ds.config.set_prefetch_size(20)
    with ds.Profiler(tmp_path) as profiler:
        rows = iter(five_ops(*[fast] * 5))
        for row in rows:
            eventually(lambda: rows._run.root.counters.rows == 20)  # However slow the machine.
            slow(row)
    verdict = profiler.analyse().bottleneck
    assert (verdict.kind, verdict.op_id) == ("consumer", None)


async def test_an_async_run_is_profiled(tmp_path):
    async def fetch(x):
        await asyncio.sleep(0.02)
        return x

    async with ds.Profiler(tmp_path) as profiler:
        await async_values(numbers(2) + numbers(40).map(fetch, num_parallel_workers=2))
    verdict = profiler.analyse().bottleneck
    assert (verdict.op, verdict.op_id, verdict.cause, verdict.workers) == ("Map", 2, "io", 8)


def test_slow_files_are_the_sources_although_the_map_reads_them(tmp_path, photos, monkeypatch):
    monkeypatch.setattr("streamds.storage.read_file", lambda p: slow(read_file(p)))
    ds.config.set_num_parallel_workers(2)  # The advice is a multiple of it.
    with ds.Profiler(tmp_path) as profiler:
        list(ds.ImageFolderDataset(photos).repeat(2).map(len, num_parallel_workers=1))
    assert (
        profiler.analyse().bottleneck.advice == "ds.ImageFolderDataset(..., num_parallel_workers=8)"
    )


def test_time_in_a_map_is_divided_among_its_functions(tmp_path, photos):
    with ds.Profiler(tmp_path) as profiler:
        list(ds.ImageFolderDataset(photos).map([vision.Decode(), slow, fast]))
    seconds = saved(profiler.analyse())["pipelines"][0]["ops"][0]["step_seconds"]
    assert [name.split()[0] for name in seconds] == ["Decode", "slow", "fast"]
    assert list(seconds.values())[1] >= 12 * 0.02


def test_files_cover_the_first_pipeline_and_the_report_covers_all(tmp_path):
    class Quiet(ds.DSCallback):
        @staticmethod
        def ds_step_end(context):
            pass

    profiler = ds.Profiler(output_path=tmp_path)
    by_epoch = ds.GeneratorDataset(list(range(10)), "x").batch(lambda at: at.get_epoch_num() + 1)
    assert len(values(by_epoch)) == 10
    source = numbers(2)
    for _ in range(3):
        values(source.map(fast, callbacks=Quiet()))
    values(numbers(4).map(fast))
    values(stream(0))
    ds.deserialize(ds.serialize(numbers(2).map(transforms.OneHot(2))), functions={"source": [0, 1]})
    report = profiler.analyse()

    (steps,) = tmp_path.glob("profiler*/dataset_iterator_profiling_*.txt")
    assert len(steps.read_text().splitlines()) == 40
    counts = [(each["iterators"], each["steps"]) for each in saved(report)["pipelines"]]
    assert counts == [(1, 10), (3, 6), (1, 4), (1, 0)]
    assert report.bottlenecks[3].kind == "unknown"
    assert str(report).count("Pipeline ") == 4
    assert profiler.analyse() is report


def test_it_can_watch_part_of_a_running_iterator_and_then_lets_go(tmp_path):
    with iter(numbers(99).map(fast)) as rows:
        next(rows)
        with ds.Profiler(tmp_path) as profiler:
            assert values(itertools.islice(rows, 5)) == [1, 2, 3, 4, 5]
        assert (rows._run.listeners, observers.observers) == ((), [])
        assert not any(stage.counters.watchers for stage in rows._run.stages)
    assert saved(profiler.analyse())["pipelines"][0]["steps"] == 5


def test_a_failure_still_leaves_a_report(tmp_path):
    with pytest.raises(ds.PipelineError), ds.Profiler(tmp_path) as profiler:
        list(numbers(3).map(lambda x: 1 // int(x)))
    assert Path(profiler.analyse().html_path).is_file()


def test_profiling_changes_no_row(tmp_path):
    async def draw(x):
        return x + ds.row_rng().integers(99)

    def read():
        ds.config.set_seed(1)
        return values(ds.NumpySlicesDataset(list(range(300))).map([draw, fast]).batch(7))

    with ds.Profiler(tmp_path):
        profiled = read()
    assert profiled == read()


def test_a_wrong_rank_or_folder_fails_before_the_run(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        ds.Profiler(tmp_path / "file")
    monkeypatch.setenv("RANK_ID", "../0")
    with pytest.raises(ValueError, match="RANK_ID"):
        ds.Profiler(tmp_path)


def test_a_start_for_each_epoch_counts_as_waiting(tmp_path):
    data = numbers(8).map(slow, num_parallel_workers=1).shuffle(99)
    with ds.Profiler(tmp_path) as profiler:
        for _ in range(3):
            list(data)
    assert profiler.analyse().bottleneck.op == "Map"


def test_a_flat_map_answers_for_the_work_inside_it(tmp_path):
    ds.config.set_prefetch_size(1)  # Or a pause of the consumer's lets all the work be done ahead.
    with ds.Profiler(tmp_path) as profiler:
        list(numbers(10).flat_map(lambda _: numbers(3).map(slow, num_parallel_workers=1)))
    verdict = profiler.analyse().bottleneck
    assert (verdict.op, verdict.cause) == ("FlatMap", "io")
    assert verdict.advice.startswith(".flat_map(keys_of).map(")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_not_watched(tmp_path):
    with ds.Profiler(tmp_path):
        if (child := os.fork()) == 0:
            os._exit(len(observers.observers))
        assert os.waitpid(child, 0)[1] == 0
        assert observers.observers
