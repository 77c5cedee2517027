"""concat: one dataset after another."""

from collections.abc import Sequence

from streamds.core.cells import kind_of
from streamds.core.chunk import Chunk
from streamds.core.columns import first_cell
from streamds.core.errors import InputError
from streamds.engine.node import Chunks, Names, Node, Size
from streamds.engine.request import Request
from streamds.engine.stage import Stage
from streamds.operators.end_to_end import EndToEnd


class Concat(Node):
    name = "Concat"
    inline = True
    reads_inputs_in_turn = True

    def __init__(self, parts: Sequence[Node]) -> None:
        # `total = total + part` in a loop would otherwise nest as deep as the loop is long.
        first, *rest = parts
        super().__init__(*(first.inputs if isinstance(first, Concat) else [first]), *rest)

    def columns(self, inputs: list[Names]) -> Names:
        for index, names in enumerate(inputs):
            if set(names) != set(inputs[0]):
                raise InputError(
                    f"dataset {index} has the columns {list(names)}, but dataset 0 has "
                    f"{list(inputs[0])}; use project or rename to make them match"
                )
        return inputs[0]

    def size(self, inputs: list[Size]) -> Size:
        return Size(
            sum(size.rows for size in inputs),
            any(size.endless for size in inputs),
            all(size.exact for size in inputs),
        )

    async def chunks(self, stage: Stage, request: Request) -> Chunks:
        parts = EndToEnd(stage, request)
        expected: dict[str, str] | None = None
        for index, part in enumerate(stage.inputs):
            unchecked = True
            async for chunk in parts.read(request, index, last=part is stage.inputs[-1]):
                if unchecked:
                    unchecked, kinds = False, _kinds(chunk)
                    expected = expected or kinds
                    if kinds != expected:
                        raise stage.row_failure(_mismatch(index, kinds, expected), chunk, 0)
                yield chunk
            if parts.finished:
                return
            for finished in part.walk():  # Or a thousand parts would keep a thousand threads.
                finished.workers.rest()


def _kinds(chunk: Chunk) -> dict[str, str]:
    return {name: kind_of(first_cell(column)) for name, column in chunk.columns.items()}


def _mismatch(index: int, kinds: dict[str, str], expected: dict[str, str]) -> InputError:
    name = next(name for name in kinds if kinds[name] != expected[name])
    return InputError(
        f"column {name!r} is {kinds[name]} in dataset {index}, but {expected[name]} before it"
    )
