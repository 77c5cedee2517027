"""Rewrites MindSpore's JSON for ops and samplers as ours. Unknown keys stay, to be refused."""

import json
from typing import Any

from streamds.compat.mindspore_transforms import FunctionNames, decoded, drop_fixed, step
from streamds.core.errors import InputError
from streamds.formats.schema import layout_of
from streamds.serialization import vocabulary as words
from streamds.serialization.json_checks import as_list, named_by, within
from streamds.serialization.vocabulary import Json

_SHUFFLES = ("FALSE", "FILES", "GLOBAL")
_IN_ORDER = {words.SAMPLER: "SequentialSampler", "start_index": 0, "num_samples": 0}

# Queue sizes, counts that MindSpore has cached, and restatements of "shuffle".
_WITHOUT_EFFECT = """connector_queue_size children_flag_and_nums children_sizes
    children_start_end_index shuffle_files shuffle_global"""
_WITHOUT_WORKERS = ("Zip", "BucketBatchByLength")
_EMPTY_IF_ABSENT = ("input_columns", "output_columns", "columns_list", "column_names")

_LEFT_OUT = {
    "BucketBatchByLength": ("column_names", "bucket_boundaries", "bucket_batch_sizes", "pad_info"),
    "CSVDataset": ("column_defaults",),
    "GeneratorDataset": ("source", "column_names"),
    "MindDataDataset": ("dataset_files",),
}


def from_mindspore(root: Json) -> Json:
    if root.get(words.OP) == "Transfer":  # A device queue, which is no part of our pipelines.
        children = as_list("Transfer: children", root.get("children"))
        if len(children) != 1:
            raise InputError(f"Transfer: children cannot have {len(children)} ops")
        root = children[0]
    return _op(root, "a pipeline", FunctionNames())


def _op(described: Any, what: str, functions: FunctionNames) -> Json:
    name, op = named_by(words.OP, described, what)
    children = []
    for child in as_list(f"{name}: children", op.pop("children", [])):
        children.append(_op(child, f"{name}: each of children", functions))
    with within(name):
        if missing := [key for key in _LEFT_OUT.get(name, ()) if key not in op]:
            raise InputError(
                f"MindSpore's JSON leaves out {', '.join(missing)}; "
                "add that to the JSON (null for a default), or build this op in Python"
            )
        _drop_defaults(name, op)
        _name_functions(op, functions)
        if "shuffle" in op:
            op["shuffle"] = decoded("shuffle", op["shuffle"], _SHUFFLES)
        if path := op.pop("schema_file_path", None):
            with within("schema_file_path"):
                op["schema_json_string"] = json.loads(layout_of(path).to_json())
        if "sampler" in op:
            with within("sampler"):
                op["sampler"] = _sampler(op["sampler"], functions)
        if name == "Concat":
            _shard_once(op, children)
    return {words.OP: name, **op, "children": children}


def _shard_once(concat: Json, children: list[Json]) -> None:
    """MindSpore shards a concat by replacing its sources' samplers too. Ours needs only its own."""
    if concat.get("sampler") == _IN_ORDER:
        del concat["sampler"]
    if shard := _shard_of(concat):
        for child in children:
            if child[words.OP] != "Concat" and _shard_of(child) == shard:
                child["sampler"] = _IN_ORDER


def _shard_of(op: Json) -> list[Any]:
    sampler = op.get("sampler", {})
    return [sampler[key] for key in ("num_shards", "shard_id") if key in sampler]


def _drop_defaults(name: str, op: Json) -> None:
    _refuse_split(op, "reset_each_epoch")
    drop_fixed(op, recursive=False)
    dropped = [*_WITHOUT_EFFECT.split(), *(key for key in _EMPTY_IF_ABSENT if op.get(key) == [])]
    if name in _WITHOUT_WORKERS or (name == "Batch" and "per_batch_map" not in op):
        dropped.append("num_parallel_workers")
    if (op.get("num_shards"), op.get("shard_id")) == (1, 0):
        dropped += "num_shards", "shard_id"
    if op.get("compression_type") == "":
        dropped.append("compression_type")
    for key in dropped:
        op.pop(key, None)


def _name_functions(op: Json, functions: FunctionNames) -> None:
    if "operations" in op:
        steps = as_list("operations", op["operations"])
        with within("operations"):
            op["operations"] = [step(each, functions) for each in steps]
    if "callback" in op:
        step_sizes = as_list("callback", op["callback"])
        op["callback"] = [functions.unnamed("callback") for _ in step_sizes]
    for key in ("predicate", "per_batch_map"):
        if op.get(key) == "pyfunc":
            op[key] = functions.unnamed(key)


def _sampler(described: Any, functions: FunctionNames) -> Json:
    if isinstance(described, dict) and described.keys() == {"num_samples"}:
        return {words.SAMPLER: words.USER_SAMPLER, **functions.unnamed("sampler")}
    name, sampler = named_by(words.SAMPLER, described, "a sampler")
    if "child_sampler" in sampler:
        children = as_list("child_sampler", sampler["child_sampler"])
        sampler["child_sampler"] = [_sampler(child, functions) for child in children]
    with within(name):
        _refuse_split(sampler, "reshuffle_each_epoch")
        drop_fixed(sampler, even_dist=True)
        sampler.pop("seed", None)  # A copy of the configuration's, which is not part of a pipeline.
        if name == "RandomSampler":
            drop_fixed(sampler, shuffle_mode=_SHUFFLES.index("GLOBAL"))
        elif "shuffle_mode" in sampler:
            sampler["shuffle_mode"] = decoded("shuffle_mode", sampler["shuffle_mode"], _SHUFFLES)
    return {words.SAMPLER: name, **sampler}


def _refuse_split(described: Json, key: str) -> None:
    if described.pop(key, True) is not True:
        raise InputError(
            f"{key} must be true. MindSpore writes false for a random split, and leaves out which "
            "rows that picked; load the whole dataset and split it again"
        )
