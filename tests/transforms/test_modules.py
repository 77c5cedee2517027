import importlib

import pytest

from streamds import transforms


@pytest.mark.parametrize("name", ["c_transforms", "py_transforms", "transforms"])
def test_older_modules_have_the_same_classes(name):
    module = importlib.import_module(f"streamds.transforms.{name}")
    assert getattr(transforms, name) is module
    assert "RandomOrder" in module.__all__
    for each in set(module.__all__) - {"OneHotOp"}:
        assert getattr(module, each) is getattr(transforms, each)


@pytest.mark.parametrize("module", [transforms, transforms.c_transforms, transforms.transforms])
def test_a_name_that_only_mindspore_has_is_explained(module):
    with pytest.raises(AttributeError, match=r"Unique .* MindSpore"):
        _ = module.Unique
    with pytest.raises(AttributeError, match="has no attribute 'Uniqe'"):
        _ = module.Uniqe
