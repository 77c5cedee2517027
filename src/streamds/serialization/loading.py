"""From JSON to a graph. A name in it can pick only one of this package's own classes."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from streamds.core import checks
from streamds.core.arguments import SavedSampling
from streamds.core.errors import InputError
from streamds.graph.node import Node
from streamds.serialization import vocabulary as words
from streamds.serialization.documents import check_nesting
from streamds.serialization.json_checks import (
    as_list,
    as_object,
    named_by,
    require_known,
    unknown,
    within,
    wrong,
)
from streamds.serialization.objects import ObjectLoader, parameters_by_key
from streamds.serialization.vocabulary import Json

MAX_OPS = 100_000


class Catalog(NamedTuple):
    """What a saved pipeline may name, and the parts of loading that belong to layers above.

    Attributes:
        sources: Each public source by its ``op_type``.
        graph_of: Takes the Node out of a Dataset.
        from_foreign: Translates a description that has no version, as MindSpore's has none.
    """

    sources: dict[str, type]
    operators: list[type[Node]]
    graph_of: Callable[[Any], Node]
    from_foreign: Callable[[Json], Json]


def load_graph(document: Any, supplied: Mapping[str, Any], catalog: Catalog) -> Node:
    root = dict(as_object("a pipeline", document))
    check_nesting(root)
    if words.VERSION_KEY not in root:
        root = catalog.from_foreign(root)
    elif not checks.is_integer(version := root.pop(words.VERSION_KEY)) or version < 1:
        raise wrong(words.VERSION_KEY, "an int from 1 up", version)
    elif version > words.VERSION:
        raise InputError(
            f"the pipeline has {words.VERSION_KEY} {version}, and this version of streamds reads "
            f"up to {words.VERSION}; upgrade streamds"
        )
    return _GraphLoader(supplied, catalog).op(root, "a pipeline")


class _GraphLoader:
    def __init__(self, supplied: Mapping[str, Any], catalog: Catalog) -> None:
        self._objects = ObjectLoader(supplied)
        self._sources, self._operators, self._graph_of, _ = catalog
        self._shared: dict[int, tuple[str, Node]] = {}
        self._op_counts: dict[Node, int] = {}

    def op(self, described: Any, what: str) -> Node:
        name, rest = named_by(words.OP, described, what)
        if "same_as" in rest:
            with within(name):
                return self._earlier(name, rest)
        if name not in self._sources and all(kind.name != name for kind in self._operators):
            raise unknown("op", name)
        inputs = []
        for child in as_list(f"{name}: children", rest.pop("children", [])):
            inputs.append(self.op(child, f"{name}: each of children"))
        with within(name):
            number = checks.optional_integer("id", rest.pop("id", None), 1)
            make = self._source if name in self._sources else self._operator
            node = make(name, rest, inputs)
            self._count(node)
            if number in self._shared:
                raise InputError(f"another op has the id {number} too")
            if number is not None:
                self._shared[number] = name, node
        return node

    def _earlier(self, name: str, described: Json) -> Node:
        require_known(described, [words.OP, "same_as"])
        number = checks.integer("same_as", described["same_as"], 1)
        if number not in self._shared or self._shared[number][0] != name:
            raise wrong("same_as", f"the id of an earlier {name}", number)
        return self._shared[number][1]

    def _count(self, node: Node) -> None:
        """A small file can use an op twice at each level, and a run has a stage for each use."""
        self._op_counts[node] = 1 + sum(self._op_counts[each] for each in node.inputs)
        if self._op_counts[node] > MAX_OPS:
            raise InputError(f"the pipeline has more than {MAX_OPS} ops, counting each use of one")

    def _source(self, name: str, described: Json, inputs: list[Node]) -> Node:
        if inputs:
            raise InputError(f"children must be empty for a source, and there are {len(inputs)}")
        chain, subset = described.pop("sampler", None), described.pop("subset", None)
        node = self._graph_of(self._objects.build(name, self._sources[name], described))
        if chain is None and subset is None:
            return node
        if not isinstance(node, SavedSampling):
            raise InputError("sampler and subset need a source with random access")
        for key in node.replaced_by_sampler:
            if key in described:
                raise InputError(f"the sampler takes the place of the key {key!r}")
        with within("sampler"):
            samplers = self._objects.samplers(chain)
        with within("subset"):
            node.restore_sampling(samplers, subset)
        return node

    def _operator(self, name: str, described: Json, inputs: list[Node]) -> Node:
        kind = self._operator_class(name, described)
        takes, ready = parameters_by_key(name, kind), dict[str, Any]()
        if "parts" in takes and inputs:
            ready["parts"] = inputs
        elif len(inputs) == 1:
            ready["source"] = inputs[0]
        else:
            raise InputError(f"children cannot have {len(inputs)} ops")
        if "graph_of" in takes:
            ready["graph_of"] = self._graph_of
        if "sampler" in takes and (chain := described.pop("sampler", None)) is not None:
            with within("sampler"):
                *earlier, ready["sampler"] = self._objects.samplers(chain)
                if earlier:
                    raise InputError("child_sampler needs a source with random access")
        return self._objects.build(name, kind, described, **ready)

    def _operator_class(self, name: str, described: Json) -> type[Node]:
        """Of the classes with this name, the simplest that takes these arguments."""
        keys = {k: parameters_by_key(name, k).keys() for k in self._operators if k.name == name}
        *simpler, fullest = sorted(keys, key=lambda kind: len(keys[kind]))
        # Only the fullest takes a function where the others take a number.
        plain = not any(isinstance(value, dict) for value in described.values())
        return next((k for k in simpler if plain and described.keys() <= keys[k]), fullest)
