"""What decides a pipeline's rows, in brief: its ops, their arguments, its data and error policy."""

import hashlib
import itertools
import json
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamds.checkpoint.file_stamps import file_difference, stamp_files
from streamds.checkpoint.state import Json
from streamds.graph.node import Node
from streamds.graph.source import Source
from streamds.runtime.queries import asking
from streamds.runtime.stage import Stage
from streamds.serialization import vocabulary as words
from streamds.serialization.describing import Description

_MODE = "error_samples_mode"
_WEIGHTS = "weights"
_MOST_ITEMS = 16
_MOST_CHARACTERS = 64
_MOST_DIFFERENCES = 5
# They change speed, or only where the same data is found.
_LEFT_OUT = frozenset(
    """callback children dataset_dir dataset_files error_budget error_samples_mode executor
    executor_options folder max_bytes num_parallel_workers offload on_error op_type
    python_multiprocessing rate_limit retries retry_backoff retry_on storage_options
    streamds_format timeout""".split()  # noqa: SIM905
)


def fingerprint(graph: Stage, description: Description) -> list[Json]:
    """An entry for each op, root first, less its `data_summary`. It may block, to look at files."""
    entries: dict[Node, Json] = {}
    pipeline = []
    for stage in graph.walk():
        if stage.node in entries:  # One dataset used twice is shuffled unlike two equal ones.
            pipeline.append(entries[stage.node] | {"used before": True})
        else:
            entries[stage.node] = asking(stage, _entry, stage, description)
            pipeline.append(entries[stage.node])
    return pipeline


def _entry(stage: Stage, description: Description) -> Json:
    node, described = stage.node, description.ops[stage.node]
    arguments = {name: value for name, value in described.items() if name not in _LEFT_OUT}
    entry = {"op": described[words.OP], **_brief(arguments)}
    if len(node.inputs) > 1:
        entry["inputs"] = len(node.inputs)
    if isinstance(node, Source) and (classes := node.classes()):
        entry["classes"] = _brief(classes)
    if stage.error_policy is not None:
        entry[_MODE] = stage.error_policy.mode.name
    if files := _files_of(node):
        entry["files"] = stamp_files(files)
    return entry


def _files_of(node: Node) -> Sequence[str]:
    return node.data_files() if isinstance(node, Source) else ()


def _brief(value: Any) -> Any:
    """Long values become digests, and objects their plain names. None is the same as absent."""
    if isinstance(value, dict):
        if words.SUPPLIED in value and words.SAMPLER not in value:
            return value[words.SUPPLIED].partition("#")[0]
        if words.TRANSFORM in value:
            return {value[words.TRANSFORM]: _brief(value[words.PARAMETERS])}
        if len(value) <= _MOST_ITEMS:
            return {str(name): _brief(each) for name, each in value.items() if each is not None}
    elif isinstance(value, list):
        if len(value) <= _MOST_ITEMS:
            return list(map(_brief, value))
    elif not isinstance(value, str) or len(value) <= _MOST_CHARACTERS:
        return value
    text = json.dumps(value, default=str, sort_keys=True)
    return f"{len(value)} long, with the digest {hashlib.sha256(text.encode()).hexdigest()[:12]}"


def differences(saved: list[Json], current: list[Json], graph: Stage) -> list[str]:
    """The first few ways in which the pipeline is not the one that was saved, in words."""
    return list(itertools.islice(_differences(saved, current, graph), _MOST_DIFFERENCES))


def _differences(saved: list[Json], current: list[Json], graph: Stage) -> Iterator[str]:
    then, now = (" -> ".join(op["op"] for op in reversed(ops)) for ops in (saved, current))
    if then != now:
        yield f"its ops were {then}, and here they are {now}"
        return
    for before, after, stage in zip(saved, current, graph.walk(), strict=True):
        before, after = dict(before), dict(after)
        before[_WEIGHTS] = after[_WEIGHTS] = None  # They may change on restoring.
        if not stage.inputs and _MODE not in before:  # Then no record so far has been bad.
            after.pop(_MODE, None)
        if (stamps := before.pop("files", None)) != (found := after.pop("files", None)):
            yield f"in {stage}, {file_difference(stamps, found, _files_of(stage.node))}"
        for path, one, other in _unequal("", before, after):
            yield f"in {stage}, {path} was {_shown(one)}, and here it is {_shown(other)}"


def weights_in(pipeline: list[Json]) -> list[Any]:
    return [op.get(_WEIGHTS) for op in pipeline]


def _unequal(path: str, saved: Any, current: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(saved, Mapping) and isinstance(current, dict) and saved.keys() & current.keys():
        for key in dict.fromkeys([*current, *saved]):
            yield from _unequal(f"{path}.{key}".lstrip("."), saved.get(key), current.get(key))
    elif (
        isinstance(saved, list | tuple) and isinstance(current, list) and len(saved) == len(current)
    ):
        for index, pair in enumerate(zip(saved, current, strict=True)):
            yield from _unequal(f"{path}[{index}]", *pair)
    elif saved != current:
        yield path, saved, current


def _shown(value: Any) -> str:
    shortener = reprlib.Repr()
    shortener.maxstring = 2 * _MOST_CHARACTERS
    length = (
        f" ({len(value)} long)"
        if isinstance(value, list) and len(value) > shortener.maxlist
        else ""
    )
    return "not set" if value is None else shortener.repr(value) + length
