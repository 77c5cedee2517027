"""States that are damaged, or from another pipeline or other data."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds import vision
from tests.checkpoint.test_states import SKIP, restored, state_after
from tests.support import numbers, stream, values, write_image_folder


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (
            lambda root: photo_job(root, batch=3),
            r"Batch\(id=0\), batch_size was 2, and here it is 3",
        ),
        (lambda root: photo_job(root, size=9), r"operations\[1\].Resize.size.* was 8"),
        (lambda root: photo_job(root).repeat(2), "here they are .* -> Batch -> Repeat"),
        (lambda root: photo_job(root, shuffle=False), "RandomSampler.*SequentialSampler"),
        (lambda root: ds.config.set_error_samples_mode(SKIP), "error_samples_mode was not set"),
        (lambda root: (root / "cat" / "01.jpg").unlink(), r"were 6.*5; \['cat/01.jpg'\] missing"),
        (lambda root: (root / "ant").mkdir(), "classes.cat was 0, and here it is 1"),
        (lambda root: (root / "dog" / "01.jpg").write_bytes(b""), "dog/01.jpg' has changed"),
    ],
)
def test_another_pipeline_is_refused_with_the_difference_named(tmp_path, change, difference):
    state = state_after(photo_job(write_image_folder(tmp_path, {"cat": 3, "dog": 3})), 1)
    with pytest.raises(ValueError, match=difference):
        restored(change(tmp_path) or photo_job(tmp_path), state)


def photo_job(root, batch=2, size=8, workers=None, **options):
    steps = [vision.Decode(), vision.Resize((size, size))]
    return ds.ImageFolderDataset(root, **options).map(steps, "image", None, workers).batch(batch)


def test_the_one_changed_file_among_many_is_named_and_other_arrays_are_noticed(tmp_path):
    for number in range(50):
        (tmp_path / f"{number}.txt").write_text(f"line {number}\n")
    state = state_after(ds.TextFileDataset(str(tmp_path / "*")), 3)
    (tmp_path / "31.txt").write_text("line 13\n")
    with pytest.raises(ValueError, match=r"31\.txt' has changed"):
        restored(ds.TextFileDataset(str(tmp_path / "*")), state)
    with pytest.raises(ValueError, match="digest of the data"):
        restored(ds.NumpySlicesDataset([1, 2]), state_after(ds.NumpySlicesDataset([1, 3]), 1))


def test_the_data_may_move_and_the_workers_change(tmp_path):
    iterator = iter(photo_job(write_image_folder(tmp_path / "here", {"cat": 3, "dog": 3})))
    next(iterator)
    state, rest = iterator.state_dict(), values(iterator)
    moved = shutil.move(tmp_path / "here", tmp_path / "there")
    assert values(restored(photo_job(moved, workers=3, num_parallel_workers=2), state)) == rest


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)


@settings(max_examples=150)
@given(st.data())
def test_a_damaged_state_is_refused_or_runs_cleanly(data):
    dataset = ds.NumpySlicesDataset(np.arange(9), num_shards=2, shard_id=1).batch(2)
    part = state = state_after(dataset, 0) | {"passes": [[[0], False, 1, [], [], [], []]]}
    while True:
        key = data.draw(st.sampled_from(list(part if isinstance(part, dict) else range(len(part)))))
        if not (part[key] and isinstance(part[key], dict | list) and data.draw(st.booleans())):
            break
        part = part[key]
    part[key] = data.draw(json_values)
    try:
        iterator = restored(dataset, state)
    except ValueError as error:
        assert "state" in str(error) or "num_epochs" in str(error)
    else:
        assert state["epochs_done"] == 1 or len(values(iterator)) <= 3


def test_a_position_that_the_pipeline_cannot_reach_is_refused():
    with pytest.raises(ValueError, match="damaged: it is at row 10 of 9"):
        restored(numbers(9), state_after(numbers(9), 1) | {"rows": 10})
    with pytest.raises(ValueError, match="damaged: no other ranks"):
        restored(stream(9), state_after(stream(9), 1) | {"dealt": 4})
    with pytest.raises(ValueError, match="damaged: seed must be"):
        restored(stream(9), state_after(stream(9), 1) | {"seed": str(2**64)})


def test_a_change_in_the_middle_of_a_file_is_noticed(tmp_path):
    (path := tmp_path / "lines").write_text("same\n" * 200_000)
    state = state_after(ds.TextFileDataset(path, shuffle=False), 0)
    path.write_text("same\n" * 100_000 + "sane\n" + "same\n" * 99_999)
    with pytest.raises(ValueError, match="lines' has changed"):
        restored(ds.TextFileDataset(path, shuffle=False), state)


def test_one_dataset_used_twice_is_not_two_equal_ones():
    first, second = (ds.NumpySlicesDataset(np.arange(9), "x") for _ in range(2))
    state = state_after(first.zip(first.rename("x", "y")), 2)
    with pytest.raises(ValueError, match="used before"):
        restored(first.zip(second.rename("x", "y")), state)


def test_an_iterator_whose_sampler_has_since_changed_has_no_state():
    data = ds.NumpySlicesDataset(list(range(9)), shuffle=False)
    with iter(data.batch(2)) as iterator:
        state = iterator.state_dict()
        data.use_sampler(ds.SequentialSampler(5))
        for use in (iterator.state_dict, lambda: iterator.load_state_dict(state)):
            with pytest.raises(RuntimeError, match="a sampler was changed"):
                use()
