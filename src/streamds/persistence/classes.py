"""The sources and operators that a saved pipeline may name: only this package's own."""

import importlib
import pkgutil
from collections.abc import Iterator
from typing import Any

from streamds import sources
from streamds.dataset import Dataset
from streamds.engine.node import Node
from streamds.sources.mindrecord import MindDataset, MindRecord


def source_classes() -> dict[str, type]:
    """Each public source by its ``op_type``."""
    for module in pkgutil.iter_modules(sources.__path__):  # Most are imported only on use.
        importlib.import_module(f"{sources.__name__}.{module.name}")
    renamed: dict[type, str] = {MindDataset: MindRecord.op_type}
    return {renamed.get(k, k.__name__): k for k in _subclasses(Dataset, "streamds.sources.")}


def operator_classes() -> list[type[Node]]:
    return [kind for kind in _subclasses(Node, "streamds.operators.") if "name" in vars(kind)]


def _subclasses(base: Any, package: str) -> Iterator[type]:
    for kind in base.__subclasses__():
        if kind.__module__.startswith(package):
            yield kind
            yield from _subclasses(kind, package)
