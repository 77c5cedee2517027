"""What a profile holds, as plain data. Times are in seconds since profiling began."""

import dataclasses
import importlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamds.core.callables import subclasses
from streamds.core.errors import InputError
from streamds.core.lazy import import_all
from streamds.graph.node import Node
from streamds.graph.parts import Role
from streamds.runtime.counters import OpStatistics, Span

FORMAT = 2
_READ_FORMATS = (1, 2)  # The second only adds fields.
FORMAT_KEY = "streamds_profile_format"

_FEWEST_STEPS = 4
_FEWEST_SECONDS = 0.05
_MOST_RANKS = 2**20

NOTHING = OpStatistics._make([0] * len(OpStatistics._fields))


def bare_name(function: str) -> str:
    """One of an op's `functions`, without the place where it is defined."""
    return function.partition(" (")[0]


@dataclass
class OpProfile:
    """One op, summed over every iterator of its pipeline.

    Attributes:
        steady: As `total`, without the start-up before the pipeline's first row.
        step_seconds: The time in each of its functions, where it has several.
        executor: "thread", "process", "ray", or for a user's own, "thread pool" or "executor".
        away_seconds, away_cpu: The parts of `steady`'s work and CPU that were its workers' own,
            if those are not its threads.
        hits, misses: The rows that a cache had, and did not have.
        part_rows: The rows that a mix took from each of its `children`.
        starts, start_seconds: Its worker processes that began after the pipeline's first row, and
            the time that each took to be ready, summed.
        paced_seconds: The time that its calls waited for a rate limit or a server's pause.
        steps: The names of its functions, with none fused.
        cacheable_steps: How many of those could be below a cache, if they are not already.
        scalable_samples: How often its latest image was looked at, and how often ``scaled_decode``
            would have shrunk that.
    """

    id: int
    name: str
    functions: list[str]
    children: list[int]
    inline: bool
    is_parallel: bool
    is_async: bool
    is_tuned: bool
    workers: int
    total: OpStatistics = NOTHING
    steady: OpStatistics = NOTHING
    step_seconds: dict[str, float] = field(default_factory=dict)
    spans: list[Span] = field(default_factory=list)
    executor: str = "thread"
    away_seconds: float = 0.0
    away_cpu: float = 0.0
    hits: int = 0
    misses: int = 0
    part_rows: list[int] = field(default_factory=list)
    starts: int = 0
    start_seconds: float = 0.0
    paced_seconds: float = 0.0
    steps: list[str] = field(default_factory=list)
    cacheable_steps: int = 0
    scalable_samples: list[int] = field(default_factory=lambda: [0, 0])

    @property
    def label(self) -> str:
        return f"{self.name}(id={self.id})"

    @property
    def role(self) -> Role | None:
        """As the ops of its name declare it. A saved profile has only the name."""
        import_all("streamds.operators")
        for module in ("devices.transfer", "compat.torch_loader.node"):  # They are imported on use.
            importlib.import_module(f"streamds.{module}")
        return next((k.role for k in subclasses(Node) if k.role and k.name == self.name), None)

    @property
    def is_remote(self) -> bool:
        """Whether its functions run outside this process, and so outside its GIL."""
        return self.executor not in ("thread", "thread pool")

    @property
    def work_on_rows(self) -> float:
        """`steady`'s work, less the waits for workers to start."""
        return max(self.steady.work - self.start_seconds, 0)

    @property
    def cpu_here(self) -> float:
        """The part of `steady`'s CPU that this process used."""
        return max(self.steady.cpu - (self.away_cpu if self.is_remote else 0), 0)


class Moment(NamedTuple):
    """One point of a timeline. The lists have an entry for each op.

    `steps`, `waited`, `process_cpu` and `cpu` are running totals. `worst_wait` is the longest
    single wait since the moment before.
    """

    time: float
    steps: int
    waited: float
    worst_wait: float
    process_cpu: float
    resident_megabytes: float
    rows: list[int]
    capacity: list[int]
    cpu: list[float]

    def fullness(self, index: int) -> float:
        """The share of an op's queue that is taken."""
        return self.rows[index] / max(self.capacity[index], 1)


@dataclass
class PipelineProfile:
    """Every iterator with the same sources and ops. From `waited` on, start-up is left out.

    Attributes:
        waited: Time that the consumer spent waiting for rows.
        consumed: Time that it spent between rows of an epoch.
        process_cpu: The whole process's CPU time over `observed` seconds.
        children_cpu: That of the processes it started.
        gil_held: How many of `gil_probes` found the GIL taken.
        waits: The latest waits, as (when it began, how long it took).
        latency: For a service, percentiles of the time that its latest callers waited.
    """

    ops: list[OpProfile]
    iterators: int = 0
    steps: int = 0
    startup: float = 0.0
    waited: float = 0.0
    consumed: float = 0.0
    observed: float = 0.0
    process_cpu: float = 0.0
    children_cpu: float = 0.0
    gil_probes: int = 0
    gil_held: int = 0
    timeline: list[Moment] = field(default_factory=list)
    waits: list[tuple[float, float]] = field(default_factory=list)
    latency: dict[str, float] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return self.waited + self.consumed

    @property
    def is_too_short(self) -> bool:
        return self.steps - 1 < _FEWEST_STEPS or self.seconds < _FEWEST_SECONDS

    def op(self, op_id: int) -> OpProfile:
        return self.ops[op_id - self.ops[0].id]


@dataclass
class Profile:
    cores: int
    pipelines: list[PipelineProfile]
    rank: int = 0
    ranks: int = 1

    def to_json(self) -> str:
        return json.dumps({FORMAT_KEY: FORMAT, **dataclasses.asdict(self)})

    @classmethod
    def from_dict(cls, saved: Any) -> "Profile":
        if not isinstance(saved, dict):
            raise InputError("the profile is damaged: it is not a JSON object")
        if saved.get(FORMAT_KEY) not in _READ_FORMATS:
            raise InputError(
                f"the profile has format {saved.get(FORMAT_KEY)!r}, and this version of streamds "
                f"reads up to format {FORMAT}; upgrade streamds"
            )
        with refusing_damage():
            rank, ranks = saved.get("rank", 0), saved.get("ranks", 1)
            if not all(type(each) is int and 0 <= each <= _MOST_RANKS for each in (rank, ranks)):
                raise ValueError("its rank is not a whole number")  # It goes into file names.
            return cls(saved["cores"], list(map(_pipeline_from, saved["pipelines"])), rank, ranks)


@contextmanager
def refusing_damage() -> Iterator[None]:
    """For code that works on a saved profile, whose values may be of any type."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise InputError(f"the profile is damaged: {error!r}") from None


def _pipeline_from(saved: dict[str, Any]) -> PipelineProfile:
    pipeline = PipelineProfile(**saved)
    pipeline.ops = [OpProfile(**op) for op in saved["ops"]]
    pipeline.timeline = list(map(Moment._make, pipeline.timeline))
    pipeline.waits = [(began, seconds) for began, seconds in pipeline.waits]
    for op in pipeline.ops:
        op.total, op.steady = OpStatistics._make(op.total), OpStatistics._make(op.steady)
        op.spans = list(map(Span._make, op.spans))
    return pipeline
