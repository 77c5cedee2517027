"""What a cache spares, what it refuses, and how much it takes."""

import copy
import shutil
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest

import streamds as ds
from streamds import vision
from streamds.caching import stores
from streamds.core.machine import cgroup_free_memory
from tests.every_source import SOURCES, write_every_source
from tests.support import (
    Recorded,
    numbers,
    rows,
    rows_then_error,
    stream,
    values,
    write_image_folder,
)

SKIP = ds.ErrorSamplesMode.SKIP


@pytest.fixture(params=["memory", "disk"])
def folder(request, tmp_path):
    return tmp_path / "cache" if request.param == "disk" else None


class Counted:
    def __init__(self, function=lambda x: x):
        self.function, self.seen = function, []

    def __call__(self, *cells):
        self.seen.append(cells[0])
        return self.function(*cells)


def epochs(data, count=3):
    iterator = data.create_tuple_iterator(num_epochs=count, output_numpy=True)
    return [values(iterator) for _ in range(count)]


def shuffled(count, **more):
    return ds.NumpySlicesDataset(np.arange(count), "x", **more)


def test_each_item_is_made_once_and_epochs_still_differ(folder):
    source, doubled = Recorded(50), Counted(lambda x: x * 2)
    first, second, third = epochs(ds.GeneratorDataset(source, "x").map(doubled).cache(folder))
    assert sorted(first) == sorted(second) == sorted(third) == list(range(0, 100, 2))
    assert first != second != third
    assert len(source.read) == len(doubled.seen) == 50


def test_an_epoch_that_starts_early_waits_for_the_rows_on_their_way(folder):
    counted = Counted()
    epochs(shuffled(5).map(counted).cache(folder).batch(2), 20)
    assert len(counted.seen) == 5


def test_a_shard_makes_only_the_items_that_are_new_to_it(folder):
    counted = Counted()
    got = epochs(shuffled(40, num_shards=4, shard_id=1).map(counted).cache(folder), 6)
    assert len({frozenset(each) for each in got}) > 1
    assert sorted(map(int, counted.seen)) == sorted({x for each in got for x in each})


def test_an_epoch_that_was_left_early_keeps_its_items(folder):
    counted = Counted()
    data = numbers(30).map(counted).cache(folder)
    assert values(data.take(10)) == list(range(10))
    assert values(data) == list(range(30)) and len(counted.seen) == 30


def test_the_parts_of_a_split_are_still_reshuffled(folder):
    counted = Counted()
    train, test = shuffled(40).map(counted).cache(folder).split([30, 10])
    first, second, _ = epochs(train)
    assert first != second and sorted(first + values(test)) == list(range(40))
    assert len(counted.seen) == 40


def test_rows_that_a_filter_dropped_are_not_made_again(folder):
    before, odd = Counted(), Counted(lambda x: x % 2)
    got = epochs(shuffled(20).map(before).filter(odd).cache(folder))
    assert [sorted(each) for each in got] == [list(range(1, 20, 2))] * 3
    assert len(before.seen) == len(odd.seen) == 20


@pytest.mark.filterwarnings("ignore:.*bad rows")
def test_a_row_that_failed_is_tried_again(folder):
    def fails_once(x):
        if x == 3 and sum(each == 3 for each in flaky.seen) == 1:
            raise OSError("busy")
        return x

    flaky = Counted(fails_once)
    got = epochs(numbers(6).map(flaky, error_samples_mode=SKIP).cache(folder))
    assert got == [[0, 1, 2, 4, 5], list(range(6)), list(range(6))] and len(flaky.seen) == 7


def test_the_hits_before_a_failure_arrive(folder):
    data = numbers(9).map(lambda x: 1 // (int(x) - 5) * 0 + x).cache(folder)
    assert values(data.take(5)) + values(data.skip(6)) == [0, 1, 2, 3, 4, 6, 7, 8]
    delivered, error = rows_then_error(data)
    assert [int(row["x"]) for row in delivered] == list(range(5)) and error.row == 5


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_plain_rows_pass_when_every_one_is_a_hit(folder, executor):
    source = ds.GeneratorDataset([{"b": n, "a": str(n)} for n in range(9)], shuffle=False)
    data = source.map_rows(lambda row: {**row, "c": [row["b"]] * row["b"]}, executor=executor)
    data = data.project(["c", "a"]).cache(folder).rename("a", "text")
    expected = [[("c", [n] * n), ("text", str(n))] for n in range(9)]
    for _ in range(2):
        assert [[(k, v.tolist()) for k, v in row.items()] for row in rows(data)] == expected


def test_a_generator_is_kept_only_once_it_has_ended(folder):
    starts = []

    def generate():
        starts.append(1)
        yield from range(5000)

    data = ds.GeneratorDataset(generate, "x").cache(folder)
    assert values(data.take(3)) == [0, 1, 2]
    assert epochs(data) == [list(range(5000))] * 3 and len(starts) == 2


@pytest.mark.parametrize("is_below", [False, True])
def test_a_generator_that_is_repeated_under_a_take_runs_once(folder, is_below):
    counted = Counted()
    data = stream(30).map(counted)
    data = data.repeat().cache(folder) if is_below else data.cache(folder).repeat()
    assert values(data.take(100)) == [n % 30 for n in range(100)] and len(counted.seen) == 30


def test_a_pass_that_a_take_cut_short_is_not_kept_as_the_whole(folder):
    data = stream(30).cache(folder)
    assert [len(values(data.take(n))) for n in (1, 29, 30, 31, 40)] == [1, 29, 30, 30, 30]


def test_a_shuffled_dataset_from_a_flat_map_is_not_frozen():
    _, error = rows_then_error(numbers(2).flat_map(lambda x: shuffled(6)).cache())
    assert "would freeze the order of NumpySlices in this row's dataset" in str(error)


@pytest.mark.parametrize(
    "group",
    [
        lambda data: data.batch(4),
        lambda data: data.padded_batch(4).shuffle(3).take(4),
        lambda data: data.batch(lambda info: info.get_epoch_num() + 2),
        lambda data: data.bucket_batch_by_length(["x"], [5], [2, 3]),
    ],
)
def test_after_plain_batches_of_shuffled_rows_it_keeps_the_rows(folder, group):
    def read(data):
        ds.config.set_seed(5)
        return epochs(data)

    counted = Counted(lambda x: np.full(2, x))
    data = group(shuffled(16).map(counted))
    got = read(data.cache(folder))
    assert len(counted.seen) == 16 and got == read(data) and got[0] != got[1]


def test_it_is_not_moved_before_a_function():
    data = shuffled(9).batch(2, collate_fn=dict)
    with pytest.raises(ValueError, match="before Batch"):
        data.cache()


def test_resuming_opens_a_kept_file_once_for_all_its_groups(tmp_path, monkeypatch):
    def read_groups(self, path, place=()):
        opened.append(place)
        return original(self, path, place)

    (path := tmp_path / "a.txt").write_text("".join(f"{n:0100}\n" for n in range(40_000)))
    data, opened = ds.TextFileDataset(path).cache().batch(1000), []
    kind = type(ds.TextFileDataset(path)._node)
    original = kind.read_groups
    with data.create_tuple_iterator(output_numpy=True) as first:
        for _ in range(20):
            next(first)
        state, rest = first.state_dict(), values(first)
    monkeypatch.setattr(kind, "read_groups", read_groups)
    with data.create_tuple_iterator(num_epochs=1, output_numpy=True) as second:
        second.load_state_dict(state)
        assert values(second) == rest and len(opened) == 1


def test_an_iterator_that_can_be_read_once_gives_many_epochs():
    assert epochs(ds.GeneratorDataset(iter(range(4)), "x").cache()) == [[0, 1, 2, 3]] * 3


def test_a_shuffle_between_a_generator_and_the_cache_goes_on_shuffling(folder):
    before, after = Counted(), Counted()
    first, second, _ = epochs(stream(40).map(before).shuffle(20).map(after).cache(folder))
    assert first != second and sorted(second) == list(range(40))
    assert len(before.seen) == len(after.seen) == 40


def test_a_cache_may_be_above_another(tmp_path):
    source, counted = Recorded(12), Counted()
    for _ in range(2):
        data = ds.GeneratorDataset(source, "x").cache(tmp_path).map(counted).cache()
        assert [sorted(each) for each in epochs(data)] == [list(range(12))] * 3
    assert (len(source.read), len(counted.seen)) == (12, 24)


@pytest.mark.parametrize("name", SOURCES)
def test_a_hit_opens_no_file_and_the_order_is_the_sources_own(name, tmp_path):
    def read(data):
        ds.config.set_seed(3)
        iterator = data.create_tuple_iterator(num_epochs=2, output_numpy=True)
        for _ in range(2):
            yield [[cell.tobytes() for cell in row] for row in iterator]

    root = write_every_source(tmp_path / "data")
    expected, counted = list(read(SOURCES[name](root))), Counted()
    got = read(SOURCES[name](root).map(counted).cache())
    first = next(got)
    shutil.rmtree(root)
    assert [first, next(got)] == expected and len(counted.seen) == len(first)


@pytest.mark.parametrize("name", ["ImageFolder", "TFRecord", "Parquet", "Tar"])
def test_a_second_epoch_asks_a_server_for_nothing(name, web, tmp_path):
    write_every_source(tmp_path)
    data = SOURCES[name](web.url).cache()
    count = len(rows(data))
    web.log.clear()
    assert len(rows(data)) == count and web.log == []


@pytest.mark.parametrize("size", [3, 30_000])
@pytest.mark.parametrize("source", ["indexable", "generator"])
def test_writing_into_a_row_never_changes_the_cache(folder, size, source):
    def spoil(array, notes):
        array += 1
        notes[0]["seen"].append(1)
        return array, notes

    data = {"indexable": numbers, "generator": stream}[source](4)
    data = data.map(lambda x: (np.zeros(size), [{"seen": []}]), "x", ["array", "notes"])
    data = data.cache(folder)
    for _ in range(3):
        for row in rows(data.map(spoil, ["array", "notes"])):
            assert (row["array"] == 1).all() and row["notes"] == [{"seen": [1]}]
        for row in rows(data):
            row["array"][:] = 9


def test_a_view_that_a_transform_takes_of_a_kept_image_is_writable(folder):
    images = np.zeros((4, 200, 200, 3), np.uint8)
    data = ds.NumpySlicesDataset(images, "x").cache(folder).map(vision.CenterCrop(200))
    for _ in range(3):
        for row in rows(data):
            assert not row["x"].any()
            row["x"] += 1


@pytest.mark.parametrize(
    "steps",
    [
        [vision.Decode(), vision.RandomResizedCrop(4)],
        ds.transforms.Compose([vision.Decode(), vision.RandomHorizontalFlip()]),
    ],
)
def test_a_random_transform_below_it_is_refused_by_name(steps, tmp_path):
    photos = ds.ImageFolderDataset(write_image_folder(tmp_path, {"a": 1}))
    with pytest.raises(ValueError, match=r"Random(ResizedCrop|HorizontalFlip) in Map: .* freeze"):
        photos.map(steps).map(abs).cache()


@pytest.mark.parametrize("executor", ["thread", "process", "async"])
def test_a_function_that_draws_is_an_error_that_no_policy_skips(executor):
    def jitter(x):
        try:
            return x + ds.row_rng().random()
        except Exception:
            return x

    async def awaited_jitter(x):
        return jitter(x)

    function, executor = (awaited_jitter, None) if executor == "async" else (jitter, executor)
    data = numbers(5).map(function, executor=executor, error_samples_mode=SKIP, retries=2).cache()
    delivered, error = rows_then_error(data)
    assert not delivered and "jitter" in str(error) and "put cache() before it" in str(error)


def test_a_generator_that_draws_is_an_error():
    data = ds.GeneratorDataset(lambda: (ds.row_rng().random() for _ in range(3)), "x").cache()
    assert "freeze" in str(rows_then_error(data)[1])


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (
            lambda: shuffled(9).pipe(iter),
            "order of NumpySlices.*before Pipe, or pass shuffle=False",
        ),
        (lambda: stream(9).shuffle(4).pipe(iter), "order of Shuffle.*before Pipe$"),
        (lambda: stream(9).batch(lambda info: 2, collate_fn=dict), "Batch, which may differ"),
        (lambda: stream(9).repeat().pipe(iter), "wait for the end of Pipe"),
        (lambda: stream(9).map(abs, callbacks=Callback()), "callbacks of Map"),
    ],
)
def test_what_it_would_freeze_is_refused(build, words):
    with pytest.raises(ValueError, match=words):
        build().cache()


class Callback(ds.DSCallback):
    def ds_epoch_end(self, context):
        pass


def test_a_value_that_cannot_be_kept_names_its_row_and_column(folder):
    source = ds.GeneratorDataset([(0, None), (1, threading.Lock())], ["x", "held"], shuffle=False)
    _, error = rows_then_error(source.cache(folder))
    assert "Cache" in str(error) and "column 'held'" in str(error) and error.row == 1


def test_a_full_cache_serves_what_it_has_and_says_so_once(folder):
    counted = Counted(lambda x: np.full(10_000, x, np.uint8))
    data = shuffled(40).map(counted).cache(folder, max_bytes=120_000)
    with pytest.warns(RuntimeWarning, match="full, as .* has reached max_bytes=120000") as caught:
        got = [sorted(row[0] for row in values(data)) for _ in range(3)]
    assert got == [list(range(40))] * 3 and len(caught) == 1
    assert len(counted.seen) == 40 + 2 * (40 - 11)
    if folder:
        assert sum(file.stat().st_size for file in folder.glob("*")) <= 120_000


def test_a_generator_that_does_not_fit_is_run_each_time_and_takes_no_room(folder):
    data = stream(20_000).cache(folder, max_bytes=50_000)
    with pytest.warns(RuntimeWarning, match="full"):
        assert epochs(data) == [list(range(20_000))] * 3
    assert data._node.home.memory.nbytes == 0 and not (folder and list(folder.glob("*.data")))


def test_by_default_it_takes_a_quarter_of_the_free_memory(monkeypatch):
    data = shuffled(100).map(lambda x: np.zeros(10_000, np.uint8)).cache()
    store = data._node.home.memory
    monkeypatch.setattr(stores, "free_memory", lambda: 400_000 - store.nbytes)
    with pytest.warns(RuntimeWarning, match="a quarter of the free memory"):
        values(data)
    assert 85_000 < store.nbytes <= 100_000


def test_a_containers_limit_counts_as_the_free_memory(tmp_path):
    (tmp_path / "job").mkdir()
    (tmp_path / "memory.max").write_text("max")
    (tmp_path / "job/memory.max").write_text("1000")
    (tmp_path / "job/memory.stat").write_text("anon 300\nfile 600\nshmem 50\n")
    assert cgroup_free_memory(str(tmp_path), "0::/job") == 650


def test_a_copy_of_the_dataset_starts_empty():
    data = numbers(3).cache()
    values(data)
    twin = copy.deepcopy(data)
    assert not twin._node.home.memory.values and values(twin) == [0, 1, 2]


@pytest.mark.parametrize("given", [{"folder": "s3://a/b"}, {"folder": __file__}, {"max_bytes": 0}])
def test_wrong_arguments_are_refused(given):
    with pytest.raises(ValueError, match=next(iter(given))):
        numbers(1).cache(**given)


def test_a_url_in_a_path_makes_no_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="this is a URL"):
        numbers(1).cache(Path("memory://kept"))
    assert not any(tmp_path.iterdir())


class TestDatasetCache:
    def test_equal_pipelines_share_their_rows_and_others_do_not(self):
        cache, counted = ds.DatasetCache(1), Counted()
        for count in (6, 6, 4):
            assert sorted(values(shuffled(count).map(counted, cache=cache))) == list(range(count))
        assert len(counted.seen) == 10 and cache.get_stat()[:2] == (10, 0)

    def test_a_source_with_one_still_takes_a_sampler(self, tmp_path):
        write_image_folder(tmp_path, {"a": 2, "b": 2})
        data = ds.ImageFolderDataset(tmp_path, shuffle=False, cache=ds.DatasetCache(1))
        assert len(rows(data)) == 4 and data.num_classes() == 2
        data.use_sampler(ds.SubsetSampler([3, 0]))
        assert [int(row["label"]) for row in rows(data)] == [1, 0]

    def test_spilling_keeps_the_rows_on_disk(self, tmp_path, monkeypatch):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        counted = Counted()
        for _ in range(2):
            values(shuffled(5).map(counted, cache=ds.DatasetCache(7, spilling=True)))
        assert len(counted.seen) == 5 and (tmp_path / "streamds/session-7").is_dir()

    def test_its_size_is_in_mebibytes(self):
        cache = ds.DatasetCache(1, size=1)
        with warnings.catch_warnings(action="ignore"):
            values(numbers(9).map(lambda x: np.zeros(300_000, np.uint8), cache=cache))
        assert 900_000 < cache._home.memory.nbytes <= 2**20

    def test_anything_else_is_refused(self):
        with pytest.raises(TypeError, match="cache must be a DatasetCache"):
            numbers(1).map(abs, cache=True)
