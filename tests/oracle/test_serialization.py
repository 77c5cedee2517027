"""What MindSpore saves, loaded here, is the pipeline that the same code builds here."""

import json

import numpy as np
import pytest

import streamds
from tests.labelled_files import write_cifar, write_mnist
from tests.oracle.compare import OURS, THEIRS, assert_same
from tests.support import rows, write_image_folder
from tests.tfrecords import numbered

STEPS = """
v.HWC2CHW(); v.AutoContrast(5, [1]); v.AutoContrast(); v.CenterCrop(3); v.Crop((1, 2), (3, 4))
v.CutMixBatch(v.ImageBatchFormat.NCHW, 0.5, 0.4); v.CutOut(2, 3, False); v.Decode(); v.Decode(True)
v.Equalize(); v.FiveCrop(2); v.GaussianBlur(3); v.GaussianBlur((3, 5), (1, 2)); v.Grayscale(3)
v.HorizontalFlip(); v.Invert(); v.MixUpBatch(0.3); v.Normalize([0.1], [0.2], False)
v.Pad((1, 2), 3, v.Border.EDGE); v.Pad(1, padding_mode=v.Border.REFLECT); v.RandAugment()
v.RandomAffine(3, (0.1, 0.2), (1, 2), 4, v.Inter.BICUBIC, 2); v.RandomColor(); v.RandomResize(3)
v.RandomColorAdjust(0.1, hue=0.2); v.RandomCrop(3, (1, 2, 3, 4), True, 1, v.Border.SYMMETRIC)
v.RandomCropDecodeResize(3, ratio=(1, 2)); v.RandomErasing(); v.RandomGrayscale(); v.RandomCrop(3)
v.RandomHorizontalFlip(0.3); v.RandomPosterize(); v.RandomResizedCrop(3, ratio=(1, 2))
v.RandomRotation(3); v.RandomRotation(3, v.Inter.AREA, True, (1, 2), 3); v.RandomSharpness()
v.RandomSelectSubpolicy([[(v.Invert(), 0.5), (v.Resize(2), 1)]]); v.RandomSolarize()
v.RandomVerticalFlip(); v.Rescale(0.1, 2); v.Resize(3); v.Resize((3, 4), v.Inter.PILCUBIC)
v.Resize(3, v.Inter.ANTIALIAS); v.ResizedCrop(1, 2, 3, 4, 5); v.ToNumpy(); v.ToPIL(); v.ToTensor()
v.ToTensor(np.float16); v.VerticalFlip(); t.Compose([v.ToPIL(), v.Resize(2)]); t.Duplicate()
t.Concatenate(0, np.array([1]), np.array([2])); t.Fill(3); t.Fill("a"); t.Fill(2.5); t.Fill(True)
t.Fill(b"a"); t.OneHot(3, 0.1); t.PadEnd([3, None], 1); t.RandomApply([v.Invert()], 0.3)
t.RandomChoice([v.Invert()]); t.RandomChoice([v.ToPIL(), v.Invert()]); t.RandomOrder([v.Invert()])
t.TypeCast(dtype.bool_); t.TypeCast(dtype.string); t.RandomApply([keep]); keep
t.Mask(t.Relational.EQ, 2); t.Mask(t.Relational.NE, "a", dtype.int8)
t.Mask(t.Relational.GT, 2, dtype.uint16); t.Mask(t.Relational.GE, 2, dtype.int64)
t.Mask(t.Relational.LT, 2, dtype.float16); t.Mask(t.Relational.LE, 2.5, dtype.float64)
"""
IN_PYTHON = """
v.AutoContrast(); v.CenterCrop(3); v.Equalize(); v.Resize((3, 4)); v.Decode()
v.Pad((1, 2), 3, v.Border.EDGE); v.RandomAffine(3, (0.1, 0.2)); v.RandomColor()
v.RandomColorAdjust(0.1); v.RandomCrop(2); v.RandomHorizontalFlip(); v.RandomResizedCrop(3)
v.RandomRotation(3, v.Inter.BICUBIC, center=(1, 2)); v.RandomSharpness(); v.RandomVerticalFlip()
"""
SAMPLERS = """
ds.RandomSampler(); ds.RandomSampler(True, 3); ds.SequentialSampler(1, 2); [1, 2]
ds.DistributedSampler(2, 1); ds.DistributedSampler(2, 1, False, 3, 1); ds.PKSampler(2, None, True)
ds.SubsetSampler([1, 2]); ds.SubsetRandomSampler([1, 2]); ds.WeightedRandomSampler([1, 2.5], 2)
chained(ds.SequentialSampler(1, 2), ds.RandomSampler())
"""
PIPELINES = """
m().batch(3, True); m().repeat().take(13); m().repeat(2).skip(3).take(); m().project("label")
m().rename("label", "y"); m() + m(); m().shuffle(3); m().filter(is_odd, ["label"])
m().project("image").zip(m().project("label")); m().split([6, 4], False)[1]
m().batch(2, per_batch_map=reverse, input_columns=["label"]); m().map(t.OneHot(10), "label", "y")
using(m() + m(), ds.DistributedSampler(2, 1, False)); ds.FashionMnistDataset("m", shuffle=False)
ds.Cifar10Dataset("c", shuffle=False); ds.Cifar100Dataset("d", "test", shuffle=False)
ds.ImageFolderDataset("i", 3, 1, False, None, [".jpg"], {"b": 3})
ds.TextFileDataset("a.csv", shuffle=False); ds.TextFileDataset("a.csv", 1, 1, False, 2, 1)
ds.TFRecordDataset("a.tf", shuffle=False); ds.TFRecordDataset("a.tf", "s.json", shuffle=False)
ds.TFRecordDataset("a.tf", ds.Schema("s.json"), ["x"], shuffle=False)
"""


def cases(text):
    return [case.strip() for case in text.strip().replace("\n", ";").split(";")]


def keep(*values):
    return values


def is_odd(label):
    return bool(label % 2)


def reverse(column, info):
    return (column[::-1],)


def chained(sampler, child):
    sampler.add_child(child)
    return sampler


def using(data, sampler):
    data.use_sampler(sampler)
    return data


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_mnist(tmp_path / "m")
    for folder, name, labels in ("c", "test_batch.bin", 1), ("d", "test.bin", 2):
        (tmp_path / folder).mkdir()
        write_cifar(tmp_path / folder / name, 4, labels)
    write_image_folder(tmp_path / "i", {"a": 1, "b": 4})
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    (tmp_path / "a.tf").write_bytes(numbered(5))
    schema = {"numRows": 3, "columns": {"x": {"type": "int32", "rank": 1, "shape": [1]}}}
    (tmp_path / "s.json").write_text(json.dumps(schema))
    streamds.config.set_seed(1)


def built(code, lib):
    names = {"v": lib.vision, "t": lib.transforms, "ds": lib.ds, "dtype": lib.dtype, "np": np}
    names["m"] = lambda: lib.ds.MnistDataset("m", shuffle=False)
    return eval(code, {**globals(), **names})


def loaded(code):
    functions = {"keep": keep, "predicate": is_odd, "per_batch_map": reverse}
    return streamds.deserialize(THEIRS.ds.serialize(built(code, THEIRS)), functions=functions)


@pytest.mark.parametrize(
    "step", [*cases(STEPS), *(f"t.RandomOrder([{step}])" for step in cases(IN_PYTHON))]
)
def test_transforms(step):
    code = f"m().map({step}, 'image')"
    assert loaded(code).to_json()["operations"] == built(code, OURS).to_json()["operations"]


@pytest.mark.parametrize("sampler", cases(SAMPLERS))
def test_samplers(sampler):
    code = f"ds.MnistDataset('m', num_parallel_workers=1, sampler={sampler})"
    assert streamds.compare(loaded(code), built(code, OURS))


@pytest.mark.parametrize("code", cases(PIPELINES))
def test_ops_and_sources(code):
    assert_same(rows(loaded(code)), rows(built(code, OURS)))


@pytest.mark.parametrize("shard_id", range(3))
def test_a_sharded_concat_gives_the_rows_that_mindspore_does(shard_id):
    code = f"using(m().take(4) + m() + m(), ds.DistributedSampler(3, {shard_id}, False))"
    assert_same(rows(loaded(code)), rows(built(code, THEIRS)))


def test_csv_loads_once_column_defaults_is_added():
    code = "ds.CSVDataset('a.csv', shuffle=False)"
    saved = {**THEIRS.ds.serialize(built(code, THEIRS)), "column_defaults": None}
    assert_same(rows(streamds.deserialize(saved)), rows(built(code, THEIRS)))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("ds.CSVDataset('a.csv')", "leaves out column_defaults"),
        ("ds.NumpySlicesDataset([1])", "leaves out source"),
        ("m().bucket_batch_by_length(['image'], [2], [1, 1])", "leaves out .*bucket_boundaries"),
        ("m().split([5, 5])[0]", "split it again"),
        ("m().map(t.Slice(1))", "leaves out slices"),
        ("m().map(t.Unique())", "no transform 'Unique'"),
        ("m().map(lambda x: x)", "'<lambda>' is a Python object"),
        ("ds.KMnistDataset('m')", "no op 'KMnistDataset'"),
    ],
)
def test_what_cannot_be_loaded_is_explained(code, message):
    with pytest.raises(RuntimeError, match=message):
        loaded(code)
