"""Every public name of ``mindspore.dataset`` is here, or says that it is absent."""

import importlib
import inspect

import pytest

from tests.oracle.compare import OURS, THEIRS

MODULES = """
    audio audio.transforms audio.utils callback callback.ds_callback core.config dataloader debug
    engine engine.cache_client engine.datasets engine.datasets_audio engine.datasets_standard_format
    engine.datasets_text engine.datasets_user_defined engine.datasets_vision engine.iterators
    engine.samplers engine.serializer_deserializer text text.transforms text.utils transforms
    transforms.py_transforms_util transforms.transforms utils vision vision.transforms vision.utils
"""
PATHS = ["", *(f".{name}" for name in MODULES.split())]


def public_names(module):
    """A package's classes and functions, or those that a file defines. Checks are private."""
    for name, value in vars(module).items():
        home = getattr(value, "__module__", "") if callable(value) else ""
        is_own = hasattr(module, "__path__") or home == module.__name__
        is_public = name[0] != "_" and "validator" not in home
        if is_own and is_public and home.startswith("mindspore.dataset"):
            yield name


def problem_with(name, ours, theirs):
    try:
        found = getattr(ours, name)
    except AttributeError as error:
        return None if f"{name} is absent: MindSpore has it" in str(error) else str(error)
    is_alike = callable(found) and inspect.isclass(found) == inspect.isclass(getattr(theirs, name))
    return None if is_alike else f"{name} is {found!r}"


@pytest.mark.parametrize("path", PATHS)
def test_each_name_of_a_module(path):
    ours, theirs = (importlib.import_module(lib.ds.__name__ + path) for lib in (OURS, THEIRS))
    names = list(public_names(theirs))
    assert names
    assert [problem for name in names if (problem := problem_with(name, ours, theirs))] == []


def test_each_package_is_covered_and_is_an_attribute():
    packages = {
        name
        for name, value in vars(THEIRS.ds).items()
        if inspect.ismodule(value) and value.__name__.startswith("mindspore.dataset.")
    } - {"validator"}
    assert packages - {"config", "core", "samplers"} <= set(MODULES.split())
    assert [name for name in packages if not inspect.ismodule(getattr(OURS.ds, name, None))] == []


@pytest.mark.parametrize("name", ["config", "samplers"])
def test_each_name_of_a_module_that_is_only_an_attribute(name):
    ours, theirs = getattr(OURS.ds, name), getattr(THEIRS.ds, name)
    assert not any(problem_with(each, ours, theirs) for each in public_names(theirs))


def test_each_method_of_a_dataset():
    ours, theirs = (lib.ds.NumpySlicesDataset([1]) for lib in (OURS, THEIRS))
    # These serve MindSpore's own engine.
    hooks = """copy_batch_size create_ir_tree disable_sync get_sync_notifiers is_sync parse
        iterator_bootstrap parse_tree post_parse pre_parse pre_process prepare_multiprocessing"""
    methods = {name for name, _ in inspect.getmembers(type(theirs), callable) if name[0] != "_"}
    problems = [problem_with(name, ours, theirs) for name in methods - set(hooks.split())]
    assert list(filter(None, problems)) == []
