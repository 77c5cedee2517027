"""The pipelines whose states are kept in tests/stored, and how such samples are written.

A state has its pipeline's arguments, its functions' names and digests of its files. So add
pipelines here, but change none. For the same reason nothing here comes from the helpers that other
tests share, and a file whose bytes depend on a library is kept in tests/stored/source_files.

To write the samples of a new format:

    python -m tests.checkpoint.stored_pipelines tests/stored/iterator_states_format_3.jsonl
"""

import asyncio
import collections
import gzip
import hashlib
import itertools
import json
import shutil
import struct
import sys
import tarfile
import tempfile
import warnings
import zlib
from pathlib import Path

import google_crc32c
import numpy as np

import streamds as ds

STORED = Path(__file__).parents[1] / "stored"
SEED, EPOCHS, END = 5, 3, "end of epoch"
SKIP, REPLACE = ds.ErrorSamplesMode.SKIP, ds.ErrorSamplesMode.REPLACE


def write_files(root):
    """The same bytes on every machine. Of each format's three files, the middle one is gzipped."""
    shutil.copytree(STORED / "source_files", root, dirs_exist_ok=True)

    def write(name, content):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def noise(name, size):
        return hashlib.shake_128(name.encode()).digest(size)

    for part, numbers in (0, range(11)), (2, range(20, 33)):
        write(f"{part}.txt", "".join(f"line {n}\n" for n in numbers))
        write(f"{part}.csv", "x,word\n" + "".join(f"{n},w{n}\n" for n in numbers))
        write(f"{part}.jsonl", "".join(f'{{"x": {n}}}\n' for n in numbers))
        write(f"{part}.tar", gzip.decompress((root / f"{part}.tar.gz").read_bytes()))
        (root / f"{part}.tar.gz").unlink()
    write("schema.json", '{"columns": {"x": {"type": "int64", "rank": 0}}}')
    for part in range(10):  # More files than are open at once, and more rows than a window holds.
        numbers = range(10_000 * part, 10_000 * part + 3500 + 100 * part)
        write(f"long/{part}.txt", "".join(f"{n}\n" for n in numbers))
    for part in range(7):
        numbers = range(100 * part, 100 * part + 3 + part % 3)
        write(f"short/{part}.jsonl", "".join(f'{{"x": {n}}}\n' for n in numbers))
    for part, count in ("train", 12), ("t10k", 7):
        images = struct.pack(">4I", 0x803, count, 28, 28) + noise(part, count * 28 * 28)
        write(f"mnist/{part}-images-idx3-ubyte", images)
        labels = struct.pack(">2I", 0x801, count) + bytes(n % 10 for n in range(count))
        write(f"mnist/{part}-labels-idx1-ubyte", labels)
    for name, labels in ("cifar10/data_batch_1.bin", 1), ("cifar100/train.bin", 2):
        write(name, b"".join(bytes([n] * labels) + noise(f"{name}{n}", 3072) for n in range(10)))
    for part, (first, stop) in enumerate(itertools.pairwise([0, 9000, 45_000, 80_000])):
        numbers = range(first, stop)  # Enough for a window to turn three times.
        write(f"turns/{part}.jsonl", "".join(f'{{"x": {n}}}\n' for n in numbers))
        write(f"turns/{part}.txt.gz", gzipped("".join(f"{n}\n" for n in numbers).encode()))
        write(f"turns/{part}.tfrecord", b"".join(map(tfrecord, numbers)))
    for part, numbers in enumerate([range(100), range(100, 270)]):
        write_tar_of_large_rows(root / f"turns/{part}.tar", numbers)
    return root


def gzipped(content):
    """In stored blocks, since what zlib writes depends on its version, even at level 0."""
    pieces = (content[start : start + 60_000] for start in range(0, len(content), 60_000))
    blocks = (struct.pack("<BHH", 0, len(each), len(each) ^ 0xFFFF) + each for each in pieces)
    ending = struct.pack("<BHHII", 1, 0, 0xFFFF, zlib.crc32(content), len(content))
    return b"\x1f\x8b\x08\0\0\0\0\0\0\xff" + b"".join(blocks) + ending


def tfrecord(number):
    """A record whose one feature, x, is a number below 2**21 as a varint of three bytes."""

    def checked(data):
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    varint = bytes([number & 127 | 128, number >> 7 & 127 | 128, number >> 14])
    example = b"\n\x0e\n\x0c\n\x01x\x12\x07\x1a\x05\n\x03" + varint
    return checked(struct.pack("<Q", len(example))) + checked(example)


def write_tar_of_large_rows(path, numbers):
    """A few rows fill a window by their bytes. Those are zeros, left as holes in the file."""

    def header(name, size):
        (member := tarfile.TarInfo(name)).size = size
        block = bytearray(member.tobuf(tarfile.USTAR_FORMAT))
        block[329:345], block[148:156] = bytes(16), b" " * 8  # Pythons differ on device numbers.
        block[148:155] = b"%06o\0" % sum(block)
        return block

    with open(path, "wb") as file:
        for number in numbers:
            file.write(header(f"{number}.bin", 2**20))
            file.seek(2**20, 1)
            file.write(header(f"{number}.cls", 3) + (b"%03d" % number).ljust(512, b"\0"))
        file.write(bytes(1024))


def draw(below):
    """NumPy promises the same raw bits in every version, but not the same ``integers``."""
    return ds.row_rng().bit_generator.random_raw() % below


def noisy(x):
    return int(x) * 1000 + draw(1000)


async def async_noisy(x):
    await asyncio.sleep(0)
    return noisy(x)


def fifths_are_bad(x):
    return int(x) // (int(x) % 5 > 0)


def some_are_bad(x):
    return int(x) // (draw(4) > 0)


def ragged(x):
    return np.arange(int(x) % 7 + 1, dtype=np.int64) + int(x)


def bucket_of(x):
    """The last bucket gets one row near the start, and never fills."""
    return 2 if x == 5 else int(x) % 2


def with_numbers(xs, info):
    return ([x + 100 * info.get_batch_num() + 10_000 * info.get_epoch_num() for x in xs],)


def several(x):
    return ds.NumpySlicesDataset(np.arange(int(x) % 2 + 2, dtype=np.int64) + 10 * int(x), "x")


def several_with_bad_rows(x):
    return several(x).map(some_are_bad, error_samples_mode=SKIP).repeat(2)


def nested(x):
    return several(x).flat_map(several_with_bad_rows)


class Squares:
    def __len__(self):
        return 20

    def __getitem__(self, index):
        return int(index) ** 2


class Resumable:
    """An iterable with a state of its own, which format 1 does not hold."""

    start = given = 0

    def __iter__(self):
        start, self.start = self.start, 0
        for self.given in range(start + 1, 21):
            yield self.given

    def state_dict(self):
        return {"given": self.given}

    def load_state_dict(self, state):
        self.start = self.given = state["given"]


class Laps:
    """Its rows follow its lap, which no replay would find. It counts a row after yielding it."""

    def __init__(self):
        self.lap = self.given = 0

    def __iter__(self):
        while self.given < 25:
            yield (7 * self.given + self.lap) % 30
            self.given += 1
        self.lap, self.given = self.lap + 1, 0

    def state_dict(self):
        return {"place": (self.lap, self.given)}

    def load_state_dict(self, state):
        self.lap, self.given = state["place"]


class Tagged(Laps):
    """Its state has each kind of value that JSON lacks, but for torch's."""

    def state_dict(self):
        plain = [2**70, float("inf"), b"\0", {1}, frozenset([2]), {3: 4}]
        return super().state_dict() | {"values": [*plain, np.ones(2, "<i2"), np.float32(0.5)]}

    def load_state_dict(self, state):
        assert repr(state["values"]) == repr(self.state_dict()["values"])
        super().load_state_dict(state)


class Strided(ds.Sampler):
    def __iter__(self):
        return (index * 7 % 30 for index in range(30))


class Recorder(ds.DSCallback):
    """Lists the contexts that each hook gets."""

    def __init__(self):
        super().__init__(step_size=4)
        self.contexts = collections.defaultdict(list)
        for hook in "begin", "epoch_begin", "epoch_end", "step_begin", "step_end":
            setattr(self, f"ds_{hook}", self._recording(hook))

    def _recording(self, hook):
        return lambda at: self.contexts[hook].append(
            [at.cur_epoch_num, at.cur_step_num_in_epoch, at.cur_step_num]
        )


def indexable(count=30, start=0, name="x", **options):
    return ds.NumpySlicesDataset(np.arange(start, start + count, dtype=np.int64), name, **options)


def generator(count=30, start=0, name="x"):
    return ds.GeneratorDataset(lambda: iter(range(start, start + count)), name)


async def async_rows():
    for number in range(20):
        yield number


def drawn_rows():
    for _ in range(15 + draw(10)):
        yield draw(1000)


def sampled(data, sampler):
    data.use_sampler(sampler)
    return data


def pipelines(root, recorder):
    """A function that builds each pipeline, by its name."""

    def lines(folder="", **options):
        return ds.JsonLinesDataset(f"{root}/{folder}/*.jsonl*", **options)

    def long_text(shuffle):
        return ds.TextFileDataset(f"{root}/long/*.txt", shuffle=shuffle)

    def records(**options):
        return ds.TFRecordDataset(f"{root}/*.tfrecord*", f"{root}/schema.json", **options)

    def parquet(**options):
        return ds.ParquetDataset(f"{root}/*.parquet", **options)

    def mind(**options):
        return ds.MindDataset(f"{root}/set.mindrecord0", **options)

    def skipping(data, function=fifths_are_bad):
        return data.map(function, error_samples_mode=SKIP)

    shard = {"num_shards": 2, "shard_id": 1}
    sources = {
        "ImageFolder": lambda: ds.ImageFolderDataset(f"{root}/photos"),
        "ImageFolder, decoded": lambda: ds.ImageFolderDataset(f"{root}/photos", decode=True),
        "Mnist": lambda: ds.MnistDataset(f"{root}/mnist"),
        "FashionMnist": lambda: ds.FashionMnistDataset(f"{root}/mnist", "test"),
        "Cifar10": lambda: ds.Cifar10Dataset(f"{root}/cifar10"),
        "Cifar100": lambda: ds.Cifar100Dataset(f"{root}/cifar100", **shard),
        "MindRecord": mind,
        "MindRecord, FILES": lambda: mind(shuffle=ds.Shuffle.FILES),
        "MindRecord, INFILE": lambda: mind(shuffle=ds.Shuffle.INFILE),
        "TFRecord": records,
        "CSV": lambda: ds.CSVDataset(f"{root}/*.csv*"),
        "Text": lambda: ds.TextFileDataset(f"{root}/*.txt*", shuffle=False),
        "JsonLines": lambda: lines(num_samples=25),
        "Parquet": parquet,
        "Tar": lambda: ds.TarDataset(f"{root}/*.tar*"),
        "NumpySlices": lambda: indexable(**shard),
        "Padded": lambda: ds.PaddedDataset([{"x": np.int64(n)} for n in range(9)]),
        "indexable": lambda: ds.GeneratorDataset(Squares(), "x"),
        "generator that draws": lambda: ds.GeneratorDataset(drawn_rows, "x"),
        "async generator": lambda: ds.GeneratorDataset(async_rows, "x"),
        "iterable with a state": lambda: ds.GeneratorDataset(Resumable(), "x"),
        "user sampler": lambda: indexable(sampler=Strided()),
        "sampler with replacement": lambda: indexable(sampler=ds.RandomSampler(True, 20)),
    }
    modes = {
        f"long files, {mode.name}": lambda mode=mode: long_text(mode).batch(1500)
        for mode in (ds.Shuffle.FALSE, ds.Shuffle.FILES, ds.Shuffle.INFILE, ds.Shuffle.GLOBAL)
    }
    modes["ADAPTIVE"] = lambda: lines(shuffle=ds.Shuffle.ADAPTIVE)
    modes["PARTIAL"] = lambda: lines(shuffle=ds.Shuffle.PARTIAL)
    shards = {
        "dealt files, GLOBAL": lambda: lines("short", num_shards=3, shard_id=0),
        "dealt files, FILES": lambda: lines("short", shuffle=ds.Shuffle.FILES, **shard),
        "dealt files, INFILE": lambda: lines("short", shuffle=ds.Shuffle.INFILE, **shard),
        "dealt files, repeated": lambda: records(num_shards=2, shard_id=0).repeat(2).shuffle(4),
        "dealt rows, Parquet": lambda: parquet(shard_equal_rows=True, **shard),
        "dealt rows, Text": lambda: ds.TextFileDataset(f"{root}/*.txt*", **shard),
    }
    operators = {
        "map": lambda: indexable().map(noisy),
        "async map": lambda: generator().map(async_noisy),
        "random transform": lambda: ds.MnistDataset(f"{root}/mnist").map(ds.vision.RandomCrop(20)),
        "SKIP": lambda: skipping(indexable(), some_are_bad).shuffle(4).repeat(2),
        "SKIP over files": lambda: skipping(lines()).batch(2),
        "REPLACE": lambda: indexable().map(some_are_bad, error_samples_mode=REPLACE),
        "callbacks": lambda: indexable(10).map(noisy, callbacks=recorder).repeat(2).batch(2),
        "filter": lambda: indexable().map(noisy).filter(lambda x: draw(3) > 0),
        "flat_map": lambda: indexable(4).flat_map(several),
        "flat_map with bad rows": lambda: generator(3).flat_map(several_with_bad_rows),
        "nested flat_map": lambda: indexable(2).flat_map(nested).batch(2),
        "batch": lambda: generator().batch(4, drop_remainder=True),
        "callable batch size": lambda: indexable().batch(
            lambda info: 1 + (info.get_batch_num() + info.get_epoch_num()) % 4
        ),
        "per_batch_map": lambda: indexable().batch(4, per_batch_map=with_numbers),
        "padded_batch": lambda: indexable().map(ragged).padded_batch(4, pad_info={"x": (None, -1)}),
        "buckets": lambda: (
            indexable(50).map(ragged).bucket_batch_by_length(["x"], [3, 7], [2, 5, 9])
        ),
        "shuffle": lambda: indexable(shuffle=False).shuffle(8).shuffle(3),
        "shuffle of a filter": lambda: lines().filter(lambda x: x % 3).shuffle(8),
        "repeat": lambda: generator(7).shuffle(3).repeat(4),
        "endless repeat, take": lambda: indexable(7).repeat().take(25),
        "skip": lambda: generator().shuffle(5).skip(9),
        "project, rename": lambda: mind().project(["n"]).rename("n", "x"),
        "zip": lambda: indexable().zip([generator(25, 100, "y"), lines().rename("x", "z")]),
        "zip with itself": lambda: (data := indexable().shuffle(4)).zip(data.rename("x", "y")),
        "zip, SKIP on the left": lambda: skipping(indexable()).zip(indexable(name="y")),
        "zip, SKIP on the right": lambda: indexable(name="y").zip(skipping(generator())).batch(2),
        "concat": lambda: indexable(8) + generator(9, 100).filter(lambda x: x % 4) + lines(),
        "sharded concat": lambda: sampled(
            indexable(20) + generator(21, 100), ds.DistributedSampler(3, 1, shuffle=False)
        ),
        "mixed concat": lambda: sampled(indexable(12) + generator(17, 100), ds.RandomSampler()),
        "split of an indexable": lambda: indexable().map(noisy).split([0.7, 0.3])[0],
        "split of a generator": lambda: generator().split([10, 20])[1],
        "split in order": lambda: generator().shuffle(6).split([10, 20], randomize=False)[1],
    }
    turns = f"{root}/turns"
    windows = {
        "window, JsonLines": lambda: lines("turns").batch(2000),
        "window, gzipped text": lambda: ds.TextFileDataset(f"{turns}/*.txt.gz").batch(2000),
        "window, TFRecord": lambda: ds.TFRecordDataset(
            f"{turns}/*.tfrecord", f"{root}/schema.json"
        ).batch(2000),
        "window, Tar": lambda: ds.TarDataset(f"{turns}/*.tar").project(["__key__", "cls"]),
        "window, INFILE": lambda: lines("turns", shuffle=ds.Shuffle.INFILE).batch(2000),
    }
    points = {
        "source with laps": lambda: ds.GeneratorDataset(Laps(), "x").repeat(2).shuffle(4),
        "source with laps, ended": lambda: ds.GeneratorDataset(Laps(), "x") + indexable(60, 100),
        "source with tagged values": lambda: ds.GeneratorDataset(Tagged(), "x"),
        "sampler with laps": lambda: indexable(sampler=Laps()),
        "zip with dropped pairs": lambda: (
            skipping(indexable(60)).zip(skipping(generator(60, 0, "y"), some_are_bad)).shuffle(3)
        ),
        "forgotten bad rows, SKIP": lambda: skipping(indexable(200)).batch(4),
        "forgotten bad rows, REPLACE": lambda: indexable(200).map(
            some_are_bad, error_samples_mode=REPLACE
        ),
        "bucket with an old row": lambda: (
            indexable(1500, shuffle=False)
            .filter(lambda x: x % 7)
            .bucket_batch_by_length(["x"], [1, 2], [20, 30, 2], bucket_of)
        ),
    }
    return sources | modes | shards | operators | windows | points


def start(name, root, state=None):
    """An iterator over the pipeline, restored if there is a state, and its callback."""
    ds.config.set_seed(SEED)  # A split follows the seed at its call.
    data = pipelines(root, recorder := Recorder())[name]()
    ds.config.set_seed(SEED if state is None else SEED + 1)
    iterator = data.create_dict_iterator(num_epochs=EPOCHS, output_numpy=True)
    if state is not None:
        iterator.load_state_dict(state)
    return iterator, recorder


def steps(iterator, epochs):
    """A digest of each row, and END after each epoch."""
    for _ in range(epochs):
        for row in iterator:
            yield digest([[name, *described(value)] for name, value in row.items()])
        yield END


def described(value):
    kind = value.dtype.kind if value.dtype.kind in "SU" else value.dtype.name
    return kind, value.shape, value.tolist()


def digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def by_epoch(run):
    """The number of rows and their digest, for each epoch of some `steps`."""
    ends = [-1, *(index for index, step in enumerate(run) if step == END)]
    return [[b - a - 1, digest(run[a + 1 : b])] for a, b in itertools.pairwise(ends)]


def saved(iterator):
    return json.loads(json.dumps(iterator.state_dict()))


def stored_samples(format):
    lines = (STORED / f"iterator_states_format_{format}.jsonl").read_text().splitlines()
    return list(map(json.loads, lines))


def sample(name, root, epoch, fifths=2):
    """The state at so many fifths of an epoch, with what follows on restoring it."""
    with start(name, root)[0] as iterator:
        whole = list(steps(iterator, EPOCHS))
    counts = [count for count, _ in by_epoch(whole)]
    position = sum(counts[:epoch]) + epoch + counts[epoch] * fifths // 5
    with start(name, root)[0] as iterator:
        list(itertools.islice(steps(iterator, EPOCHS), position))
        state = saved(iterator)
    return checked_sample(name, root, epoch, state, whole[position:])


def later_sample(earlier, root, count):
    """The state of a run that was restored from an earlier format's sample, `count` rows on."""
    name, epoch = earlier["pipeline"], earlier["epoch"]
    with start(name, root, earlier["state"])[0] as iterator:
        coming = steps(iterator, EPOCHS - epoch)
        head = list(itertools.islice(coming, count))
        state, rest = saved(iterator), list(coming)
    assert END not in head and by_epoch(head + rest) == earlier["rest"], name
    return checked_sample(name, root, epoch, state, rest)


def checked_sample(name, root, epoch, state, rest):
    iterator, recorder = start(name, root, state)
    with iterator:
        assert list(steps(iterator, EPOCHS - epoch)) == rest, name
    facts = {"pipeline": name, "epoch": epoch, "state": state}
    return facts | {"rest": by_epoch(rest), "contexts": recorder.contexts}


def new_samples(root):
    """Most pipelines take turns at the first and the second epoch."""
    for number, name in enumerate(pipelines(root, None)):
        if name.startswith("window"):  # In the last epoch, so that few rows are left to test.
            yield sample(name, root, EPOCHS - 1, fifths=4)
        elif any(word in name for word in ("laps", "tagged", "dealt", "callbacks")):
            yield sample(name, root, 1)
        elif not name.startswith("long files"):  # They are slow, and the windows go further.
            yield sample(name, root, number % 2)
    # The first two show the rules that such a run keeps. The last has logs with no place yet.
    counts = {"dealt files, FILES": 2, "zip, SKIP on the left": 2, "flat_map with bad rows": 0}
    for earlier in stored_samples(1):
        if earlier["pipeline"] in counts and earlier["epoch"] == 0:
            yield later_sample(earlier, root, counts[earlier["pipeline"]])


def write_samples(path):
    with tempfile.TemporaryDirectory() as folder, open(path, "x") as file:
        for each in new_samples(write_files(Path(folder))):
            print(json.dumps(each, separators=(",", ":")), file=file)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*bad rows")
    write_samples(sys.argv[1])
