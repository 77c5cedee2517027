"""Random graphs against a plain-Python model, for any chunk size, worker count and selection."""

import asyncio
import itertools
from dataclasses import dataclass
from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds.core import settings as configuration
from streamds.core.chunk import Chunk
from streamds.core.twister import blocks_of_outputs, one_by_one
from streamds.graph.node import Node
from streamds.graph.selection import Selection
from streamds.runtime import chunk_sizer
from tests.support import async_values, values

SEED = 11


@dataclass
class Graph:
    """How to build a dataset for some worker count, and its rows if the model knows them."""

    text: str
    build: object
    rows: list | None
    shuffles: bool = False

    def __repr__(self):
        return self.text

    def then(self, text, operator, model, shuffles=False):
        rows = None if self.rows is None or model is None else model(self.rows)
        build = lambda workers: operator(self.build(workers), workers)  # noqa: E731
        return Graph(f"{self.text}.{text}", build, rows, self.shuffles or shuffles)


class AsyncList:
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    async def __getitem__(self, index):
        await asyncio.sleep(0)
        return self.items[index]


def source(kind, items):
    async def generate():
        for item in items:
            yield item

    build = {
        "generator": lambda w: ds.GeneratorDataset(lambda: iter(items), "x"),
        "async generator": lambda w: ds.GeneratorDataset(generate, "x"),
        "list": lambda w: ds.GeneratorDataset(
            items, "x", None, None, None, w, False, executor="thread"
        ),
        "async list": lambda w: ds.GeneratorDataset(
            AsyncList(items), "x", None, None, None, w, False
        ),
        "slices": lambda w: ds.NumpySlicesDataset([*items, 0], "x", None, w, False),
        "shuffled": lambda w: ds.NumpySlicesDataset([*items, 0], "x", None, w, True),
    }[kind]
    rows = {"slices": [*items, 0], "shuffled": None}.get(kind, items)
    return Graph(f"{kind}({len(items)})", build, rows)


def model_shuffle(rows, size):
    draws, waiting = one_by_one(blocks_of_outputs(SEED)), iter(rows)
    buffer, result = list(itertools.islice(waiting, size)), []
    while buffer:
        slot = next(draws) % len(buffer)
        result.append(buffer[slot])
        buffer[slot] = buffer[-1]
        buffer[-1:] = itertools.islice(waiting, 1)
    return result


def batches(rows, size, drop):
    groups = [rows[start : start + size] for start in range(0, len(rows), size)]
    return [group for group in groups if len(group) == size or not drop]


def digest(group):
    """One number for a batch, which depends on the order of its rows."""
    return sum(int(value) * (place + 1) for place, value in enumerate(group)) % 100_003


def tripled(x):
    return int(x) * 3 % 100_003


async def async_tripled(x):
    for _ in range(int(x) % 3):  # Finish out of order.
        await asyncio.sleep(0)
    return tripled(x)


def extended(graph, kind, n, flag):
    if kind in ("map", "async map"):
        function = tripled if kind == "map" else async_tripled
        return graph.then(
            kind, lambda d, w: d.map(function, "x", "x", w), lambda r: [*map(tripled, r)]
        )
    if kind == "random map":
        function = lambda x: int(x) + int(ds.row_rng().integers(1000))  # noqa: E731
        return graph.then(kind, lambda d, w: d.map(function, "x", "x", w), None)
    if kind == "cast":
        cast = [ds.transforms.TypeCast("float64"), ds.transforms.TypeCast("int64")]
        return graph.then(kind, lambda d, w: d.map(cast, "x", "x", w), list)
    if kind == "batch":
        return graph.then(
            f"batch({n}, {flag})",
            lambda d, w: d.batch(n, flag).map(digest, "x", "x", w),
            lambda r: [*map(digest, batches(r, n, flag))],
        )
    if kind == "shuffle":
        return graph.then(
            f"shuffle({n + 1})",
            lambda d, w: d.shuffle(n + 1),
            lambda r: model_shuffle(r, n + 1),
            True,
        )
    if kind == "repeat":
        # Only a shuffle's first pass has an order that the model knows.
        model = None if graph.shuffles else lambda r: r * (1 + n % 3)
        return graph.then(f"repeat({1 + n % 3})", lambda d, w: d.repeat(1 + n % 3), model)
    if kind == "cycle":
        model = None if graph.shuffles else lambda r: (r * n * 3)[: n * 3]
        return graph.then(f"repeat().take({n * 3})", lambda d, w: d.repeat().take(n * 3), model)
    if kind == "filter":
        return graph.then(
            f"filter({n})",
            lambda d, w: d.filter(lambda x: x % n, "x", w),
            lambda r: [x for x in r if x % n],
        )
    if kind == "custom batch":
        return graph.then(
            f"custom_batch({n}, {flag})",
            lambda d, w: d.batch(n, flag, w, per_batch_map=lambda xs, _: np.array(digest(xs))),
            lambda r: [*map(digest, batches(r, n, flag))],
        )
    if kind == "zip":
        return graph.then(
            f"zip(skip({n}))",
            lambda d, w: d.zip(d.skip(n).rename("x", "y")).map(
                lambda *v: digest(v), ["x", "y"], "x"
            ),
            lambda r: [*map(digest, zip(r, r[n:], strict=False))],
        )
    if kind == "take":
        return graph.then(f"take({n * 2})", lambda d, w: d.take(n * 2), lambda r: r[: n * 2])
    if kind == "skip":
        return graph.then(f"skip({n})", lambda d, w: d.skip(n), lambda r: r[n:])
    return graph.then(
        "split and project",
        lambda d, w: d.map(lambda x: (0, x), "x", ["y", "x"]).project("x"),
        list,
    )


def joined(first, second, shards):
    rows = None if None in (first.rows, second.rows) else first.rows + second.rows

    def build(workers):
        data = first.build(workers).skip(0) + second.build(workers).skip(0)
        if not shards:
            data.use_sampler(ds.RandomSampler())
        if shards > 1:
            data.use_sampler(ds.DistributedSampler(shards, 1, shuffle=False))
        return data

    rows = rows and rows[shards > 1 :: shards] if shards else None
    return Graph(f"({first} + {second})/{shards}", build, rows, first.shuffles or second.shuffles)


SOURCES = ["generator", "async generator", "list", "async list", "slices"]
OPERATORS = [
    "map",
    "async map",
    "cast",
    "batch",
    "shuffle",
    "repeat",
    "cycle",
    "take",
    "skip",
    "project",
    "filter",
    "custom batch",
    "zip",
]


@st.composite
def graphs(draw, sources, operators, depth=2):
    if depth and draw(st.integers(0, 2)) == 0:
        parts = graphs(sources, operators, depth - 1)
        graph = joined(draw(parts), draw(parts), draw(st.sampled_from([1, 1, 1, 3, 0])))
    else:
        start, count = draw(st.integers(0, 999)), draw(st.integers(0, 40))
        graph = source(draw(st.sampled_from(sources)), list(range(start, start + count)))
    for kind in draw(st.lists(st.sampled_from(operators), max_size=1 + depth * 2)):
        graph = extended(graph, kind, draw(st.integers(1, 9)), draw(st.booleans()))
    return graph


plain_graphs = graphs(SOURCES, OPERATORS)
random_graphs = graphs([*SOURCES, "shuffled", "shuffled"], [*OPERATORS, "random map", "shuffle"])


@dataclass
class Engine:
    workers: int
    chunk_rows: int
    prefetch: int
    memory: int
    is_async: bool

    def read(self, data):
        configuration.update(prefetch_size=self.prefetch, memory_budget=self.memory)
        ds.config.set_seed(SEED)
        with mock.patch.object(chunk_sizer, "MAX_ROWS", self.chunk_rows):
            return asyncio.run(async_values(data)) if self.is_async else values(data)


engines = st.builds(
    Engine,
    st.integers(1, 4),
    st.sampled_from([1, 2, 3, 7, 4096]),
    st.sampled_from([1, 16]),
    st.sampled_from([1, 2000, 2**29]),
    st.booleans(),
)


@settings(max_examples=120)
@given(plain_graphs, engines)
def test_a_graph_gives_the_rows_of_the_model(graph, engine):
    data = graph.build(engine.workers)
    rows = engine.read(data)
    assert graph.rows in (rows, None)
    ds.config.set_seed(SEED)  # Back to the epoch that was read.
    assert data.get_dataset_size() == len(rows)


@settings(max_examples=50)
@given(random_graphs, engines, engines)
def test_random_output_does_not_depend_on_the_engine(graph, one, another):
    assert one.read(graph.build(one.workers)) == another.read(graph.build(another.workers))


class Seek(Node):
    """Asks its input for a selection, as resuming does."""

    name = "Seek"

    def __init__(self, source, selection):
        super().__init__(source)
        self.selection = selection

    async def chunks(self, current):
        async for chunk in current.read(rows=self.selection):
            yield Chunk({"x": chunk.columns["x"], "at": chunk.positions}, chunk.positions)

    def columns(self, inputs):
        return ("x", "at")


@settings(max_examples=100)
@given(random_graphs, engines, st.data())
def test_a_selection_gives_those_rows_of_the_full_output(graph, engine, data):
    dataset = graph.build(engine.workers)
    everything = engine.read(dataset)
    start = data.draw(st.integers(0, len(everything) + 2))
    earlier = sorted(data.draw(st.sets(st.integers(0, start - 1), max_size=5))) if start else []
    stop = data.draw(st.integers(1, len(everything) + 2) | st.none())
    selection = Selection(start, tuple(earlier))
    selection = selection if stop is None else selection.before(stop)

    sought = ds.Dataset(Seek(dataset._node, selection))
    wanted = [
        p for p in [*earlier, *range(start, 10_000)] if p < min(stop or 10_000, len(everything))
    ]
    pairs = engine.read(sought.map(lambda x, at: np.array([at, x]), ["x", "at"], "pair"))
    assert pairs == [[position, everything[position]] for position in wanted]
