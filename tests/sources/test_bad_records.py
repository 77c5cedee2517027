"""A bad record in a streamed file is a bad row like any other, and a changed file is an error."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamds as ds
from streamds.formats import blocks
from streamds.sources.shared import file_stream
from tests.model import examples
from tests.support import values

pytestmark = pytest.mark.filterwarnings("ignore:.*bad rows are listed")
SKIP, REPLACE = ds.ErrorSamplesMode.SKIP, ds.ErrorSamplesMode.REPLACE


def write_lines(path, numbers, bad=()):
    path.write_text("".join('{"x": oops\n' if n in bad else f'{{"x": {n}}}\n' for n in numbers))
    return path


def test_a_skipped_record_is_listed_with_its_file_and_line(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", range(5), bad={2})
    ds.config.set_error_samples_mode(SKIP)
    iterator = iter(ds.JsonLinesDataset(path, shuffle=False))
    with pytest.warns(RuntimeWarning, match="line 3 is not valid JSON"):
        assert [int(x) for (x,) in iterator] == [0, 1, 3, 4]
    assert [(bad.file, bad.item) for bad in iterator.skipped] == [(str(path), 2)]


def test_a_record_is_replaced_by_the_one_before(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", range(5), bad={2, 3})
    ds.config.set_error_samples_mode(REPLACE)
    assert values(ds.JsonLinesDataset(path, shuffle=False)) == [0, 1, 1, 1, 4]


def test_the_error_budget_holds(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", range(5), bad={2, 3})
    ds.config.set_error_samples_mode(SKIP, error_budget=1)
    with pytest.raises(ds.PipelineError, match=r"line 4 .* error budget of 1"):
        values(ds.JsonLinesDataset(path, shuffle=False))


def test_a_state_from_before_the_mode_was_set_carries_on_past_the_bad_record(tmp_path):
    data = ds.JsonLinesDataset(write_lines(tmp_path / "a.jsonl", range(5), {3}), shuffle=False)
    next(iterator := iter(data))
    state = iterator.state_dict()
    ds.config.set_error_samples_mode(SKIP)
    (resumed := iter(data)).load_state_dict(state)
    assert [int(x) for (x,) in resumed] == [1, 2, 4]


@examples(40)
@given(
    bad=st.sets(st.integers(1, 119), max_size=30),
    shuffle=st.sampled_from(list(ds.Shuffle)),
    mode=st.sampled_from([SKIP, REPLACE]),
    is_cached=st.booleans(),
    taken=st.integers(0, 90),
)
def test_every_good_record_comes_and_resuming_is_exact(
    tmp_path_factory, bad, shuffle, mode, is_cached, taken
):
    folder = tmp_path_factory.mktemp("lines")
    for start in range(0, 120, 40):
        write_lines(folder / f"{start:03}.jsonl", range(start, start + 40), bad)
    ds.config.set_seed(1)
    ds.config.set_error_samples_mode(mode)

    def new_iterator():
        data = ds.JsonLinesDataset(folder, shuffle=shuffle)
        return iter(data.cache() if is_cached else data)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_ROWS", 7)
        patch.setattr(file_stream, "WINDOW_ROWS", 16)
        iterator = new_iterator()
        first = [int(next(iterator)[0]) for _ in range(taken)]
        state = json.loads(json.dumps(iterator.state_dict()))
        rest = [int(x) for (x,) in iterator]
        (resumed := new_iterator()).load_state_dict(state)
        assert [int(x) for (x,) in resumed] == rest
    assert set(first + rest) == set(range(120)) - bad
    assert len(first + rest) == (120 - len(bad) if mode is SKIP else 120)


def rewritten(path):
    facts = path.stat()
    path.write_bytes(path.read_bytes().replace(b"1", b"2"))
    os.utime(path, ns=(facts.st_atime_ns, facts.st_mtime_ns + 1))  # The clock may be coarse.


@pytest.mark.parametrize("change", [lambda path: os.truncate(path, 1_500_003), rewritten])
@pytest.mark.parametrize("name", ["a.txt", "b.txt"])
@pytest.mark.parametrize("source", [ds.TextFileDataset, ds.CSVDataset])
def test_a_file_that_changes_during_the_epoch_is_an_error(tmp_path, source, name, change):
    for each in "a.txt", "b.txt":
        (tmp_path / each).write_text("1234567\n" * 400_000)
    ds.config.set_error_samples_mode(SKIP)
    ds.config.set_prefetch_size(1)
    next(iterator := iter(source(tmp_path, shuffle=False).batch(1000)))
    change(tmp_path / name)
    with pytest.raises(ds.PipelineError, match=f"{name}'.* has changed during the epoch"):
        for (batch,) in iterator:
            assert set(batch.tolist()) == {"1234567"}


def test_a_file_that_changes_between_epochs_is_counted_again(tmp_path):
    (path := tmp_path / "a.txt").write_text("a\nb\n")
    data = ds.TextFileDataset(path, shuffle=False, num_shards=2, shard_id=1)
    assert values(data) == ["b"]
    path.write_text("a\nb\nc\nd\n")
    assert values(data) == ["c", "d"]
