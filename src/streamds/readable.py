"""The half of Dataset that reads a graph: iterators, queries and saving."""

import functools
import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from streamds.core import checks, settings
from streamds.core.absent import absence_message
from streamds.core.cells import DType
from streamds.core.columns import first_cell
from streamds.core.errors import InputError
from streamds.devices import shapes
from streamds.devices.channel import Channel
from streamds.devices.choosing import Host, device_for
from streamds.devices.transfer import Transfer, checked_depth
from streamds.engine import queries, sizes
from streamds.engine.node import Node
from streamds.engine.request import Epoch
from streamds.iterators.device_queue import DeviceQueue
from streamds.iterators.epochs import EpochClock
from streamds.iterators.iterator import DatasetIterator
from streamds.iterators.rows import RowFormat
from streamds.operators.project import Project

Columns = str | Sequence[str]

_ABSENT = "build_sentencepiece_vocab build_vocab recv send sync_update sync_wait"


class Readable:
    def __init__(self, node: Node, parents: Sequence["Readable"] = ()) -> None:
        self._node = node
        self._clock: EpochClock = EpochClock([parent._clock for parent in parents])
        self._declared: shapes.Declared = {}

    def create_dict_iterator(
        self,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
        *,
        device: Any = None,
        device_queue_depth: int | None = None,
    ) -> DatasetIterator[dict[str, Any]]:
        """Iterate over rows as dicts by column name.

        Args:
            num_epochs: How many loops the iterator serves; for -1, any number.
            output_numpy: Give NumPy arrays, not Tensors. Text is always an array.
            do_copy: Give each value memory of its own. Without it, rows are just as safe to keep
                or change, but a kept row keeps its whole chunk in memory.
            device: Where to put rows ahead of their use. ``"cpu"``, ``"cuda"``, ``"cuda:1"`` or a
                ``torch.device`` gives torch tensors. A JAX device or sharding gives JAX arrays.
                A `Device` gives what it likes.
            device_queue_depth: How many rows wait on the device, by default 2.
        """
        row_format = _row_format(True, output_numpy, do_copy)
        return self._iterator(row_format, num_epochs, None, device, device_queue_depth)

    def create_tuple_iterator(
        self,
        columns: Columns | None = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
        *,
        device: Any = None,
        device_queue_depth: int | None = None,
    ) -> DatasetIterator[list[Any]]:
        """Iterate over rows as lists of `columns`, by default all. See `create_dict_iterator`."""
        row_format = _row_format(False, output_numpy, do_copy)
        return self._iterator(row_format, num_epochs, columns, device, device_queue_depth)

    def __iter__(self) -> DatasetIterator[list[Any]]:
        return self._iterator(_row_format(False, False, False), 1, stays_exhausted=True)

    __aiter__ = __iter__

    def device_que(
        self,
        send_epoch_end: bool = True,
        create_data_info_queue: bool = False,
        *,
        device: Any = None,
        device_queue_depth: int | None = None,
    ) -> DeviceQueue:
        """A queue that sends rows to a device once its ``send`` is called.

        Args:
            send_epoch_end: No effect: rows flow on from one epoch to the next.
            create_data_info_queue: Whether the queue's ``get_data_info`` may be used.
            device, device_queue_depth: As for `create_dict_iterator`. With no device, rows are
                Tensors.
        """
        checks.flag("send_epoch_end", send_epoch_end)
        if device is not None:
            device_for(device)  # A wrong one fails now, and not in send.
        iterate = functools.partial(self._sink_iterator, device, checked_depth(device_queue_depth))
        return DeviceQueue(iterate, checks.flag("create_data_info_queue", create_data_info_queue))

    to_device = device_que

    def set_dynamic_columns(self, columns: Mapping[str, Sequence[int | None]]) -> None:
        """Declare columns' shapes, with None for an axis that varies, in place of any before.

        This dataset's later iterators check every row. Datasets built on it neither inherit the
        declaration nor check it, since their ops may change the shapes.
        """
        self._declared = shapes.checked_declaration(columns)

    def dynamic_min_max_shapes(self) -> tuple[list[list[int]], list[list[int]]]:
        """Each column's least shape, and each one's greatest, found by reading an epoch.

        The least size of an axis declared as None is 1, or 0 if a row has it empty. A column that
        varies without being declared is a RuntimeError.
        """
        if not self._declared:
            raise RuntimeError("no shape is declared; call set_dynamic_columns first")
        seen = self._shapes_seen(limit=None)
        ranges = [shapes.shape_range(name, seen[name], self._declared) for name in seen]
        return [least for least, _ in ranges], [greatest for _, greatest in ranges]

    def set_epoch(self, epoch: int) -> None:
        """Start the next iterator, here and in datasets built on this one, at `epoch`, from 0."""
        self._clock.set(checks.integer("epoch", epoch, 0))

    def set_init_step(self, init_step: int) -> None:
        """Start the next iterator where `init_step` rows, counted across epochs, would leave it.

        Whole epochs count toward its ``num_epochs``, unless that is 1. It takes the seed
        and the pipeline on trust, where an iterator's ``load_state_dict`` does not.
        """
        self._clock.set(0, checks.integer("init_step", init_step, 0, checks.INT64_MAX))

    def get_init_step(self) -> int:
        """What was given to `set_init_step`, here or in a dataset that this one is built on."""
        return self._clock.latest.step

    def reset(self) -> None:
        """No effect: every new iterator starts from the beginning."""

    def save(
        self, file_name: str | os.PathLike[str], num_files: int = 1, file_type: str = "mindrecord"
    ) -> None:
        """Write one epoch as TFRecord files, which appear only once every row is written.

        ``<file_name>.schema.json`` is written too. With that as its schema, `TFRecordDataset`
        gives back the columns' order, types and shapes.

        Args:
            num_files: Several are named ``<file_name>-00000-of-00003`` and take rows in turn.
            file_type: Must be given as ``"tfrecord"``: MindRecord cannot be written.
        """
        from streamds.formats.tfrecord.writer import write_tfrecords

        if file_type != "tfrecord":
            allowed = '"tfrecord", since writing MindRecord is not supported'
            raise checks.wrong_value("file_type", allowed, file_type)
        if self._node.endless:
            raise InputError("an endless dataset cannot be saved; use take")
        with self.create_dict_iterator(num_epochs=1, output_numpy=True) as rows:
            write_tfrecords(file_name, rows, num_files)

    def to_json(self, filename: str | os.PathLike[str] = "") -> dict[str, Any]:
        """The pipeline as JSON data, also written to `filename` if given. See `serialize`."""
        from streamds.serialization.describing import Description
        from streamds.serialization.documents import write_document

        path, document = checks.path("filename", filename), Description(self._node).json
        if path:
            write_document(path, document)
        return document

    def get_dataset_size(self) -> int:
        """The rows in an epoch. An endless repeat counts as one lap.

        A generator or a filter is read once to count it, without running the ops after it where
        that is avoidable, and the count is kept.
        """
        return sizes.count(self._node, self._next_epoch())

    async def aget_dataset_size(self) -> int:
        """`get_dataset_size`, on the caller's event loop and without blocking it."""
        return await sizes.acount(self._node, self._next_epoch())

    def __len__(self) -> int:
        """The rows in an epoch. A TypeError if that is unknown without reading."""
        return sizes.length(self._node)

    def __bool__(self) -> bool:
        return True

    def get_col_names(self) -> list[str]:
        """The columns' names, in order."""
        return list(queries.column_names(self._node))

    def output_shapes(self, estimate: bool = False) -> list[list[int | None]]:
        """Each column's shape in the first row; ``[0]`` for a dict, and nothing if there is no row.

        An axis that `set_dynamic_columns` declared as None is -1.

        Args:
            estimate: Read a whole epoch, and give None for each axis that does vary.
        """
        seen = self._shapes_seen(limit=None if checks.flag("estimate", estimate) else 1)
        return [
            [-1 if size is None else size for size in self._declared[name]]
            if name in self._declared and not estimate
            else shapes.common_shape(name, seen[name])
            for name in seen
        ]

    def output_types(self) -> list[DType]:
        """Each column's type in the first row: text has no width, and a dict is ``object``."""
        names = self.get_col_names()
        chunks = list(queries.read(self._node, self._next_epoch(), limit=1))
        return [shapes.type_of(first_cell(c.columns[name])) for c in chunks for name in names]

    def get_batch_size(self) -> int:
        """The size of the latest batch op: 1 if there is none, and -1 if it is a function."""
        return self._node.rows_per_batch()

    def get_repeat_count(self) -> int:
        """The count of the latest repeat: 1 if there is none, and -1 if it is endless."""
        return self._node.repeat_count()

    def num_classes(self) -> int | None:
        """How many classes the first source has, or None if it has no such notion."""
        return queries.ask(self._node, self._node.num_classes)

    def get_class_indexing(self) -> dict[str, int]:
        """The first source's label for each class name. Empty if it has no names."""
        return queries.ask(self._node, self._node.classes)

    def __repr__(self) -> str:
        return f"<Dataset {_outline(self._node)}>"

    def _repr_html_(self) -> str | None:
        from streamds.display import render_graph

        return render_graph(self._node)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in _ABSENT.split():
                raise AttributeError(absence_message(f"Dataset.{name}"))
            return object.__getattribute__(self, name)

    def _iterator(
        self,
        row_format: RowFormat,
        num_epochs: int,
        columns: Columns | None = None,
        device: Any = None,
        depth: int | None = None,
        *,
        stays_exhausted: bool = False,
        channel: Channel | None = None,
    ) -> DatasetIterator[Any]:
        root = self._checked_node()
        if columns is not None:
            root = Project(root, columns)
        if device is not None:
            if row_format.output_numpy:
                raise ValueError("give either output_numpy=True or a device")
            channel = channel or Channel()
            root = Transfer(root, device_for(device), depth, row_format.do_copy, channel)
            row_format = replace(row_format, transfer=root)
        elif depth is not None:
            raise ValueError("device_queue_depth needs a device")
        return DatasetIterator(
            self._node, root, self._clock, row_format, num_epochs, stays_exhausted=stays_exhausted
        )

    def _sink_iterator(
        self, device: Any, depth: int | None, num_epochs: int, channel: Channel
    ) -> DatasetIterator[list[Any]]:
        """Rows go through a device queue even if there is no device."""
        row_format, device = _row_format(False, False, False), Host() if device is None else device
        return self._iterator(row_format, num_epochs, None, device, depth, channel=channel)

    def _checked_node(self) -> Node:
        return shapes.CheckShapes(self._node, self._declared) if self._declared else self._node

    def _shapes_seen(self, limit: int | None) -> dict[str, set[shapes.Shape]]:
        names = self.get_col_names()
        with closing(queries.read(self._checked_node(), self._next_epoch(), limit)) as chunks:
            return shapes.shapes_in(chunks, names)

    def _next_epoch(self) -> Epoch:
        return self._clock.tally(settings.current()).next_epoch()


def _row_format(as_dict: bool, output_numpy: bool, do_copy: bool) -> RowFormat:
    return RowFormat(
        as_dict, checks.flag("output_numpy", output_numpy), checks.flag("do_copy", do_copy)
    )


def _outline(node: Node) -> str:
    inputs = [_outline(each) for each in node.inputs]
    if len(inputs) == 1:
        return f"{inputs[0]} -> {node.name}"
    return f"{node.name}({', '.join(inputs)})" if inputs else node.name
