"""serialize, deserialize, show and compare, and the classes that a saved pipeline may name."""

import json
import os
from collections.abc import Mapping
from typing import Any

from streamds.compat.mindspore_ops import from_mindspore
from streamds.core import checks
from streamds.core.callables import subclasses
from streamds.core.errors import InputError
from streamds.core.lazy import import_all
from streamds.dataset import Dataset, checked_dataset, graph_of
from streamds.devices.device_queue import DeviceQueue
from streamds.graph.node import Node
from streamds.serialization.comparing import same_graph
from streamds.serialization.documents import read_document
from streamds.serialization.json_checks import within
from streamds.serialization.loading import Catalog, load_graph
from streamds.sources.mindrecord import MindDataset, MindRecord


def serialize(
    dataset: Dataset | DeviceQueue, json_filepath: str | os.PathLike[str] = ""
) -> dict[str, Any]:
    """Describe a pipeline as JSON data: its last op, with that op's inputs under ``children``.

    Your own functions, objects and in-memory data are saved by name only, as ``python_object``.
    Different ones that share a name are numbered in the order that rows meet them: ``<lambda>``,
    ``<lambda>#2``. Paths are absolute. The configuration, seed and epoch are not saved.
    ``storage_options``, and URLs that have a user or a query, are saved by name only too.
    A device queue is saved as the dataset that it sends.

    Args:
        json_filepath: A file to write it to as well.

    Example:
        >>> saved = ds.serialize(ds.ImageFolderDataset(photos).batch(4))
        >>> saved["op_type"], saved["batch_size"], saved["children"][0]["op_type"]
        ('Batch', 4, 'ImageFolderDataset')
    """
    if not isinstance(dataset, DeviceQueue):
        checked_dataset("dataset", dataset)
    return dataset.to_json(checks.path("json_filepath", json_filepath))


def deserialize(
    input_dict: dict[str, Any] | None = None,
    json_filepath: str | os.PathLike[str] | None = None,
    *,
    functions: Mapping[str, Any] | None = None,
) -> Dataset:
    """Build the pipeline that `serialize`, or MindSpore's, described. Nothing in it is executed.

    Any fault in the description is a RuntimeError that names the op and the key. It may nest 320
    levels deep and have 100,000 ops, counting each use of one. A file may have 256 MiB.

    MindSpore saves a padded batch as a plain one, a callable batch size as 1, and no ``decrypt``
    or ``class_column``. Its JSON does not show that they were there, so they are lost.

    Args:
        input_dict: The description.
        json_filepath: Or else a file that holds it, in UTF-8, UTF-16 or UTF-32.
        functions: Each function, object or piece of data that was saved by name only.

    Example:
        >>> data = ds.NumpySlicesDataset([-1, -2], shuffle=False).map(abs)
        >>> copy = ds.deserialize(ds.serialize(data), functions={"data": [-1, -2], "abs": abs})
        >>> [int(x) for (x,) in copy]
        [1, 2]
    """
    if not isinstance(functions, Mapping | None):
        raise checks.wrong_type("functions", "a dict from saved names to objects", functions)
    if (input_dict is None) == (json_filepath is None or json_filepath == ""):
        raise InputError("give either input_dict or json_filepath")
    if input_dict is None:
        path = checks.path("json_filepath", json_filepath)
        with within(f"pipeline file {path!r}"):
            return Dataset(load_graph(read_document(path), functions or {}, _catalog()))
    if not isinstance(input_dict, dict):
        raise checks.wrong_type("input_dict", "a dict (for a file, use json_filepath)", input_dict)
    return Dataset(load_graph(input_dict, functions or {}, _catalog()))


def show(dataset: Dataset | DeviceQueue, indentation: int | None = 2) -> None:
    """Print what `serialize` gives, indented by so many spaces, or for None on one line.

    Example:
        >>> ds.show(ds.NumpySlicesDataset([1]).take(1))  # doctest: +ELLIPSIS
        {
          "streamds_format": 1,
          "op_type": "Take",
          "count": 1,
        ...
    """
    indent = checks.optional_integer("indentation", indentation, 0)
    print(json.dumps(serialize(dataset), indent=indent))


def compare(pipeline1: Dataset, pipeline2: Dataset) -> bool:
    """Whether two pipelines have the same ops and arguments. Their files are not read.

    Arrays, lists and dicts are compared by content. A function, or any other object of yours,
    equals only itself.

    Example:
        >>> ds.compare(ds.NumpySlicesDataset([1, 2]), ds.NumpySlicesDataset([1, 2]))
        True
        >>> ds.compare(ds.NumpySlicesDataset([1, 2]), ds.NumpySlicesDataset([1, 3]))
        False
    """
    first, second = checked_dataset("pipeline1", pipeline1), checked_dataset("pipeline2", pipeline2)
    return same_graph(first._node, second._node)


def _catalog() -> Catalog:
    return Catalog(_source_classes(), operator_classes(), graph_of, from_mindspore)


def _source_classes() -> dict[str, type]:
    """Each public source by its ``op_type``."""
    renamed: dict[type, str] = {MindDataset: MindRecord.op_type}
    public = [k for k in _subclasses(Dataset, "streamds.sources") if ".shared." not in k.__module__]
    return {renamed.get(kind, kind.__name__): kind for kind in public}


def operator_classes() -> list[type[Node]]:
    return [kind for kind in _subclasses(Node, "streamds.operators") if "name" in vars(kind)]


def _subclasses(base: type, package: str) -> list[Any]:
    import_all(package)
    return [kind for kind in subclasses(base) if kind.__module__.startswith(f"{package}.")]
