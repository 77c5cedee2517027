"""Every parameter of the sources, samplers, operators and settings, with right and wrong values."""

import copy
import itertools

import numpy as np
import pytest

from tests.oracle.arguments import CALLS, VALUES, write_files
from tests.oracle.compare import OURS, THEIRS, assert_same

# By "call.parameter", the values for which we differ on purpose.
_OUTSIDE = [-2, -1, 2**31]
_INDICES = [*_OUTSIDE, 0, 1, 2]
DIFFERENCES = {
    # MindSpore goes on with a value that can only be a mistake.
    "refused": {
        "DistributedSampler.num_shards": [2**31],
        "DistributedSampler.offset": [-2],
        "GeneratorDataset.source": ["x"],
        "IterSampler.num_samples": [-2, -1],
        "PKSampler.class_column": ["", "x"],
        "SubsetRandomSampler.indices": [True, False],
        "SubsetSampler.indices": [True, False],
        "sampled ImageFolderDataset.sampler": [True, False],
        "set_init_step.init_step": [None, -2, -1, 1.5, "", "x", [], [1], ["x"], ("x",), {}, abs],
    },
    "accepted": {
        # Nothing to read or to do is no error.
        "GeneratorDataset.source": [[], {}],
        "IterSampler.sampler": ["", [], {}],
        "batch_sampler.batch_sampler": [[], {}],
        "concat.datasets": [[]],
        "map.operations": [[]],
        # What one source or op takes, every other takes too.
        "DistributedSampler.shuffle": [None],
        "GeneratorDataset.max_rowsize": [[], [1]],
        "GeneratorDataset.num_parallel_workers": [None],
        "GeneratorDataset.sampler": [0, 1, 2, {}],
        "MindDataset.columns_list": ["x"],
        "NumpySlicesDataset.num_parallel_workers": [None],
        "NumpySlicesDataset.sampler": [0, 1, 2, {}],
        "RandomSampler.shuffle": [None, True],
        "TextFileDataset.num_samples": [2**31],
        "add_sampler.new_sampler": [*_INDICES, [], [1], {}],
        "batch.max_rowsize": [[], [1]],
        "bucket_batch_by_length.column_names": ["x"],
        "map.max_rowsize": [[], [1]],
        "sampled ImageFolderDataset.sampler": [{}],
        "sampled MindDataset.sampler": [0, 1, [], [1], {}],
        "use_sampler.new_sampler": [*_INDICES, [], [1], {}],
        # Types by column name.
        "CSVDataset.column_defaults": [{}],
    },
    "another error": {
        # We take values of this type, and so fail only on reading.
        "GeneratorDataset.column_names": [None],
        "GeneratorDataset.sampler": _OUTSIDE,
        "NumpySlicesDataset.sampler": _OUTSIDE,
        "sampled MindDataset.sampler": [True, False, *_OUTSIDE, 2],
        # A wrong type is a TypeError, and a wrong value of the right type a ValueError.
        "MindDataset.columns_list": [""],
        "PaddedDataset.padded_samples": [None, False, 0, "", {}],
        "RandomSampler.shuffle": [False],
        "batch.batch_size": [-1],
        "batch.per_batch_map": [each for each in VALUES if each is not None and each is not abs],
        "batch_sampler.sampler": [*_INDICES, "", "x", ["x"], ("x",)],
        "bucket_batch_by_length.bucket_batch_sizes": [["x"]],
        "bucket_batch_by_length.column_names": [""],
        "ds.zip.datasets": [[], ("x",)],
        "per_batch_map.batch_size": [-1],
        "zip.datasets": [[]],
    },
    # 0 means all rows, as it does for MindSpore's other samplers.
    "other rows": {
        "IterSampler.num_samples": [0],
        "SubsetRandomSampler.num_samples": [0],
        "SubsetSampler.num_samples": [0],
    },
}
# These end the process in MindSpore.
FATAL = {"GeneratorDataset.sampler": [[]], "NumpySlicesDataset.sampler": [[]]}
# Random orders are our own, so only types and ranks can be compared.
RANDOM_CALLS = ("RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler", "Cifar10Dataset")
RANDOM_VALUES = {"shuffle": [None, True], "randomize": [True], "batch_sampler": [None]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("files"))
    return folder


@pytest.mark.parametrize(
    ("name", "parameter"), [(name, each) for name in CALLS for each in CALLS[name][2].split()]
)
def test_the_only_differences_are_those_on_purpose(files, monkeypatch, name, parameter):
    monkeypatch.chdir(files)
    call, given, _ = CALLS[name]
    where, found = f"{name}.{parameter}", {}
    for value in VALUES:
        if among(value, FATAL.get(where, [])):
            continue
        is_random = name in RANDOM_CALLS or among(value, RANDOM_VALUES.get(parameter, []))
        is_random |= parameter == "sampler" and name.startswith("sampled") and value is None
        arguments = given | {parameter: value}
        ours, theirs = (outcome(call, lib, arguments, is_random) for lib in (OURS, THEIRS))
        if not (agree(ours, theirs) or follows_a_rule(value, ours, theirs)):
            found[repr(value)] = kind_of_difference(ours, theirs)
    expected = {
        repr(value): kind for kind, table in DIFFERENCES.items() for value in table.get(where, [])
    }
    assert found == expected


def among(value, values):
    return repr(value) in map(repr, values)


def outcome(call, lib, arguments, is_random):
    try:
        return read(call(lib, **copy.deepcopy(arguments)), is_random)
    except Exception as error:
        return error


def read(result, is_random):
    if isinstance(result, tuple):
        return [read(part, is_random) for part in result]
    if hasattr(result, "stop_send"):
        return result.get_col_names()
    if hasattr(result, "create_dict_iterator"):
        result = result.create_dict_iterator(num_epochs=1, output_numpy=True)
    if not hasattr(result, "__next__"):
        return result
    rows = itertools.islice(result, 13)  # There may be no end.
    pairs = (row.items() if isinstance(row, dict) else enumerate(row) for row in rows)
    return [{name: plain(cell, is_random) for name, cell in row} for row in pairs]


def plain(cell, is_random):
    array = cell if isinstance(cell, np.ndarray) else cell.asnumpy()
    return (array.dtype.name, array.ndim) if is_random else array


def agree(ours, theirs):
    if isinstance(ours, Exception) or isinstance(theirs, Exception):
        return isinstance(theirs, Exception) and isinstance(ours, type(theirs))
    try:
        assert_same(ours, theirs)
    except AssertionError:
        return False
    return True


def follows_a_rule(value, ours, theirs):
    """The differences on purpose that hold for every parameter."""
    if isinstance(value, tuple) and isinstance(theirs, TypeError):
        return True  # A tuple will do for a list.
    if not isinstance(ours, TypeError):
        return False
    if isinstance(value, bool) and " an int" in str(ours):
        return True  # A bool is no count.
    # A wrong type is a TypeError at once, where MindSpore trips over it later.
    return isinstance(theirs, RuntimeError | AttributeError)


def kind_of_difference(ours, theirs):
    if isinstance(ours, Exception):
        return "another error" if isinstance(theirs, Exception) else "refused"
    return "accepted" if isinstance(theirs, Exception) else "other rows"
