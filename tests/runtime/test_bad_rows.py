import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds import vision
from tests.model import engines
from tests.support import numbers, rows, rows_then_error, values, write_image_folder

SKIP, REPLACE = ds.ErrorSamplesMode.SKIP, ds.ErrorSamplesMode.REPLACE

pytestmark = pytest.mark.filterwarnings("ignore:.*bad rows")


@pytest.fixture
def damaged(tmp_path):
    root = write_image_folder(tmp_path, {"cat": 10, "dog": 10})
    empty, cut = root / "cat" / "03.jpg", root / "dog" / "08.jpg"
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:700])
    return root, [str(empty), str(cut)]


def decoded(root, in_source, **options):
    data = ds.ImageFolderDataset(root, decode=in_source, **options)
    return data if in_source else data.map(vision.Decode(), "image")


@pytest.mark.parametrize("in_source", [False, True])
def test_bad_images_raise_or_are_skipped_or_replaced_or_exceed_a_budget(damaged, in_source):
    root, bad = damaged
    assert rows_then_error(decoded(root, in_source, shuffle=False))[1].file == bad[0]

    ds.config.set_error_samples_mode(SKIP)
    iterator = decoded(root, in_source).create_tuple_iterator()
    with pytest.warns(RuntimeWarning, match="`skipped`") as caught:
        assert len(list(iterator)) == 18
    assert len(caught) == 1
    assert sorted(row.file for row in iterator.skipped) == bad
    assert all(row.reason and not row.replaced for row in iterator.skipped)
    assert len(list(iterator)) == 18
    assert [row.epoch for row in iterator.skipped] == [0, 0, 1, 1]
    iterator.close()

    ds.config.set_error_samples_mode(REPLACE)
    shards = [decoded(root, in_source, num_shards=2, shard_id=rank) for rank in range(2)]
    assert [len(rows(shard)) for shard in shards] == [10, 10]

    ds.config.set_error_samples_mode(SKIP, error_budget=1)
    delivered, error = rows_then_error(decoded(root, in_source, shuffle=False))
    assert (len(delivered), error.file) == (17, bad[1]) and "budget of 1" in str(error)


def test_a_file_that_has_gone_is_skipped_by_its_source(damaged):
    data = ds.ImageFolderDataset(damaged[0]).map(len, "image")
    assert len(data) == 20
    shutil.rmtree(damaged[0] / "dog")
    ds.config.set_error_samples_mode(SKIP)
    assert len(rows(data)) == 10


def failing_on(bad, is_async=False):
    def check(x):
        if int(x) in bad:
            raise ValueError(f"bad {x}")
        return x

    async def awaited(x):
        return check(x)

    return awaited if is_async else check


def replaced(items, bad):
    good = [item for item in items if item not in bad]
    return [max((each for each in good if each <= item), default=good[0]) for item in items]


@settings(max_examples=40)
@given(st.sets(st.integers(0, 29), max_size=20), st.integers(0, 9), st.booleans(), engines)
def test_the_rows_are_those_of_the_model_wherever_reading_starts(bad, start, is_async, engine):
    def read(mode):
        data = numbers(30).map(lambda x: (x, -x), "x", ["x", "label"])
        data = data.map(
            failing_on(bad, is_async), "x", "x", engine.workers, error_samples_mode=mode
        )
        return engine.read(data.skip(start).map(lambda x, label: x - label, ["x", "label"], "y"))

    assert read(SKIP) == [2 * x for x in range(30) if x not in bad][start:]
    assert read(REPLACE) == [2 * x for x in replaced(range(30), bad)][start:]


def test_a_stand_in_has_memory_of_its_own():
    data = numbers(4).map(failing_on({1, 2}), error_samples_mode=REPLACE)
    assert values(data.map(lambda x: x.__iadd__(10))) == [10, 10, 10, 13]


def test_nothing_can_replace_the_rows_if_all_are_bad():
    data = numbers(3).map(failing_on({0, 1, 2}), error_samples_mode=REPLACE)
    assert "every row is bad" in str(rows_then_error(data)[1])


def test_a_map_can_opt_out_and_never_hides_a_failure_of_its_input():
    ds.config.set_error_samples_mode(SKIP)
    strict = numbers(5).map(failing_on({2}), error_samples_mode=ds.ErrorSamplesMode.RETURN)
    assert rows_then_error(strict.map(abs))[1].row == 2


def test_an_indexable_source_and_the_graphs_of_a_flat_map_skip_too():
    class Holes:
        def __len__(self):
            return 3

        def __getitem__(self, index):
            return 6 // index

    ds.config.set_error_samples_mode(SKIP)
    iterator = iter(numbers(2).flat_map(lambda _: ds.GeneratorDataset(Holes(), "x", shuffle=False)))
    assert values(iterator) == [6, 3, 6, 3]
    assert [(row.item, row.reason[:17]) for row in iterator.skipped] == [
        (0, "ZeroDivisionError")
    ] * 2


def pairs(data):
    return [tuple(map(int, row)) for row in data]


@pytest.mark.parametrize("start", [0, 2])
def test_a_zip_drops_the_pair_of_a_row_that_is_skipped_on_either_side(start):
    left = numbers(7).map(failing_on({0, 3}), error_samples_mode=SKIP).map(abs)
    right = numbers(7, name="y").map(failing_on({3, 4, 6}), error_samples_mode=SKIP)
    assert pairs(left.zip(right).skip(start)) == [(1, 1), (2, 2), (5, 5)][start:]


def test_sides_stay_in_step_past_a_lap_or_a_part_that_ends_in_a_bad_row():
    left = numbers(3).map(failing_on({2}), error_samples_mode=SKIP).project("x")
    inner = left.zip(numbers(9, name="y"))
    assert pairs(left.repeat(2).zip(numbers(6, name="y"))) == [(0, 0), (1, 1), (0, 3), (1, 4)]
    assert [z for *_, z in pairs((inner + inner).zip(numbers(6, name="z")))] == [0, 1, 3, 4]


def test_skipping_before_a_batch_on_one_side_of_a_zip_says_that_the_sides_no_longer_match():
    left = numbers(3).map(failing_on({1}), error_samples_mode=SKIP).batch(2)
    with pytest.warns(RuntimeWarning, match="one side of a zip"):
        assert values(left.zip(numbers(3, name="y").batch(2))) == [[0, 2]]
