"""The words of the JSON format. Saved files depend on each of them, for good.

An op is an object with its `OP` type, its arguments and its ``children``. One that is used twice
has an ``id``, and is ``same_as`` that from then on. An argument goes under its parameter's name
unless `FORMS` says otherwise, with enums and dtypes by name.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from streamds import audio, text, transforms, vision
from streamds.core import checks
from streamds.core.arguments import Supplied
from streamds.formats.schema import parse_layout
from streamds.samplers.balancing import PKSampler, WeightedRandomSampler
from streamds.samplers.indices import index_array
from streamds.samplers.shuffle_mode import Shuffle
from streamds.samplers.subset import SubsetRandomSampler, SubsetSampler
from streamds.samplers.uniform import DistributedSampler, RandomSampler, SequentialSampler
from streamds.transforms.base import Transform

Json: TypeAlias = dict[str, Any]

VERSION_KEY = "streamds_format"
VERSION = 1

OP = "op_type"
SAMPLER = "sampler_name"
TRANSFORM = "tensor_op_name"
PARAMETERS = "tensor_op_params"
SUPPLIED = "python_object"
"""Holds the name of something that the caller of ``deserialize`` supplies."""
TAG = "streamds_type"
"""Says how to read the ``value`` beside it, for which JSON has no type."""
MARKERS = frozenset({TRANSFORM, SUPPLIED, TAG})

USER_STEP = "PyFuncOp"
USER_SAMPLER = "UserSampler"

SAMPLERS: dict[str, type] = {
    "DistributedSampler": DistributedSampler,
    "PKSampler": PKSampler,
    "RandomSampler": RandomSampler,
    "SequentialSampler": SequentialSampler,
    "SubsetRandomSampler": SubsetRandomSampler,
    "SubsetSampler": SubsetSampler,
    "WeightedRandomSampler": WeightedRandomSampler,
}

UNSAVED = {"RandomSampler": ["shuffle"], "PKSampler": ["num_class"], "FlatMap": ["graph_of"]}
"""Parameters that can have only one value."""

SAVED_UNLESS = {"scaled_decode": False, "mode": "rgb"}
"""Defaults of options that transforms have gained. Left out, they change no older JSON or state."""


def _public_transforms() -> dict[str, type]:
    """A class that only a 1.x module has is named with that module, which is an alias."""
    names: dict[type, str] = {vision.HWC2CHW: "HwcToChw"}
    for prefix, module in (
        ("", vision),
        ("", transforms),
        ("", text),
        ("audio.", audio),
        ("c_transforms.", vision.c_transforms),
        ("c_transforms.", transforms.c_transforms),
        ("py_transforms.", vision.py_transforms),
        ("py_transforms.", transforms.py_transforms),
    ):
        for name in module.__all__:
            if isinstance(kind := getattr(module, name), type) and issubclass(kind, Transform):
                names.setdefault(kind, prefix + name)
    return {name: kind for kind, name in names.items()}


TRANSFORMS = _public_transforms()


def _unchanged(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Form:
    """The key that an argument is saved under, and how it is reshaped on the way out and in."""

    key: str
    write: Callable[[Any], Any] = _unchanged
    read: Callable[[Any], Any] = _unchanged


def form_of(owner: str, parameter: str) -> Form:
    return FORMS.get((owner, parameter)) or Form(parameter)


def _write_policy(policy: Any) -> Any:
    return [[{"tensor_op": step, "prob": prob} for step, prob in steps] for steps in policy]


def _read_policy(policy: Any) -> Any:
    def pair(entry: Any) -> tuple[Any, Any]:
        if not isinstance(entry, dict) or entry.keys() != {"tensor_op", "prob"}:
            raise checks.wrong_value("each step", 'an object with "tensor_op" and "prob"', entry)
        return entry["tensor_op"], entry["prob"]

    lists = (checks.sequence("each item", steps) for steps in checks.sequence("it", policy))
    return [list(map(pair, steps)) for steps in lists]


def _read_pad_info(pad_info: Any) -> Any:
    if not isinstance(pad_info, dict):
        return pad_info
    return {name: tuple(pad) if isinstance(pad, list) else pad for name, pad in pad_info.items()}


def _read_indices(indices: Any) -> Any:
    return index_array(checks.sequence("it", indices))


_COUNT = Form("count", lambda count: -1 if count is None else count)
_INDICES = Form("indices", np.ndarray.tolist, _read_indices)
_PAD_INFO = Form("pad_info", read=_read_pad_info)
# A runtime_env may hold credentials, and says what to install and run.
_RAY_OPTIONS = Form(
    "executor_options", lambda given: Supplied(given) if "runtime_env" in given else given
)

FORMS: dict[tuple[str, str], Form] = {
    **{
        (op, "executor_options"): _RAY_OPTIONS
        for op in ("Batch", "GeneratorDataset", "Map", "MapRows")
    },
    ("Batch", "pad_info"): _PAD_INFO,
    ("BucketBatchByLength", "pad_info"): _PAD_INFO,
    ("DistributedSampler", "shuffle"): Form(
        "shuffle_mode", lambda shuffles: Shuffle.GLOBAL if shuffles else Shuffle.FALSE
    ),
    ("FlatMap", "names"): Form("output_columns", read=lambda n: checks.column_names("it", n)),
    ("Lookup", "vocab"): Form("vocab", text.Vocab.vocab, text.Vocab.from_dict),
    ("Map", "callbacks"): Form("callback"),
    ("Mask", "operator"): Form("op"),
    ("RandomSelectSubpolicy", "policy"): Form("policy", _write_policy, _read_policy),
    ("Repeat", "count"): _COUNT,
    ("Split", "positions"): Form("positions", lambda members: members.order, _read_indices),
    ("SubsetRandomSampler", "indices"): _INDICES,
    ("SubsetSampler", "indices"): _INDICES,
    ("TFRecordDataset", "schema"): Form(
        "schema_json_string",
        lambda layout: layout and json.loads(layout.to_json()),
        lambda described: None if described is None else parse_layout(described),
    ),
    ("Take", "count"): _COUNT,
    ("WeightedRandomSampler", "weights"): Form("weights", np.ndarray.tolist),
}
