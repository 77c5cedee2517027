"""The modules and class names that ported programs use."""

import importlib
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

import streamds as ds
from tests.support import numbers, stream, values


def test_an_old_path_can_be_a_programs_first_import_and_loads_no_more_than_it_needs():
    code = """if True:
        import sys
        from streamds.engine.datasets import BatchDataset, Dataset
        import streamds.engine.samplers
        assert "streamds.vision" not in sys.modules
        import streamds.vision.c_transforms as C
        from streamds.core import config
        from streamds.text import utils
        assert C.Resize is streamds.vision.Resize and Dataset is streamds.Dataset
        assert config.set_seed is streamds.config.set_seed
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_old_paths_lead_to_the_same_objects():
    assert ds.engine.GeneratorDataset is ds.engine.datasets.GeneratorDataset is ds.GeneratorDataset
    assert ds.samplers.DistributedSampler is ds.engine.samplers.DistributedSampler
    assert ds.callback.DSCallback is ds.DSCallback
    assert (ds.int32, ds.bool_, ds.set_seed) == (np.int32, np.bool_, ds.config.set_seed)
    assert {"RandomSampler", "IterSampler"} < set(dir(ds.samplers))


def test_an_old_module_follows_its_package(monkeypatch):
    monkeypatch.setattr(ds.vision, "__all__", [*ds.vision.__all__, "RgbToBgr"])
    monkeypatch.setattr(ds.vision, "RgbToBgr", added := object(), raising=False)
    assert ds.vision.c_transforms.RgbToBgr is ds.vision.transforms.RgbToBgr is added
    assert not hasattr(ds.vision.utils, "RgbToBgr")


def test_a_star_import_gives_only_that_modules_names():
    exec("from streamds.vision.utils import *", found := {})
    assert "Inter" in found and "Resize" not in found


@pytest.mark.parametrize("path", ["engine.datasets", "debug", "utils", "dataloader"])
def test_an_absent_name_is_told_from_a_misspelling(path):
    name = {"debug": "DebugHook", "dataloader": "DataLoader"}.get(path, "LineReader")
    with pytest.raises(ImportError, match=f"streamds.{path}.{name} is absent"):
        exec(f"from streamds.{path} import {name}")
    with pytest.raises(AttributeError, match="has no attribute 'Misspelled'"):
        _ = importlib.import_module(f"streamds.{path}").Misspelled


def test_pickles_that_name_an_old_module_load():
    old = ds.vision.py_transforms
    assert pickle.loads(b"cstreamds.vision.py_transforms\nCutout\n.") is old.Cutout
    assert pickle.loads(cloudpickle.dumps(old)) is old


def test_isinstance_looks_at_the_last_op():
    made = {
        ds.BatchDataset: numbers(4).repeat(2).batch(2),
        ds.PaddedBatchDataset: numbers(4).padded_batch(2, pad_info={}),
        ds.RepeatDataset: numbers(4).batch(2).repeat(2),
        ds.ConcatDataset: numbers(1) + numbers(2),
        ds.MapDataset: numbers(1).map(abs, cache=ds.DatasetCache(1)),
        ds.SourceDataset: stream(1),
    }
    for kind, data in made.items():
        assert [each for each in made if isinstance(data, each)] == [kind]
        assert issubclass(kind, ds.Dataset) and not isinstance([], kind)
    assert isinstance(numbers(1), ds.MappableDataset)
    assert not isinstance(stream(1), ds.MappableDataset)


def test_only_image_and_text_sources_belong_to_one_domain(photos):
    kinds = ds.VisionBaseDataset, ds.TextBaseDataset, ds.AudioBaseDataset, ds.UnionBaseDataset
    images, lines = ds.ImageFolderDataset(photos), ds.TextFileDataset(__file__)
    found = [
        [kind for kind in kinds if isinstance(d, kind)] for d in (images, lines, lines.take(1))
    ]
    assert found == [[ds.VisionBaseDataset], [ds.TextBaseDataset], list(kinds)]


def test_children_lead_back_to_a_generators_source():
    source, other = ds.GeneratorDataset(items := [1, 2], "x"), numbers(1)
    (joined,) = (source + other).batch(2).children
    assert joined.children == [source, other]
    assert (source.children, hasattr(joined, "source")) == ([], False)
    assert joined.children[0].source is items


def test_an_operators_class_builds_it():
    assert values(ds.BatchDataset(ds.ConcatDataset([numbers(1), numbers(2)]), 2)) == [[0, 0], [1]]
    with pytest.raises(TypeError, match="SourceDataset cannot be built"):
        ds.SourceDataset()
