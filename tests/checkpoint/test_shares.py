"""Carrying on with other ranks, from the list of every rank's state."""

import asyncio
import gzip
import itertools
import json
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamds as ds
from streamds.checkpoint import shares
from streamds.formats import blocks
from streamds.iterators import takeover
from streamds.operators.shared import windows
from streamds.sources.shared import file_stream
from tests.model import examples
from tests.support import eventually, pipeline_threads

STORED = Path(__file__).parents[1] / "stored"
DOCUMENTS = 120  # In each of three corpora.


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("corpus"), np.arange(1, DOCUMENTS + 1)
    for name, first, files in ("a", 0, 6), ("b", DOCUMENTS, 2):
        for file, part in enumerate(np.array_split(numbers + first, files)):
            lines = "".join(f'{{"n": {n}}}\n' for n in part)
            (folder / f"{name}{file}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    return folder


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 7)
    monkeypatch.setattr(file_stream, "WINDOW_ROWS", 16)
    monkeypatch.setattr(windows, "OUTPUTS_IN_A_WINDOW", 4)
    monkeypatch.setattr(shares, "MOST_AT_ONCE", 2)
    monkeypatch.setattr(takeover, "_ROWS_IN_A_SPELL", 5)


def tokens_of(n):
    return n * 100 + np.arange(n % 23)


def is_kept(n):
    return n % 7 != 0


ALL_TOKENS = [t for n in range(1, 3 * DOCUMENTS + 1) if is_kept(n) for t in tokens_of(n).tolist()]
ENDINGS = {
    "split": lambda data: data.pack(16, "ids").batch(2),
    "whole": lambda data: data.shuffle(9).pack(16, "ids", mode="whole").batch(3),
    "by tokens": lambda data: data.batch_by_tokens(48, "ids"),
    "piped": lambda data: data.pipe(iter).padded_batch(3, pad_info={}),
}


def pipeline(corpus, ranks, rank, ending, weights):
    shard = {"num_shards": ranks, "shard_id": rank} if ranks > 1 else {}
    parts = [ds.JsonLinesDataset(corpus / f"{name}*", **shard) for name in "ab"]
    indexed = {"n": np.arange(2 * DOCUMENTS, 3 * DOCUMENTS) + 1}
    parts.append(ds.NumpySlicesDataset(indexed, **shard))
    mixed = ds.mix(parts, weights, stop="drain").filter(is_kept)
    return ENDINGS[ending](mixed.map(tokens_of, "n", "ids"))


def iterators(corpus, ranks, states=None, ending="split", weights=(6, 3, 1), **options):
    made = []
    for rank in range(ranks):
        data = pipeline(corpus, ranks, rank, ending, weights)
        made.append(data.create_tuple_iterator(["ids"], output_numpy=True, **options))
        if states is not None:
            made[-1].load_state_dict(states)
    return made


def take(iterator, count=None):
    return [ids.tolist() for (ids,) in itertools.islice(iterator, count)]


def tokens_in(*runs):
    return sorted(t for batches in runs for batch in batches for row in batch for t in row if t)


def saved(running):
    return json.loads(json.dumps([each.state_dict() for each in running]))


def after_steps(corpus, ranks, steps, states=None):
    running = iterators(corpus, ranks, states)
    return [take(each, steps) for each in running], saved(running)


@pytest.mark.parametrize("seed", [9, 10])
@pytest.mark.parametrize("ending", ENDINGS)
def test_every_token_comes_once_however_often_the_ranks_change(corpus, ending, seed):
    seen, states, weights, random = [], None, None, Random(f"{ending} {seed}")
    for _ in range(random.randint(2, 4)):
        ranks, steps = random.randint(1, 6), random.randint(0, 10)
        before, weights = weights, random.choices([1, 3, 6], k=3)
        try:
            running = iterators(corpus, ranks, states, ending, weights, num_epochs=1)
        except ValueError as error:
            assert "come to the end of those rows" in str(error)
            running = iterators(corpus, ranks, states, ending, weights := before, num_epochs=1)
        is_done = [each.state_dict()["epochs_done"] for each in running]
        for each in itertools.compress(running, np.logical_not(is_done)):
            seen.append(take(each, steps + random.choice([0, 0, 0, 1, 9])))
        states = saved(running)
        random.shuffle(states)
    again = iterators(corpus, ranks, states, ending, weights, num_epochs=1)
    for each, restored in zip(running, again, strict=True):
        if not each.state_dict()["epochs_done"]:
            seen.append(take(each))
            assert take(restored) == seen[-1]
    assert tokens_in(*seen) == ALL_TOKENS


def test_ranks_that_divide_a_share_change_weights_together_or_not_at_all(corpus):
    first, states = after_steps(corpus, 2, 2)
    second, states = after_steps(corpus, 4, 3, states)
    with pytest.raises(ValueError, match="change a mix's weights at the same row"):
        iterators(corpus, 4, states[0], weights=[1, 1, 9])
    rest = map(take, iterators(corpus, 4, states, weights=[1, 1, 9]))
    assert tokens_in(*first, *second, *rest) == ALL_TOKENS


async def test_cancelled_waits_lose_and_repeat_nothing(corpus):
    seen, states = await asyncio.to_thread(after_steps, corpus, 3, 20)
    (iterator,), batches = iterators(corpus, 1, states), []

    async def read():
        async for (ids,) in iterator:
            batches.append(ids.tolist())

    while True:
        reading = asyncio.create_task(read())
        for _ in range(5):
            await asyncio.sleep(0)
        if reading.done():
            break
        reading.cancel()
        await asyncio.wait([reading])
    reading.result()
    assert tokens_in(*seen, batches) == ALL_TOKENS


def test_the_next_epoch_is_dealt_to_the_new_ranks_as_any_is(corpus):
    ds.config.set_seed(3)
    moved = iterators(corpus, 3, after_steps(corpus, 2, 5)[1])
    for each, unbroken in zip(moved, iterators(corpus, 3), strict=True):
        take(each), take(unbroken)
        assert take(each) == take(unbroken)


def test_states_from_an_epochs_start_need_no_old_rank(corpus):
    ds.config.set_seed(3)
    moved = iterators(corpus, 3, after_steps(corpus, 2, None)[1])
    assert "taken_over" not in moved[0].state_dict()
    unbroken = iterators(corpus, 3)[0]
    take(unbroken)
    assert take(moved[0]) == take(unbroken)


def test_the_new_ranks_get_about_equally_many_rows(corpus):
    counts = [len(take(each)) for each in iterators(corpus, 5, after_steps(corpus, 2, 3)[1])]
    assert max(counts) - min(counts) <= 4 < min(counts)


async def test_it_serves_async_for(corpus):
    seen, states = await asyncio.to_thread(after_steps, corpus, 3, 4)
    for each in iterators(corpus, 2, states):
        async with each:
            seen.append([ids.tolist() async for (ids,) in each])
    assert tokens_in(*seen) == ALL_TOKENS


@pytest.mark.parametrize("is_closed", [True, False])
def test_closing_or_dropping_the_iterator_stops_its_shares(corpus, is_closed):
    states = after_steps(corpus, 2, 1)[1]
    eventually(lambda: not pipeline_threads())
    (iterator,) = iterators(corpus, 1, states)
    take(iterator, 2)
    if is_closed:
        iterator.close()
        with pytest.raises(RuntimeError, match="closed"):
            next(iterator)
    else:
        del iterator
    eventually(lambda: not pipeline_threads())


def test_each_share_has_its_own_copy_of_a_stage_with_a_state():
    class Numbered:
        count = 0

        def __call__(self, rows):
            for row in rows:
                self.count += 1
                yield {"x": row["x"] % 2 * 100 + self.count}

        def state_dict(self):
            return self.count

        def load_state_dict(self, count):
            self.count = count

    def rows(ranks, rank):
        data = ds.NumpySlicesDataset(
            {"x": range(20)}, shuffle=False, num_shards=ranks, shard_id=rank
        )
        return iter(data.pipe(Numbered()))

    before, after = [rows(2, 0), rows(2, 1)], rows(1, 0)
    seen = [int(next(each)[0]) for each in before * 3]
    after.load_state_dict(saved(before))
    assert sorted(seen + [int(x) for (x,) in after]) == [*range(1, 11), *range(101, 111)]


def test_with_random_access_the_batch_size_may_change_too():
    def batches(ranks, rank):
        rows = ds.NumpySlicesDataset(list(range(24)), num_shards=ranks, shard_id=rank)
        return iter(rows.batch(12 // ranks))

    before, after = [batches(4, rank) for rank in range(4)], batches(1, 0)
    seen = [next(each) for each in before]
    after.load_state_dict(saved(before))
    assert sorted(n for (x,) in [*seen, *after] for n in x.tolist()) == list(range(24))


def test_lists_that_are_not_one_runs_states_are_refused(corpus):
    _, states = after_steps(corpus, 3, 2)
    _, later = after_steps(corpus, 3, 1, after_steps(corpus, 3, None)[1])
    _, moved = after_steps(corpus, 3, 1, after_steps(corpus, 2, 2)[1])
    _, moved_otherwise = after_steps(corpus, 3, 1, after_steps(corpus, 2, 3)[1])
    for wrong, problem in [
        ([], "it is empty"),
        (states[::2], "rank 1's is missing"),
        ([*states[:2], states[1]], "2 states of rank 1 of 3"),
        ([*states, *after_steps(corpus, 2, 2)[1]], r"num_shards are \[2, 3\]"),
        ([*states[:2], later[2]], "different epochs"),
        ([*moved[:2], moved_otherwise[2]], "did not take over the same rows"),
        (states[0], "pass the list of all ranks' states"),
        (moved[0], "pass the list of all ranks' states"),
    ]:
        with pytest.raises(ValueError, match=problem):
            iterators(corpus, 4, wrong)
    with pytest.raises(ValueError, match="saved from another pipeline"):
        iterators(corpus, 4, states, "whole")


@examples(20)
@given(st.lists(st.integers(8, 60), min_size=1, max_size=3), st.integers(4, 7))
def test_fewer_files_than_ranks_give_each_row_once(tmp_path_factory, sizes, ranks):
    folder, numbers = tmp_path_factory.mktemp("few"), itertools.count(100)
    for file, size in enumerate(sizes):
        (folder / f"{file}.jsonl").write_text(
            "".join(f'{{"n": {next(numbers)}}}\n' for _ in range(size))
        )
    parts = [ds.JsonLinesDataset(folder, num_shards=ranks, shard_id=rank) for rank in range(ranks)]
    sizes_told = [part.get_dataset_size() for part in parts]
    rows = [[int(n) for (n,) in part] for part in parts]
    assert sorted(itertools.chain(*rows)) == list(range(100, 100 + sum(sizes)))
    assert sizes_told == list(map(len, rows)) and max(sizes_told) - min(sizes_told) <= 1


def stored_pipeline(ranks, rank):
    shard = {"num_shards": ranks, "shard_id": rank}
    parts = [ds.NumpySlicesDataset({"n": np.arange(12) + start}, **shard) for start in (1, 13)]
    tokens = ds.mix(parts, [2, 1], stop="drain").map(tokens_of, "n", "ids")
    return tokens.pack(16, "ids").batch(1).create_tuple_iterator(["ids"], output_numpy=True)


def test_stored_states_of_ranks_that_had_taken_over_still_give_their_rows():
    stored = json.loads((STORED / "taken_over_states_format_2.json").read_text())
    for rank, rest in enumerate(stored["rest"]):
        (iterator := stored_pipeline(3, rank)).load_state_dict(stored["states"])
        assert take(iterator) == rest
    (iterator := stored_pipeline(1, 0)).load_state_dict(stored["states"])
    assert tokens_in(take(iterator)) == tokens_in(*stored["rest"]) != []
