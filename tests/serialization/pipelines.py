"""A pipeline for everything that can be saved, over small files."""

import io
import tarfile

import numpy as np
import pyarrow.parquet
import soundfile

import streamds as ds
from streamds import audio, text, transforms, vision
from streamds.vision import Border, ImageBatchFormat, Inter, c_transforms, py_transforms
from tests.labelled_files import write_cifar, write_mindrecord_set, write_mnist
from tests.support import write_image_folder
from tests.tfrecords import numbered
from tests.videos import video

NUMBERS = list(range(12))
PADDING = [{"x": -1}]
BATCHES = [[3, 1, 2], [0]]


def ragged():
    for length in range(1, 9):
        yield np.arange(length)


def jitter(x):
    return x + ds.row_rng().integers(100)


def is_even(x):
    return x % 2 == 0


def growing(info):
    return info.get_batch_num() + 1


def reverse(column, info):
    return (column[::-1],)


def first_two(column):
    return column[:2]


def twice(x):
    return ds.NumpySlicesDataset({"y": [x, x]})


def read(path):
    with open(path, "rb") as file:
        return file.read()


class Backwards(ds.Sampler):
    def __iter__(self):
        return reversed(range(self.dataset_size))


class Listener(ds.DSCallback):
    def ds_begin(self, context):
        pass


def halves(x):
    yield from (x // 2, x - x // 2)


def summed(rows):
    return {"x": np.array(sum(row["x"] for row in rows))}


def filmed(x):
    return video()


def spelled(x):
    return f"{x} {x}"


SUPPLIED = {
    **{f.__name__: f for f in (filmed, spelled, list)},
    **{f.__name__: f for f in (halves, summed, dict, iter)},
    **{f.__name__: f for f in (ragged, jitter, is_even, growing, reverse, twice, read, len)},
    **{f.__name__: f for f in (abs, print, OSError, KeyError)},
    "source": NUMBERS,
    "data": NUMBERS,
    "padded_samples": PADDING,
    "batch_sampler": BATCHES,
    "first_two": first_two,
    "sampler": range(8, 2, -1),
    "Backwards": Backwards(),
    "Listener": Listener(),
}


def write_files(folder):
    write_mnist(folder / "mnist", count=12)
    write_cifar(folder / "test_batch.bin", 10)
    (folder / "cifar100").mkdir()
    write_cifar(folder / "cifar100/test.bin", 10, 2)
    write_image_folder(folder / "photos", {"cat": 3, "dog": 3})
    for n in range(3):
        soundfile.write(folder / f"{n}.wav", np.sin(np.arange(200) / (n + 1)), 8000)
    labels = [[{"label": 4 * file + n} for n in range(4)] for file in range(3)]
    write_mindrecord_set(folder / "mind", {"label": {"type": "int32"}}, labels)
    for n in range(2):
        (folder / f"{n}.tfrecord").write_bytes(numbered(6, 6 * n))
        (folder / f"{n}.csv").write_text("".join(f"{n};{m}.5;é\n" for m in range(5)), "cp1252")
        (folder / f"{n}.jsonl").write_text("".join(f'{{"a": {n}, "b": {m}}}\n' for m in range(5)))
    with tarfile.open(folder / "a.tar", "w") as archive:
        for n in range(5):
            member = tarfile.TarInfo(f"{n}.cls")
            member.size = 1
            archive.addfile(member, io.BytesIO(b"%d" % n))
    pyarrow.parquet.write_table(pyarrow.table({"a": NUMBERS, "b": NUMBERS}), folder / "a.parquet")


def numbers(**options):
    return ds.GeneratorDataset(NUMBERS, "x", **options)


def mnist(**options):
    return ds.MnistDataset("mnist", **options)


def using(data, sampler):
    data.use_sampler(sampler)
    return data


def adding(data, sampler):
    data.add_sampler(sampler)
    return data


def chained(sampler, child):
    sampler.add_child(child)
    return sampler


def schema():
    made = ds.Schema()
    made.add_column("x", "int8", [1, 1])
    return made


def on_images(*steps):
    return lambda: ds.ImageFolderDataset("photos", decode=True).map(list(steps), "image")


def on_files(*steps):
    return lambda: ds.ImageFolderDataset("photos").map(list(steps), "image")


def on_sounds(*steps):
    return lambda: ds.FileDataset("*.wav").map(list(steps), "data").project("data")


def on_vectors(*steps):
    return lambda: ds.GeneratorDataset(ragged, "x").map(list(steps))


def on_batches(step):
    def build():
        data = mnist().map(transforms.OneHot(10, 0.1), "label")
        return data.batch(4).map(step, ["image", "label"])

    return build


def zipped_with_itself():
    source = mnist()
    return ds.zip((source.project("label"), source.project("label").rename("label", "again")))


def added_to_itself():
    source = numbers().map(jitter)
    return source + source


def split_and_joined():
    first, second = numbers().map(jitter).split([8, 4])
    return second + first


PIPELINES = {
    "careful map": lambda: numbers(executor="thread", python_multiprocessing=False).map(
        jitter,
        executor="thread",
        error_samples_mode=ds.ErrorSamplesMode.SKIP,
        error_budget=3,
        retries=2,
        retry_backoff=0.5,
        timeout=30,
    ),
    "cifar10": lambda: ds.Cifar10Dataset(".", "test", 5),
    "cifar100": lambda: ds.Cifar100Dataset("cifar100", num_shards=2, shard_id=1),
    "csv with options": lambda: ds.CSVDataset(
        "*.csv",
        column_defaults={"b": 0.0},
        column_names=["a", "b", "c"],
        encoding="cp1252",
        skip_rows=1,
        quoting=False,
        decimal=".",
    ),
    "csv": lambda: ds.CSVDataset(
        "*.csv", ";", [0, float("nan")], ["a", "b", "c"], 4, 2, True, 2, 1, encoding="cp1252"
    ),
    "fashion": lambda: ds.FashionMnistDataset("mnist", "train", shuffle=False),
    "flaky calls": lambda: (
        ds.NumpySlicesDataset(NUMBERS, "x", shuffle=False)
        .map(abs, retries=1, retry_on=(OSError, KeyError), rate_limit=1e6, on_error=print)
        .map_rows(dict, batch_size=2, batch_timeout=60, ordered=False, num_parallel_workers=1)
        .batch(2, timeout=60)
    ),
    "files": lambda: ds.FileDataset("photos", 5, 2, True, num_shards=2, shard_id=1),
    "batch sampler": lambda: ds.GeneratorDataset(
        NUMBERS, "x", [None], batch_sampler=BATCHES, collate_fn=first_two
    ),
    "generator": lambda: ds.GeneratorDataset(ragged, "x", [np.int64], num_samples=5),
    "image folder": lambda: ds.ImageFolderDataset(
        "photos", 2, 2, extensions=[".jpg"], class_indexing={"dog": 7}, decrypt=read
    ),
    "json lines": lambda: ds.JsonLinesDataset("*.jsonl", ["b"], 3, None, True, 3, 2, True),
    "json lines with random access": lambda: ds.JsonLinesDataset(
        "*.jsonl", ["b"], num_shards=3, shard_id=2, random_access=True
    ),
    "mind": lambda: ds.MindDataset(
        "mind0", "label", 2, True, 2, 1, padded_sample={"label": np.int32(-1)}, num_padded=2
    ),
    "mind by file": lambda: ds.MindDataset("mind0", None, None, ds.Shuffle.FILES, 2, 0),
    "mind in file": lambda: ds.MindDataset(["mind2", "mind0"], shuffle=ds.Shuffle.INFILE),
    "mind resampled": lambda: using(
        ds.MindDataset("mind0", shuffle=ds.Shuffle.FILES), ds.SequentialSampler()
    ),
    "mind split": lambda: ds.MindDataset("mind0", shuffle=ds.Shuffle.FILES).split([7, 5])[0],
    "padded": lambda: numbers() + ds.PaddedDataset(PADDING),
    "parquet": lambda: ds.ParquetDataset("a.parquet", ["b"]),
    "parquet with a sampler": lambda: ds.ParquetDataset(
        "a.parquet", ["b"], random_access=True, sampler=ds.RandomSampler(True, 5)
    ),
    "slices": lambda: ds.NumpySlicesDataset(NUMBERS, "n", 5, 2),
    "tar": lambda: ds.TarDataset("a.tar", ["cls"]),
    "text": lambda: ds.TextFileDataset("*.jsonl", shuffle=ds.Shuffle.INFILE),
    "tfrecord": lambda: ds.TFRecordDataset("*.tfrecord", schema(), shuffle=ds.Shuffle.FILES),
    "distributed": lambda: numbers(sampler=ds.DistributedSampler(5, 1, True, 2, 0)),
    "pk": lambda: mnist(sampler=ds.PKSampler(2, None, True, "label", 7)),
    "weighted": lambda: numbers(sampler=ds.WeightedRandomSampler([1, 0.5, 3], 2, False)),
    "subset": lambda: numbers(sampler=ds.SubsetSampler([3, 1, 2], 2)),
    "list of indices": lambda: numbers(sampler=[5, 0, 2], num_samples=2),
    "iterable of indices": lambda: numbers(sampler=SUPPLIED["sampler"], num_samples=4),
    "chain": lambda: adding(
        numbers(sampler=chained(ds.SubsetRandomSampler([0, 2, 4]), ds.RandomSampler(True, 9))),
        chained(ds.SequentialSampler(1), SUPPLIED["Backwards"]),
    ),
    "resampled split": lambda: using(mnist().split([8, 4])[0], ds.DistributedSampler(2, 1)),
    "split of a map": split_and_joined,
    "split of a stream": lambda: ds.GeneratorDataset(ragged, "x").split([0.5, 0.5])[1],
    "map": lambda: numbers().map(jitter, "x", "y", 2, callbacks=SUPPLIED["Listener"]),
    "cache": lambda: numbers().filter(is_even).cache(max_bytes=2**20).map(jitter).batch(2),
    "cache on disk": lambda: ds.GeneratorDataset(ragged, "x").cache("kept").shuffle(3),
    "cache argument": lambda: mnist(cache=ds.DatasetCache(1)),
    "filter": lambda: numbers().filter(is_even, "x", 2),
    "flat map": lambda: numbers().flat_map(twice),
    "flat map of rows": lambda: numbers().flat_map(halves),
    "map rows": lambda: numbers().map_rows(dict, retries=1),
    "map rows in batches": lambda: numbers().map_rows(dict, batch_size=4),
    "pipe": lambda: numbers().pipe(iter),
    "unbatch": lambda: numbers().batch(3).unbatch(),
    "mix": lambda: ds.mix([numbers(), numbers().skip(3)], [3, 1], stop="all"),
    "pack": lambda: ds.GeneratorDataset(ragged, "x").pack(4, "x", mode="whole", pad_value={"x": 7}),
    "batch by tokens": lambda: ds.GeneratorDataset(ragged, "x").batch_by_tokens(
        16, "x", mask_columns={"x": "mask"}
    ),
    "collated batch": lambda: numbers().batch(3, collate_fn=summed),
    "padded on the left": lambda: ds.GeneratorDataset(ragged, "x").padded_batch(
        2, pad_side="left", mask_columns={"x": "mask"}
    ),
    "batch": lambda: numbers().batch(5, True),
    "growing batch": lambda: numbers().batch(growing),
    "mapped batch": lambda: numbers().batch(
        5, per_batch_map=reverse, input_columns="x", output_columns="y"
    ),
    "padded batch": lambda: ds.GeneratorDataset(ragged, "x").padded_batch(
        3, pad_info={"x": ([None], -1)}
    ),
    "batch padding all": lambda: ds.GeneratorDataset(ragged, "x").padded_batch(3, pad_info={}),
    "buckets": lambda: ds.GeneratorDataset(ragged, "x").bucket_batch_by_length(
        ["x"], [4, 10], [2, 3, 1], len, {"x": ([None], 9)}, True, True
    ),
    "counts": lambda: numbers().shuffle(4).repeat(2).take().skip(3).repeat().take(30),
    "sharded concat": lambda: using(numbers() + numbers(), ds.DistributedSampler(2, 1, False)),
    "mixed concat": lambda: using(numbers() + numbers().take(3), ds.RandomSampler()),
    "added to itself": added_to_itself,
    "zipped with itself": zipped_with_itself,
    "geometry": on_images(
        vision.Pad((1, 2), (7, 8, 9), Border.REFLECT),
        vision.RandomAffine(20, (0.1, 0.2), (0.8, 1.2), 10, Inter.BILINEAR, 7),
        vision.RandomRotation(30, Inter.BICUBIC, True, (2, 3), 4),
        vision.Crop((1, 2), (40, 41)),
        vision.CenterCrop(36),
        vision.RandomCrop(30, 2, True, 1, Border.EDGE),
        vision.RandomResizedCrop(24, (0.5, 1)),
        vision.ResizedCrop(1, 2, 20, 21, 18, Inter.AREA),
        vision.RandomResize(16),
        vision.Resize((9, 8), Inter.NEAREST),
        vision.HorizontalFlip(),
        vision.VerticalFlip(),
        vision.RandomHorizontalFlip(0.3),
        vision.RandomVerticalFlip(0.6),
    ),
    "spectra": on_sounds(
        audio.Decode(),
        audio.Resample(8000, 6000, audio.ResampleMethod.KAISER_WINDOW, 4, 0.9, 8),
        audio.Spectrogram(32, 20, window=audio.WindowType.HAMMING, pad_mode=audio.BorderType.EDGE),
        audio.MelScale(4, 6000, 50, 2500, 17, audio.NormType.SLANEY, audio.MelType.SLANEY),
    ),
    "log-mel": on_sounds(
        audio.Decode(16000, mono=True),
        audio.MelSpectrogram(n_fft=64, n_mels=6, power=1, mel_scale=audio.MelType.SLANEY),
        audio.AmplitudeToDB(audio.ScaleType.MAGNITUDE, top_db=40),
        audio.TimeMasking(True, 5),
        audio.FrequencyMasking(False, 2, 1, 0.5),
    ),
    "color": on_images(
        vision.AutoContrast(5, [0, 1]),
        vision.Equalize(),
        vision.Invert(),
        vision.GaussianBlur((3, 5), 2),
        vision.RandomColor(),
        vision.RandomColorAdjust(0.4, 0.4, 1.5, 0.1),
        vision.RandomSharpness(),
        vision.RandomPosterize((4, 6)),
        vision.RandomSolarize((100, 200)),
        vision.RandAugment(3, 5),
        vision.CutOut(4, 2),
        vision.Rescale(0.5, 1),
        vision.Normalize([1, 2, 3], [4, 5, 6]),
        vision.HWC2CHW(),
        vision.ToType(np.float16),
    ),
    "pil": on_files(
        vision.Decode(True, apply_exif=True),
        vision.Resize(12, Inter.ANTIALIAS),
        vision.RandomGrayscale(0.5),
        vision.Grayscale(3),
        vision.ToNumpy(),
        vision.ToPIL(),
        vision.ToTensor(np.float64),
        vision.RandomErasing(0.9, value=[1, 2, 3]),
    ),
    "fixed and learned": on_images(
        vision.AdjustBrightness(1.1),
        vision.AdjustContrast(0.9),
        vision.AdjustSaturation(2),
        vision.AdjustSharpness(0.5),
        vision.AutoAugment(vision.AutoAugmentPolicy.SVHN, Inter.BILINEAR, 3),
        vision.TrivialAugmentWide(7),
        vision.Perspective([(0, 0), (9, 0), (9, 9), (0, 9)], [(1, 2), (8, 0), (9, 7), (0, 9)]),
        vision.RandomPerspective(0.3, 0.9),
        vision.ConvertColor(vision.ConvertMode.COLOR_RGB2BGR),
        vision.SlicePatches(1, 1, vision.SliceMode.DROP),
    ),
    "video": lambda: numbers(num_samples=2).map([filmed, vision.DecodeVideo()], "x", ["x", "y"]),
    "clip": lambda: numbers().map([filmed, vision.DecodeClip(2, stride=3)]),
    "words": lambda: numbers().map(
        [
            spelled,
            text.WhitespaceTokenizer(),
            text.PythonTokenizer(list),
            text.Truncate(1),
            text.AddToken("python_object", False),
            text.Lookup(text.Vocab.from_list(["1", "python_object"], ["?"]), "?", "int64"),
        ]
    ),
    "five crops": lambda: on_files(vision.Decode(True))().map(
        [vision.ToPIL(), vision.FiveCrop(4)], "image", list("abcde")
    ),
    "unchanged": on_files(vision.Decode(mode="unchanged")),
    "joint": lambda: (
        mnist()
        .map(transforms.Duplicate(), "image", ["image", "mask"])
        .map(
            vision.Joint(
                [vision.RandomRotation(30), jitter, transforms.RandomApply([vision.Pad(2)])],
                ["image", "mask"],
                mask_fill=255,
                min_visibility=0.5,
                flip_pairs=[(0, 1)],
            ),
            ["image", "mask"],
        )
    ),
    "decode and crop": on_files(vision.RandomCropDecodeResize(8, (0.5, 1))),
    "policy": on_images(
        vision.RandomSelectSubpolicy([[(vision.Invert(), 0.5)], [(vision.Resize(4), 1)]])
    ),
    "cut mix": on_batches(vision.CutMixBatch(ImageBatchFormat.NHWC, 2, 0.9)),
    "mix up": on_batches(vision.MixUpBatch(0.3)),
    "1.x arrays": on_files(c_transforms.Decode()),
    "1.x pil": on_files(
        py_transforms.Decode(),
        py_transforms.ToTensor(),
        py_transforms.Normalize([0.5], [0.25]),
        py_transforms.Cutout(5),
        py_transforms.ToType("int32"),
    ),
    "1.x one hot": lambda: mnist().map(transforms.py_transforms.OneHotOp(10, 0.2), "label"),
    "values": on_vectors(
        transforms.Concatenate(0, np.array([7]), np.array([8, 9])),
        transforms.Slice(slice(None, None, -1)),
        transforms.Slice([0, 3, 1]),
        transforms.PadEnd([5], 2),
        transforms.Mask(transforms.Relational.GT, 2, ds.dtype.int8),
        transforms.TypeCast("float32"),
        transforms.RandomApply([transforms.Fill(float("-inf"))], 0.4),
    ),
    "nested": on_vectors(
        transforms.Compose(
            [
                transforms.RandomChoice(
                    [jitter, transforms.RandomOrder([jitter, transforms.Fill(1)])]
                )
            ]
        )
    ),
    "duplicate": lambda: numbers().map(transforms.Duplicate(), "x", ["x", "y"]),
}
