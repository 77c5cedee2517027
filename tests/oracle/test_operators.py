"""Operators, samplers, callbacks, queries and in-memory sources, against MindSpore."""

import numpy as np
import pytest

from tests.oracle.compare import THEIRS, same, same_error


def numbers(lib, count=5, name="a", **options):
    options = options if "sampler" in options else {"shuffle": False, **options}
    return lib.ds.GeneratorDataset(list(range(count)), [name], **options)


def listed(lib, rows, names=("a",)):
    rows = [row if isinstance(row, tuple) else (row,) for row in rows]
    return lib.ds.GeneratorDataset(rows, list(names), shuffle=False)


def abc(lib):
    return listed(lib, [(1, 10, 100), (2, 20, 200), (3, 30, 300)], "abc")


def ragged(lib):
    return listed(lib, [np.arange(n) for n in (1, 3, 2, 5, 4, 6, 1)])


def generator():
    yield from range(5)


def sampled(data, sampler, how="use_sampler"):
    getattr(data, how)(sampler)
    return data


def chained(parent, child):
    parent.add_child(child)
    return parent


def seeded(lib, seed):
    lib.ds.config.set_seed(seed)
    return lib


def epochs(data, count):
    rows = data.create_tuple_iterator(num_epochs=count, output_numpy=True)
    return [list(rows) for _ in range(count)]


def read_each(parts):
    return [epochs(part, 1) for part in parts]


def every_other_backwards(lib, *arguments):
    class Backwards(lib.ds.Sampler):
        def __iter__(self):
            return iter(range(self.dataset_size - 1, -1, -2))

    return Backwards(*arguments)


def sized(length, count):
    class Sized:
        def __len__(self):
            return length

        def __iter__(self):
            return iter(range(count))

    return Sized()


class OnlyIndexable:
    def __getitem__(self, index):
        return [3, 1, 2][index]


def in_batches(lib, batches, **options):
    rows = [(number, [number] * 2) for number in range(6)]
    return lib.ds.GeneratorDataset(rows, ["a", "b"], batch_sampler=batches, **options)


def stopped(iterator):
    next(iterator)
    iterator.stop()
    return iterator


def buckets(lib, boundaries, **options):
    return ragged(lib).bucket_batch_by_length(["a"], boundaries, [2, 2, 3], **options)


def batch_mapped(lib, function, inputs=None, outputs=None):
    return abc(lib).batch(2, per_batch_map=function, input_columns=inputs, output_columns=outputs)


KINDS = "Batch Concat Map Mappable PaddedBatch Repeat Skip Source Take"

SAME_ROWS = [
    # Sources in memory.
    lambda lib: listed(lib, [(1, 2.5, True, "text", b"bytes", [1, 2])], "abcdef"),
    lambda lib: listed(lib, [{"x": 1, "y": {"z": "s"}}]),
    lambda lib: lib.ds.GeneratorDataset(generator, ["a"], [lib.dtype.int64], num_samples=3),
    lambda lib: lib.ds.GeneratorDataset(generator, ["a"], shuffle=True),
    lambda lib: numbers(lib, 10, num_shards=3, shard_id=2),
    lambda lib: numbers(lib, 10, num_shards=3, shard_id=2, num_samples=2),
    lambda lib: numbers(lib, 2, num_shards=5, shard_id=4),
    lambda lib: numbers(lib, 3, num_samples=8),
    lambda lib: lib.ds.NumpySlicesDataset(([1, 2], [3.0, 4.0]), shuffle=False),
    lambda lib: lib.ds.NumpySlicesDataset({"z": [1, 2], "a": ["x", "yy"]}, shuffle=False),
    lambda lib: lib.ds.NumpySlicesDataset([[1, 2], [3]], ["x"], shuffle=False),
    lambda lib: lib.ds.PaddedDataset([{"a": np.zeros(1), "b": 1}, {"b": 2, "a": np.ones(1)}]),
    lambda lib: lib.ds.GeneratorDataset([(1, 2.5)], ["a", "b"], [None, lib.dtype.float64]),
    lambda lib: lib.ds.GeneratorDataset(
        zip([1, 2], np.arange(2), strict=True), ["a", "b"], shuffle=False
    ).repeat(2),
    lambda lib: lib.ds.GeneratorDataset(abc(lib), list("xyz"), sampler=[2, 0]),
    lambda lib: [abc(lib)[1], abc(lib).column_names, abc(lib).source],
    lambda lib: numbers(lib, 10, num_shards=3, shard_id=2)[1],
    # Columns.
    lambda lib: abc(lib).map(lambda a: a * 2),
    lambda lib: abc(lib).map(lambda c, a: (c, a), ["c", "a"], ["o", "p"]),
    lambda lib: abc(lib).map(lambda b: (b, -b), "b", ["o", "p"]),
    lambda lib: abc(lib).map(lambda b, c: b + c, ["b", "c"], "o"),
    lambda lib: abc(lib).map(lambda a: a, "a", "c"),
    lambda lib: abc(lib).map([lambda a: (a, 1), lambda a, one: [a, a + one]]),
    lambda lib: abc(lib).project(["c", "a"]),
    lambda lib: abc(lib).rename(["a", "b"], ["b", "a"]),
    # Rows.
    lambda lib: numbers(lib).skip(1).repeat(3).take(9).batch(4),
    lambda lib: numbers(lib).skip(9),
    lambda lib: numbers(seeded(lib, 1), 10).shuffle(4),
    lambda lib: numbers(seeded(lib, 77), 700).shuffle(50).batch(3).shuffle(1000).take(200).skip(9),
    lambda lib: abc(lib).filter(lambda a, b, c: a > 1),
    lambda lib: abc(lib).filter(lambda b: np.array([b != 20]), "b"),
    lambda lib: numbers(lib).filter(lambda a: None),
    lambda lib: numbers(lib, 2).zip(numbers(lib, 3, "b")),
    lambda lib: lib.ds.zip((numbers(lib).repeat(2), numbers(lib, 7, "b"), numbers(lib, 9, "c"))),
    lambda lib: numbers(lib, 2) + [numbers(lib, 3), numbers(lib, 1)],  # noqa: RUF005
    lambda lib: listed(lib, ["a"]) + listed(lib, ["longer"]),
    lambda lib: abc(lib).flat_map(
        lambda a, b, c: lib.ds.NumpySlicesDataset({"p": [int(a), int(b)]}, shuffle=False)
    ),
    lambda lib: numbers(lib).apply(lambda data: data.batch(2)),
    *(
        lambda lib, sizes=sizes: read_each(numbers(lib, 10).split(sizes, False))
        for sizes in ([3, 7], [0.35, 0.35, 0.3], [1 / 3] * 3, [0.25] * 4, [1.0])
    ),
    lambda lib: read_each(lib.ds.GeneratorDataset(generator, ["a"]).split([2, 3], False)),
    lambda lib: sampled(
        numbers(lib, 10).split([4, 6], False)[1], lib.ds.DistributedSampler(2, 1, False)
    ),
    # Batches.
    lambda lib: numbers(lib).batch(2, True),
    lambda lib: abc(lib).batch(2, output_columns=["x"], per_batch_map=None),
    lambda lib: in_batches(lib, [[0, 1], (4,), [5, 2, -1]]).repeat(2),
    lambda lib: in_batches(lib, [[0, 1], [4]], collate_fn=lambda a, b: (a, np.array(b) * 2)),
    lambda lib: [
        (data.get_dataset_size(), data.get_batch_size(), data.output_shapes())
        for data in [in_batches(lib, [[0, 1], [4]])]
    ],
    lambda lib: listed(lib, ["a", "bbb", "cc"]).batch(2),
    lambda lib: listed(lib, [{"x": 1}, {"x": 2}]).batch(2),
    lambda lib: numbers(lib, 7).batch(lambda info: info.get_batch_num() + 1, True).repeat(2),
    lambda lib: epochs(numbers(lib).batch(lambda info: info.get_epoch_num() + 1), 3),
    lambda lib: batch_mapped(lib, lambda a, b, c, info: (b, c, a)),
    lambda lib: batch_mapped(lib, lambda b, info: ([x + info.get_batch_num() for x in b],), "b"),
    lambda lib: batch_mapped(lib, lambda b, c, info: (b, b, c), ["b", "c"], ["x", "y", "z"]),
    lambda lib: batch_mapped(lib, lambda c, b, info: (c, b), ["c", "b"], ["y", "z"]),
    lambda lib: batch_mapped(lib, lambda b, a, info: (b,), ["b", "a"], ["y"]),
    lambda lib: batch_mapped(lib, lambda b, info: b, ["b"]),
    lambda lib: batch_mapped(lib, lambda b, info: (np.zeros((3, 1)),), ["b"]),
    *(
        lambda lib, info=info: ragged(lib).padded_batch(2, pad_info=info)
        for info in ({}, {"a": None}, {"a": ([2], -1)}, {"a": (None, -1)}, {"a": ([None], None)})
    ),
    lambda lib: listed(lib, [np.ones((1, 3), "f"), np.ones((2, 1), "f")]).padded_batch(
        2, pad_info={"a": ([None, 2], 0.5)}
    ),
    lambda lib: listed(lib, [np.array(["a"]), np.array(["b", "c"])]).padded_batch(
        2, pad_info={"a": (None, "<pad>")}
    ),
    lambda lib: numbers(lib).padded_batch(2, True, pad_info={}),
    lambda lib: buckets(lib, [3, 5]),
    lambda lib: buckets(lib, [3, 5], pad_info={"a": ([None], -1)}, drop_remainder=True),
    lambda lib: buckets(lib, [3, 7], pad_info={"a": ([None], -1)}, pad_to_bucket_boundary=True),
    lambda lib: buckets(lib, [3, 7], pad_info={"a": (None, -1)}, pad_to_bucket_boundary=True),
    lambda lib: numbers(lib).bucket_batch_by_length(["a"], [1], [2, 2], lambda a: a % 2),
    # Samplers.
    lambda lib: numbers(lib, 6, sampler=lib.ds.SequentialSampler(4, 5)),
    lambda lib: numbers(lib, 6, sampler=lib.ds.SubsetSampler([4, 1, 1], 2)),
    lambda lib: numbers(lib, 6, sampler=lib.ds.SubsetRandomSampler([4, 4])),
    lambda lib: numbers(lib, 4, sampler=lib.ds.WeightedRandomSampler([0, 1], 9)),
    lambda lib: numbers(lib, 1, sampler=lib.ds.RandomSampler(True, 8)),
    lambda lib: numbers(lib, 6, sampler=[3, 1, 2], num_samples=2),
    lambda lib: numbers(lib, 6, sampler=every_other_backwards(lib)),
    lambda lib: numbers(lib, 6, sampler=every_other_backwards(lib, 2)),
    lambda lib: numbers(lib, 6, sampler=sized(2, 4)),
    lambda lib: numbers(lib, 6, sampler=sized(2, 4), num_samples=3),
    lambda lib: numbers(lib, 6, sampler=OnlyIndexable()),
    lambda lib: [lib.ds.SubsetSampler([1, 2, 3], n).get_num_samples() for n in (None, 2, 5)],
    *(
        lambda lib, rank=rank, offset=offset: numbers(
            lib, 10, sampler=lib.ds.DistributedSampler(3, rank, False, offset=offset)
        )
        for rank in range(3)
        for offset in (-1, 0, 1)
    ),
    lambda lib: numbers(
        lib, 10, sampler=chained(lib.ds.SequentialSampler(1, 2), lib.ds.SubsetSampler([9, 7, 5, 3]))
    ),
    lambda lib: sampled(
        numbers(lib, 10, sampler=lib.ds.SubsetSampler([9, 7, 5, 3])),
        lib.ds.DistributedSampler(2, 1, False),
        "add_sampler",
    ),
    lambda lib: sampled(
        numbers(lib, 3).map(lambda a: -a) + numbers(lib, 5), lib.ds.DistributedSampler(3, 1, False)
    ),
    # Queries.
    lambda lib: stopped(abc(lib).create_tuple_iterator(["c", "a"])).get_col_names(),
    lambda lib: abc(lib).create_dict_iterator().get_col_names(),
    lambda lib: abc(lib).device_que().get_col_names(),
    lambda lib: lib.ds.deserialize(
        THEIRS.ds.serialize(THEIRS.ds.TextFileDataset(__file__).device_que())
    ).get_col_names(),
    lambda lib: [
        [isinstance(data, getattr(lib.ds, f"{kind}Dataset")) for kind in KINDS.split()]
        for data in (
            numbers(lib),
            numbers(lib).repeat(2).batch(2),
            numbers(lib).padded_batch(2, pad_info={}),
            numbers(lib).batch(2).repeat(2),
            numbers(lib).map(abs),
            numbers(lib) + numbers(lib),
            numbers(lib).take(1),
        )
    ],
    lambda lib: abc(lib).map(lambda b: (b, b), "b", ["o", "p"]).get_col_names(),
    lambda lib: abc(lib).batch(2).output_shapes(),
    lambda lib: ragged(lib).output_shapes(estimate=True),
    lambda lib: numbers(lib).skip(9).output_shapes(),
    lambda lib: listed(lib, [(1, 2.5, "text", {"x": 1})], "abcd").output_types(),
    lambda lib: listed(lib, [{"x": 1}]).output_shapes(),
    lambda lib: [
        d.get_batch_size()
        for d in (
            numbers(lib),
            numbers(lib).batch(2).batch(3),
            numbers(lib).padded_batch(4),
            numbers(lib).batch(lambda _: 1),
        )
    ],
    lambda lib: [
        d.get_repeat_count()
        for d in (numbers(lib), numbers(lib).repeat(2).repeat(3).batch(2), numbers(lib).repeat())
    ],
    lambda lib: [numbers(lib).num_classes(), numbers(lib).get_class_indexing()],
    lambda lib: [
        d.get_dataset_size()
        for d in (
            numbers(lib).repeat().batch(2),
            buckets(lib, [3, 5]),
            numbers(lib).filter(lambda a: a > 1),
            numbers(lib, 7).batch(lambda i: i.get_batch_num() + 1),
            numbers(lib, 6, sampler=every_other_backwards(lib)),
        )
    ],
]

SAME_ERRORS = [
    lambda lib: lib.ds.GeneratorDataset(generator, ["a", "a"]),
    lambda lib: lib.ds.GeneratorDataset(generator, ["a", "b"]),
    lambda lib: lib.ds.GeneratorDataset(generator, ["a"], [lib.dtype.float32]),
    lambda lib: lib.ds.GeneratorDataset(generator, ["a"], num_shards=2, shard_id=0),
    lambda lib: lib.ds.GeneratorDataset(generator, ["a"], sampler=lib.ds.SequentialSampler()),
    lambda lib: lib.ds.GeneratorDataset(5, ["a"]),
    lambda lib: numbers(lib, num_shards=3),
    lambda lib: numbers(lib, num_shards=3, shard_id=3),
    lambda lib: numbers(lib, num_samples=-1),
    lambda lib: numbers(lib, 3)[3],
    lambda lib: numbers(lib, 3)[-1],
    lambda lib: numbers(lib, 3)[:1],
    lambda lib: lib.ds.GeneratorDataset(generator, ["a"])[0],
    lambda lib: in_batches(lib, [[0]])[0],
    lambda lib: in_batches(lib, [0, 1]),
    lambda lib: in_batches(lib, [[0], []]),
    lambda lib: in_batches(lib, [[9]]),
    lambda lib: in_batches(lib, lib.ds.SequentialSampler()),
    lambda lib: in_batches(lib, [[0]], collate_fn=lambda a, b: (a,)),
    lambda lib: lib.ds.NumpySlicesDataset([]),
    lambda lib: lib.ds.NumpySlicesDataset(([1, 2], [3])),
    lambda lib: lib.ds.NumpySlicesDataset(5),
    lambda lib: lib.ds.PaddedDataset([]),
    lambda lib: lib.ds.PaddedDataset([1]),
    lambda lib: numbers(lib).map(5),
    lambda lib: numbers(lib).map(lambda a: None),
    lambda lib: numbers(lib).map(lambda a: a, "z"),
    lambda lib: numbers(lib).map(lambda a: [a, a], "a", ["a", "b"]),
    lambda lib: numbers(lib).map(lambda a: a, unknown=1),
    lambda lib: numbers(lib).map(lambda a: a, callbacks=5),
    lambda lib: numbers(lib).map(lambda a: a, callbacks=lib.ds.DSCallback()),
    lambda lib: lib.ds.DSCallback(0),
    lambda lib: numbers(lib).take(0),
    lambda lib: numbers(lib).skip(-1),
    lambda lib: numbers(lib).repeat(1.0),
    lambda lib: numbers(lib).shuffle(1),
    lambda lib: numbers(lib).project("z"),
    lambda lib: numbers(lib).filter(5),
    lambda lib: numbers(lib).filter(lambda a: np.array([True, True])),
    lambda lib: numbers(lib).zip(numbers(lib)),
    lambda lib: lib.ds.zip((numbers(lib),)),
    lambda lib: lib.ds.zip((numbers(lib), 5)),
    lambda lib: abc(lib).rename("a", "b"),
    lambda lib: abc(lib).rename("z", "y"),
    lambda lib: abc(lib).rename(["a"], ["x", "y"]),
    lambda lib: numbers(lib).flat_map(lambda a: 5),
    lambda lib: numbers(lib).apply(lambda data: 5),
    lambda lib: numbers(lib) + 5,
    lambda lib: numbers(lib) + numbers(lib, name="b"),
    lambda lib: numbers(lib) + numbers(lib).batch(2),
    lambda lib: numbers(lib) + listed(lib, [1.5]),
    lambda lib: abc(lib) + abc(lib).project(["b", "a", "c"]),
    *(
        lambda lib, sizes=sizes: numbers(lib, 10).split(sizes)
        for sizes in ([3, 3], [0.3, 0.3], [0.01, 0.99], [0, 10], [3, 0.7], [], [1.5, 0.5], 3)
    ),
    lambda lib: numbers(lib, 10, num_shards=2, shard_id=0).split([2, 3]),
    lambda lib: numbers(lib).batch(0),
    lambda lib: numbers(lib).batch(2.0),
    lambda lib: numbers(lib).batch(lambda: 1),
    lambda lib: numbers(lib).batch(lambda info: 0),
    lambda lib: ragged(lib).batch(2),
    lambda lib: listed(lib, [1, 2.5]).batch(2),
    lambda lib: batch_mapped(lib, None, ["b"]),
    lambda lib: batch_mapped(lib, lambda b: b, ["b"]),
    lambda lib: batch_mapped(lib, lambda b, info: (b[:1],), ["b"]),
    lambda lib: batch_mapped(lib, lambda a, b, c, info: [a, b, c]),
    *(
        lambda lib, info=info: ragged(lib).padded_batch(2, pad_info=info)
        for info in (
            None,
            5,
            {"a": ([-1], 1)},
            {"a": ([2, 2], 1)},
            {"z": ([2], 1)},
            {"a": ([4], "x")},
            {"a": [[4], 1]},
        )
    ),
    lambda lib: buckets(lib, [5, 3]),
    lambda lib: buckets(lib, [3]),
    lambda lib: buckets(lib, [3, 5], pad_info={"a": ([None], -1)}, pad_to_bucket_boundary=True),
    lambda lib: abc(lib).bucket_batch_by_length(["a", "b"], [3], [2, 2]),
    lambda lib: numbers(lib, sampler=lib.ds.SequentialSampler(9)),
    lambda lib: numbers(lib, sampler=lib.ds.SequentialSampler(), shuffle=True),
    lambda lib: numbers(lib, sampler=lib.ds.SequentialSampler(), num_samples=2),
    lambda lib: numbers(lib, sampler=lib.ds.SubsetSampler([9])),
    lambda lib: numbers(lib, sampler=lib.ds.SubsetSampler([1.5])),
    lambda lib: numbers(lib, sampler=lib.ds.DistributedSampler(3, 3)),
    lambda lib: numbers(lib, sampler=lib.ds.PKSampler(2, 3)),
    lambda lib: numbers(lib, sampler=lib.ds.PKSampler(2)),
    lambda lib: numbers(lib, 2, sampler=lib.ds.WeightedRandomSampler([0, 0])),
    lambda lib: numbers(lib, 2, sampler=lib.ds.WeightedRandomSampler([-1, 2])),
    lambda lib: numbers(lib, 2, sampler=lib.ds.WeightedRandomSampler([0, 1, 1])),
    lambda lib: numbers(lib, 4, sampler=lib.ds.WeightedRandomSampler([1, 1], None, False)),
    lambda lib: sampled(numbers(lib), None),
    lambda lib: sampled(numbers(lib).batch(2), lib.ds.SequentialSampler()),
    lambda lib: sampled(numbers(lib) + numbers(lib), lib.ds.SequentialSampler()),
    lambda lib: sampled(numbers(lib) + numbers(lib), lib.ds.DistributedSampler(2, 0)),
    lambda lib: sampled(numbers(lib) + numbers(lib), lib.ds.DistributedSampler(2, 0, False, 2)),
    lambda lib: sampled(
        numbers(lib).batch(2) + numbers(lib).batch(2), lib.ds.DistributedSampler(2, 0, False)
    ),
    lambda lib: numbers(lib).create_dict_iterator(num_epochs=0),
    lambda lib: numbers(lib).create_dict_iterator(num_epochs=-2),
    lambda lib: numbers(lib).create_dict_iterator(output_numpy=1),
    lambda lib: lib.ds.config.set_seed(-1),
    lambda lib: lib.ds.config.set_prefetch_size(0),
    lambda lib: lib.ds.config.set_callback_timeout(0),
    lambda lib: lib.ds.config.set_enable_shared_mem(1),
]


def line_of(case):
    return f"line{case.__code__.co_firstlineno}"


@pytest.mark.parametrize("case", SAME_ROWS, ids=line_of)
def test_the_result_is_the_same(case):
    same(case)


@pytest.mark.parametrize("case", SAME_ERRORS, ids=line_of)
def test_the_error_is_of_the_same_type(case):
    same_error(case)


@pytest.mark.parametrize(
    "options",
    [
        lambda lib: {"shuffle": False},
        lambda lib: {"shuffle": False, "decode": True, "num_shards": 5, "shard_id": 3},
        lambda lib: {"shuffle": False, "class_indexing": {"dog": 4}, "extensions": [".jpg"]},
    ],
)
def test_an_image_folder_is_the_same(photos, options):
    def folder(lib):
        return lib.ds.ImageFolderDataset(str(photos), **options(lib))

    same(folder)
    same(lambda lib: [folder(lib).num_classes(), folder(lib).get_class_indexing()])


def test_pk_gives_the_same_labels(photos):
    same(
        lambda lib: lib.ds.ImageFolderDataset(str(photos), sampler=lib.ds.PKSampler(8)).project(
            "label"
        )
    )


@pytest.mark.parametrize(("step_size", "laps"), [(1, 1), (2, 1), (1, 2)])
def test_callbacks_get_the_same_contexts(step_size, laps):
    def case(lib):
        hooks = ["ds_begin", "ds_epoch_begin", "ds_epoch_end", "ds_step_begin", "ds_step_end"]
        calls = {hook: [] for hook in hooks}

        def recorder(hook):
            return lambda _, at: calls[hook].append(
                (at.cur_epoch_num, at.cur_step_num_in_epoch, at.cur_step_num)
            )

        callback = type("Recorder", (lib.ds.DSCallback,), {hook: recorder(hook) for hook in hooks})
        epochs(numbers(lib, 3).map(lambda a: a, callbacks=callback(step_size)).repeat(laps), 2)
        return calls

    same(case)
