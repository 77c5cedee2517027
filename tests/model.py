"""Random graphs of every operator, with their rows as plain Python works them out.

Every graph has one column of ints, ``x``. To add an operator, write a function under `operator`.
STREAMDS_TEST_EXAMPLES multiplies the number of graphs that each test tries.
"""

import asyncio
import atexit
import functools
import gzip
import itertools
import os
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

import streamds as ds
from streamds.core import settings as configuration
from streamds.core.errors import InputError
from streamds.core.twister import blocks_of_outputs, one_by_one
from streamds.runtime import chunk_sizer, pass_log, run
from tests.support import async_values, numbers, values

SEED = 11
SKIP, REPLACE = ds.ErrorSamplesMode.SKIP, ds.ErrorSamplesMode.REPLACE


def examples(count):
    factor = float(os.environ.get("STREAMDS_TEST_EXAMPLES") or 1)
    return settings(max_examples=max(round(count * factor), 1))


class Unordered(list):
    """Rows that are known, in an order that is not."""


def check(rows, modelled):
    if isinstance(modelled, Unordered):
        assert sorted(rows) == sorted(modelled), f"{rows} is no order of {modelled}"
    elif modelled is not None:
        assert rows == modelled, f"{rows} is not {modelled}"


def end_to_end(*parts):
    if None in parts:
        return None
    kind = Unordered if any(isinstance(part, Unordered) for part in parts) else list
    return kind(itertools.chain(*parts))


def unordered(rows):
    return None if rows is None else Unordered(rows)


def in_order(rows):
    return None if isinstance(rows, Unordered) else rows


@dataclass(frozen=True, repr=False)
class Graph:
    """How to build a dataset for some worker count, and what the model knows of it.

    Attributes:
        rows: Those of the first pass: a list, an `Unordered`, or None if they are unknown.
        later: Those of every later pass, be it an epoch or a lap of a repeat.
        traits: What is somewhere in it: "skips" (of bad rows), "draws" (of values), "shards", or
            "state" (of a source's own).
    """

    text: str
    build: object
    rows: list | None
    later: list | None
    traits: frozenset = frozenset()

    def __repr__(self):
        return self.text

    def dataset(self, workers):
        ds.config.set_seed(SEED)  # A split follows the seed at its call.
        return self.build(workers)

    def then(self, step, model, *traits, row_by_row=False):
        """Add `step`. Only a `model` that goes row by row can follow rows in an unknown order."""

        def modelled(rows):
            if rows is None or model is None:
                return None
            if isinstance(rows, Unordered):
                return Unordered(model(rows)) if row_by_row else None
            return model(rows)

        def build(workers):
            return step(self.build(workers), workers)

        rows, later = modelled(self.rows), modelled(self.later)
        return Graph(self.text, build, rows, later, self.traits.union(traits))

    def ensuring(self, condition, count=1):
        """With `count` more rows, from 1 up, unless every pass is known to meet `condition`."""
        if all(rows is not None and condition(rows) for rows in (self.rows, self.later)):
            return self
        added = self.then(
            lambda d, w: d + numbers(count, 1),
            lambda r: [*r, *range(1, count + 1)],
            row_by_row=True,
        )
        return replace(added, text=f"({self} + numbers({count}, 1))")


class AsyncList:
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    async def __getitem__(self, index):
        await asyncio.sleep(0)
        return self.items[index]


class Resumable:
    """An iterable with its own state. Only the pass after `load_state_dict` starts part-way."""

    def __init__(self, items):
        self.items, self.start, self.given = items, 0, 0

    def __iter__(self):
        self.given, self.start = self.start, 0
        return self._from(self.given)

    def _from(self, start):
        for given, item in enumerate(self.items[start:], start + 1):
            self.given = given
            yield item

    def state_dict(self):
        return {"given": self.given}

    def load_state_dict(self, state):
        self.start = self.given = state["given"]


@functools.cache
def scratch():
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return folder


@functools.cache
def text_files(items):
    """The pattern of up to four files, of which every other one is gzipped."""
    folder = Path(tempfile.mkdtemp(dir=scratch()))
    for number, part in enumerate(np.array_split(items, min(len(items), 4))):
        pack = gzip.compress if (number + items[0]) % 2 else bytes
        (folder / f"{number}.txt").write_bytes(pack("".join(f"{x}\n" for x in part).encode()))
    return f"{folder}/*.txt"


def source(kind, items):
    async def generate():
        for item in items:
            yield item

    def text(workers, shuffle):
        lines = ds.TextFileDataset(text_files(tuple(filled)), None, workers, shuffle)
        return lines.map(lambda line: int(line.item()), "text", "x")

    filled = [*items, 0]  # For the sources that cannot be empty.
    mode = [ds.Shuffle.GLOBAL, ds.Shuffle.FILES, ds.Shuffle.INFILE][len(items) % 3]
    build, rows = {
        "generator": (lambda w: ds.GeneratorDataset(lambda: iter(items), "x"), items),
        "async generator": (lambda w: ds.GeneratorDataset(generate, "x"), items),
        "resumable": (lambda w: ds.GeneratorDataset(Resumable(items), "x"), items),
        "list": (
            lambda w: ds.GeneratorDataset(
                items, "x", None, None, None, w, False, executor="thread"
            ),
            items,
        ),
        "async list": (
            lambda w: ds.GeneratorDataset(AsyncList(items), "x", None, None, None, w, False),
            items,
        ),
        "slices": (lambda w: ds.NumpySlicesDataset(filled, "x", None, w, False), filled),
        "text": (lambda w: text(w, False), filled),
        "shuffled": (lambda w: ds.NumpySlicesDataset(filled, "x", None, w), Unordered(filled)),
        "shuffled text": (lambda w: text(w, mode), Unordered(filled)),
    }[kind]
    traits = frozenset(["state"] if kind == "resumable" else [])
    return Graph(f"{kind}({items[:1]}, {len(items)})", build, rows, rows, traits)


SOURCES = ["generator", "async generator", "resumable", "list", "async list", "slices", "text"]
SHUFFLED_SOURCES = ["shuffled", "shuffled", "shuffled text"]


def digest(group):
    """One number for a batch, which depends on the order of its values."""
    return sum(int(value) * (place + 1) for place, value in enumerate(np.ravel(group))) % 100_003


def batches(rows, sizes, drop):
    waiting, groups = iter(rows), []
    for size in sizes:
        group = list(itertools.islice(waiting, size))
        if not group or (drop and len(group) < size):
            return groups
        groups.append(group)
    raise AssertionError("the sizes must be endless")


def tripled(x):
    return int(x) * 3 % 100_003


def ragged(x):
    return [int(x)] * (int(x) % 4 + 1)


def padded(group, value):
    longest = max(map(len, group))
    return [row + [value] * (longest - len(row)) for row in group]


def failing_on_multiples(n):
    return lambda x: int(x) // (int(x) % n > 0)


def fail_at_random(x):
    if ds.row_rng().random() < 0.3:
        raise ValueError("bad")
    return x


OPERATORS = {}
"""By name. Each takes a graph, an int from 1 to 9 and a flag, and gives a longer graph."""


def operator(function):
    OPERATORS[function.__name__] = function
    return function


@operator
def plain_map(graph, n, flag):
    return graph.then(
        lambda d, w: d.map(tripled, "x", "x", w), lambda r: [*map(tripled, r)], row_by_row=True
    )


@operator
def async_map(graph, n, flag):
    async def function(x):
        for _ in range(int(x) % 3):  # Finish out of order.
            await asyncio.sleep(0)
        return tripled(x)

    return graph.then(
        lambda d, w: d.map(function, "x", "x", w), lambda r: [*map(tripled, r)], row_by_row=True
    )


@operator
def cast(graph, n, flag):
    casts = [ds.transforms.TypeCast("float64"), ds.transforms.TypeCast("int64")]
    return graph.then(lambda d, w: d.map(casts, "x", "x", w), list, row_by_row=True)


class Listener(ds.DSCallback):
    def ds_step_begin(self, context):
        assert (context.cur_step_num_in_epoch - 1) % self.step_size == 0
        assert context.cur_step_num >= context.cur_step_num_in_epoch

    ds_step_end = ds_step_begin

    def ds_epoch_end(self, context):
        assert context.cur_epoch_num >= 1


@operator
def map_with_callbacks(graph, n, flag):
    return graph.then(
        lambda d, w: d.map(tripled, "x", "x", w, callbacks=Listener(n)),
        lambda r: [*map(tripled, r)],
        row_by_row=True,
    )


@operator
def skip_bad(graph, n, flag):
    return graph.then(
        lambda d, w: d.map(failing_on_multiples(n + 1), "x", "x", w, error_samples_mode=SKIP),
        lambda r: [x for x in r if x % (n + 1)],
        "skips",
        row_by_row=True,
    )


@operator
def replace_bad(graph, n, flag):
    def model(rows):
        """The good row before stands in, or else the first good one."""
        first = next(x for x in rows if x % (n + 1))
        filled = itertools.accumulate(rows, lambda a, x: x if x % (n + 1) else a, initial=first)
        return list(filled)[1:]

    return graph.ensuring(lambda r: any(x % (n + 1) for x in r)).then(
        lambda d, w: d.map(failing_on_multiples(n + 1), "x", "x", w, error_samples_mode=REPLACE),
        model,
    )


@operator
def filter_rows(graph, n, flag):
    return graph.then(
        lambda d, w: d.filter(lambda x: x % n, "x", w),
        lambda r: [x for x in r if x % n],
        row_by_row=True,
    )


def few(graph):
    """Each row of a flat_map costs a graph, and it needs a first one."""
    if not all(rows is not None and len(rows) <= 8 for rows in (graph.rows, graph.later)):
        graph = graph.then(lambda d, w: d.take(5), lambda r: r[:5])
    return graph.ensuring(len)


@operator
def flat_map(graph, n, flag):
    """With the flag, each row's dataset has bad rows and laps. Some datasets are empty."""

    def inner(x):
        data = numbers(int(x) % 4 + 1, int(x))
        if flag:
            data = data.map(failing_on_multiples(3), error_samples_mode=SKIP).repeat(2)
        return data.skip(n % 3)

    def inner_rows(x):
        rows = list(range(x, x + x % 4 + 1))
        return ([each for each in rows if each % 3] * 2 if flag else rows)[n % 3 :]

    return few(graph).then(
        lambda d, w: d.flat_map(inner),
        lambda r: [each for x in r for each in inner_rows(x)],
        row_by_row=True,
    )


@operator
def flat_map_rows(graph, n, flag):
    def copies(x):
        for number in range(int(x) % (n + 1)):
            yield int(x) + number

    async def awaited(x):
        for row in copies(x):
            yield {"x": row}

    return graph.then(
        lambda d, w: d.flat_map(awaited if flag else copies).map(int),
        lambda r: [each for x in r for each in copies(x)],
        row_by_row=True,
    )


@operator
def map_rows(graph, n, flag):
    def function(row):
        return {"y": tripled(row["x"])}

    async def awaited(row):
        return function(row)

    return graph.then(
        lambda d, w: d.map_rows(awaited if flag else function, num_parallel_workers=w).map(
            int, "y", "x"
        ),
        lambda r: [*map(tripled, r)],
        row_by_row=True,
    )


@operator
def map_rows_in_batches(graph, n, flag):
    """Each row's result depends on its whole batch."""
    if "skips" in graph.traits:  # Below a zip, a batch keeps the gaps that they leave.
        return graph

    def function(batch):
        return {"x": [x + digest(batch["x"]) for x in batch["x"]]}

    def model(rows):
        groups = batches(rows, itertools.repeat(n), False)
        return [x for group in groups for x in function({"x": group})["x"]]

    return graph.then(
        lambda d, w: d.map_rows(function, batch_size=n, num_parallel_workers=w).map(int), model
    )


@operator
def skip_bad_in_batches(graph, n, flag):
    def function(batch):
        return {"x": [*map(failing_on_multiples(4), batch["x"])]}

    return graph.then(
        lambda d, w: d.map_rows(function, batch_size=n, error_samples_mode=SKIP).map(int),
        lambda r: [x for x in r if x % 4],
        "skips",
        row_by_row=True,
    )


class Sums:
    """A stage with a state: a header, then a digest of each `size` rows, and one of the rest."""

    def __init__(self, size):
        self.size, self.held = size, []

    def __call__(self, rows):
        self.held = []
        yield {"x": 1}
        for row in rows:
            self.held.append(row["x"])
            if len(self.held) == self.size:
                yield from [{"x": digest(self.held)}, {"x": self.held[0]}]
                self.held = []
        yield {"x": digest(self.held)}

    def state_dict(self):
        return {"held": self.held}

    def load_state_dict(self, state):
        self.held = state["held"]


def sums(size, rows):
    return [row["x"] for row in Sums(size)({"x": x} for x in rows)]


@operator
def pipe(graph, n, flag):
    def plain(rows):
        return Sums(n)(rows)

    async def awaited(rows):
        for row in Sums(n)([row async for row in rows]):
            yield row

    return graph.then(
        lambda d, w: d.pipe(awaited if flag else plain).map(int), lambda r: sums(n, r)
    )


@operator
def pipe_with_state(graph, n, flag):
    return graph.then(lambda d, w: d.pipe(Sums(n)).map(int), lambda r: sums(n, r), "state")


@operator
def unbatch(graph, n, flag):
    return graph.then(
        lambda d, w: d.batch(n, flag).unbatch(),
        lambda r: r[: len(r) - len(r) % n] if flag else r,
    )


@operator
def collate(graph, n, flag):
    def function(rows):
        return {"x": digest([row["x"] for row in rows])}

    return graph.then(
        lambda d, w: d.batch(n, flag, w, collate_fn=function).batch(1).unbatch(),
        lambda r: [*map(digest, batches(r, itertools.repeat(n), flag))],
    )


@operator
def batch(graph, n, flag):
    return graph.then(
        lambda d, w: d.batch(n, flag).map(digest, "x", "x", w),
        lambda r: [*map(digest, batches(r, itertools.repeat(n), flag))],
    )


@operator
def per_batch_map(graph, n, flag):
    def function(xs, info):
        return np.array(digest(xs) + info.get_batch_num())

    return graph.then(
        lambda d, w: d.batch(n, flag, w, per_batch_map=function),
        lambda r: [digest(xs) + i for i, xs in enumerate(batches(r, itertools.repeat(n), flag))],
    )


@operator
def callable_batch_size(graph, n, flag):
    return graph.then(
        lambda d, w: d.batch(lambda info: 1 + info.get_batch_num() % n, flag).map(digest),
        lambda r: [*map(digest, batches(r, itertools.cycle(range(1, n + 1)), flag))],
    )


@operator
def padded_batch(graph, n, flag):
    return graph.then(
        lambda d, w: d.map(ragged).padded_batch(n, flag, w, {"x": (None, 7)}).map(digest),
        lambda r: [
            digest(padded(g, 7)) for g in batches(map(ragged, r), itertools.repeat(n), flag)
        ],
    )


@operator
def buckets(graph, n, flag):
    boundaries, sizes = [2, 4], [n, 3, 2]

    def step(data, workers):
        rows = data.map(ragged)
        return rows.bucket_batch_by_length(["x"], boundaries, sizes, drop_remainder=flag).map(
            digest
        )

    def model(rows):
        held, groups = [[] for _ in sizes], []
        for row in map(ragged, rows):
            index = sum(len(row) >= boundary for boundary in boundaries)
            held[index].append(row)
            if len(held[index]) == sizes[index]:
                groups.append(held[index])
                held[index] = []
        groups += [] if flag else filter(None, held)
        return [digest(padded(group, 0)) for group in groups]

    return graph.then(step, model)


@operator
def pack(graph, n, flag):
    def step(data, workers):
        packed = data.map(ragged).pack(n, "x", pad_value=7, drop_remainder=flag)
        return packed.project("x").map(digest)

    def model(rows):
        tokens = [token for row in rows for token in ragged(row).tolist()]
        groups = batches(tokens, itertools.repeat(n), flag)
        return [digest([*group, *[7] * (n - len(group))]) for group in groups]

    return graph.then(step, model)


@operator
def batch_by_tokens(graph, n, flag):
    def step(data, workers):
        rows = data.map(lambda x: (x, ragged(x)), "x", ["x", "ids"])
        return (
            rows.batch_by_tokens(n + 8, "ids", buffer_size=7 if flag else None)
            .project("x")
            .unbatch()
        )

    return graph.then(step, unordered, row_by_row=True)


@operator
def mix(graph, n, flag):
    graph = graph.ensuring(bool)
    parts = lambda d: [d, numbers(n, 1), numbers(0)]  # noqa: E731
    return graph.then(
        lambda d, w: ds.mix(parts(d), [n, 3, 0], stop="drain"),
        lambda r: unordered([*r, *range(1, n + 1)]),
        row_by_row=True,
    )


@operator
def shuffle(graph, n, flag):
    """Only its first pass has an order that the model knows."""

    def first_pass(rows):
        draws, waiting = one_by_one(blocks_of_outputs(SEED)), iter(rows)
        buffer, result = list(itertools.islice(waiting, n + 1)), []
        while buffer:
            slot = next(draws) % len(buffer)
            result.append(buffer[slot])
            buffer[slot] = buffer[-1]
            buffer[-1:] = itertools.islice(waiting, 1)
        return result

    shuffled = graph.then(lambda d, w: d.shuffle(n + 1), first_pass, row_by_row=True)
    return replace(shuffled, later=unordered(graph.later))


def laps(graph, count, step):
    rows = end_to_end(graph.rows, *[graph.later] * (count - 1))
    return replace(graph.then(step, None), rows=rows, later=end_to_end(*[graph.later] * count))


@operator
def repeat(graph, n, flag):
    return laps(graph, 1 + n % 3, lambda d, w: d.repeat(1 + n % 3))


@operator
def cycle(graph, n, flag):
    endless = laps(graph, n * 3, lambda d, w: d.repeat())
    return endless.then(lambda d, w: d.take(n * 3), lambda r: r[: n * 3])


@operator
def take(graph, n, flag):
    return graph.then(lambda d, w: d.take(n * 2), lambda r: r[: n * 2])


@operator
def skip(graph, n, flag):
    return graph.then(lambda d, w: d.skip(n), lambda r: r[n:])


@operator
def project(graph, n, flag):
    return graph.then(
        lambda d, w: d.map(lambda x: (0, x), "x", ["y", "x"]).project("x"), list, row_by_row=True
    )


@operator
def rename(graph, n, flag):
    def step(data, workers):
        pairs = data.map(lambda x: (x, int(x) + n), "x", ["x", "y"])
        return pairs.rename(["x", "y"], ["old", "new"]).rename("new", "x").project("x")

    return graph.then(step, lambda r: [x + n for x in r], row_by_row=True)


@operator
def zip_shifted(graph, n, flag):
    def step(data, workers):
        # A source with one position of its own cannot be in two places at once.
        other = graph.build(workers) if "state" in graph.traits else data
        pairs = data.zip(other.skip(n).rename("x", "y"))
        return pairs.map(lambda *pair: digest(pair), ["x", "y"], "x")

    def model(rows):
        return [*map(digest, zip(rows, rows[n:], strict=False))]

    return graph.then(step, None if "skips" in graph.traits else model)


@operator
def zip_with_bad_rows(graph, n, flag):
    """The pairs with a bad row on either side are dropped. The flag adds laps and a third side."""
    if "skips" in graph.traits:  # Its own bad rows would be sides' too.
        return graph

    def step(data, workers):
        bad = numbers(50, name="y").map(failing_on_multiples(n + 1), error_samples_mode=SKIP)
        pairs = data.map(failing_on_multiples(5), error_samples_mode=SKIP).zip(
            bad.take(7).repeat(3) if flag else bad
        )
        pairs = pairs.zip(numbers(50, name="z")) if flag else pairs
        return pairs.map(lambda *pair: digest(pair), ["x", "y", "z"][: 2 + flag], "x")

    def model(rows):
        sides = [[*range(7)] * 3, range(50)] if flag else [range(50)]
        pairs = zip(rows, *sides, strict=False)
        return [digest(pair) for pair in pairs if pair[0] % 5 and pair[1] % (n + 1)]

    return graph.then(step, model, "skips")


@operator
def split(graph, n, flag):
    """One part in order or, with the flag, both parts at random and end to end."""
    if graph.traits & {"shards", "draws"}:  # It refuses the one, and cannot hold the other still.
        return graph

    def step(data, workers):
        parts = data.split([0.5, 0.5], randomize=flag)
        return parts[0] + parts[1] if flag else parts[n % 2]

    def half(rows):
        middle = len(rows) - round(len(rows) / 2)
        return rows[middle:] if n % 2 else rows[:middle]

    graph = graph.ensuring(lambda r: len(r) >= 2, 2)
    held = replace(graph, rows=graph.later)  # A split's order is not that of a first pass.
    if flag:
        return held.then(step, Unordered, row_by_row=True)
    return held.then(step, half)


def cached_if_possible(data, folder=None, max_bytes=None):
    try:
        return data.cache(folder, max_bytes=max_bytes)
    except InputError as error:
        assert "put cache() before" in str(error)
        return data


@operator
def cache(graph, n, flag):
    if "random_" in graph.text:
        return graph
    return graph.then(
        lambda d, w: cached_if_possible(d, tempfile.mkdtemp(dir=scratch()) if flag else None),
        list,
        row_by_row=True,
    )


MODELLED = list(OPERATORS)


@operator
def pack_whole(graph, n, flag):
    def step(data, workers):
        return data.map(ragged).pack(n, "x", mode="whole").project("x").map(digest)

    return graph.then(step, None)


@operator
def mix_with_laps(graph, n, flag):
    def step(data, workers):
        mixed = ds.mix([data, numbers(3).shuffle(3)], [3, n], stop="never" if flag else "all")
        return mixed.take(n * 5) if flag else mixed

    return graph.ensuring(bool).then(step, None)


@operator
def random_map(graph, n, flag):
    def function(x):
        return int(x) + int(ds.row_rng().integers(1000))

    return graph.then(lambda d, w: d.map(function, "x", "x", w), None, "draws")


@operator
def random_filter(graph, n, flag):
    return graph.then(lambda d, w: d.filter(lambda x: ds.row_rng().random() < 0.7, "x", w), None)


@operator
def random_skip_bad(graph, n, flag):
    return graph.then(
        lambda d, w: d.map(fail_at_random, "x", "x", w, error_samples_mode=SKIP),
        None,
        "skips",
        "draws",
    )


@operator
def random_flat_map(graph, n, flag):
    def inner(x):
        data = ds.NumpySlicesDataset(np.arange(x % 3 + 1) + x, "x")
        data = data.map(fail_at_random, error_samples_mode=SKIP)
        return data.repeat(2).skip(n % 3) if flag else data

    return few(graph).then(lambda d, w: d.flat_map(inner), None, "draws")


def joined(first, second, shards):
    """A concat: plain for 1 shard, and mixed at random for 0."""

    def build(workers):
        data = first.build(workers).skip(0) + second.build(workers).skip(0)
        if not shards:
            data.use_sampler(ds.RandomSampler())
        if shards > 1:
            data.use_sampler(ds.DistributedSampler(shards, 1, shuffle=False))
        return data

    def model(*parts):
        rows = end_to_end(*parts)
        if shards > 1:
            return in_order(rows) and rows[1::shards]
        return rows if shards else unordered(rows)

    rows, later = model(first.rows, second.rows), model(first.later, second.later)
    traits = first.traits.union(second.traits, ["shards"] if shards > 1 else [])
    return Graph(f"({first} + {second})/{shards}", build, rows, later, traits)


@st.composite
def graphs(draw, sources, operators, depth=2):
    if depth and draw(st.integers(0, 2)) == 0:
        parts = graphs(sources, operators, depth - 1)
        graph = joined(draw(parts), draw(parts), draw(st.sampled_from([1, 1, 1, 3, 0])))
    else:
        start, count = draw(st.integers(0, 999)), draw(st.integers(0, 40))
        graph = source(draw(st.sampled_from(sources)), list(range(start, start + count)))
    for name in draw(st.lists(st.sampled_from(operators), max_size=1 + depth * 2)):
        n, flag = draw(st.integers(1, 9)), draw(st.booleans())
        graph = OPERATORS[name](graph, n, flag)
        graph = replace(graph, text=f"{graph}.{name}({n}, {flag})")
    return graph


plain_graphs = graphs([*SOURCES, "shuffled text"], MODELLED)
random_graphs = graphs([*SOURCES, *SHUFFLED_SOURCES], [*OPERATORS, "shuffle", "shuffle", "repeat"])


@dataclass
class Engine:
    """Settings that must change no row."""

    workers: int
    chunk_rows: int
    prefetch: int
    memory: int
    is_async: bool

    @contextmanager
    def applied(self):
        configuration.update(prefetch_size=self.prefetch, memory_budget=self.memory)
        with (
            mock.patch.object(chunk_sizer, "MAX_ROWS", self.chunk_rows),
            # So that logs are trimmed, and restart points jumped to, even among so few rows.
            mock.patch.object(run, "TRIM_SECONDS", 0),
            mock.patch.object(pass_log, "FEWEST_ROWS_JUMPED", self.chunk_rows - 1),
        ):
            yield

    def read(self, data):
        with self.applied():
            ds.config.set_seed(SEED)
            return asyncio.run(async_values(data)) if self.is_async else values(data)


engines = st.builds(
    Engine,
    st.integers(1, 4),
    st.sampled_from([1, 2, 3, 7, 4096]),
    st.sampled_from([1, 16]),
    st.sampled_from([1, 2000, 2**29]),
    st.booleans(),
)
