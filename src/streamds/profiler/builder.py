"""The profile of one pipeline while it is being gathered."""

import copy
import threading
import time
from collections import deque

import numpy as np

from streamds.profiler.profile import Moment, OpProfile, PipelineProfile
from streamds.profiler.thinned import Thinned
from streamds.runtime.counters import Span

_MOST_MOMENTS = 400
_MOST_SPANS = 2000
_MOST_LATENCIES = 100_000
_PERCENTILES = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}


class ProfileBuilder:
    """Every run of the pipeline adds to it, under its `lock`."""

    def __init__(self, ops: list[OpProfile], origin: float) -> None:
        self.profile = PipelineProfile(ops)
        self.origin = origin
        self.lock = threading.RLock()
        self.waits: deque[tuple[float, float]] = deque(maxlen=_MOST_SPANS)
        self.latencies: deque[float] = deque(maxlen=_MOST_LATENCIES)
        self.spans = [deque[Span](maxlen=_MOST_SPANS) for _ in ops]
        self.moments = Thinned[Moment](_MOST_MOMENTS, _merged)

    def snapshot(self) -> PipelineProfile:
        with self.lock:
            profile = copy.deepcopy(self.profile)
            profile.timeline = list(self.moments.items)
            profile.waits = [(began - self.origin, wait) for began, wait in self.waits.copy()]
            if latencies := self.latencies.copy():
                values = np.percentile(latencies, list(_PERCENTILES.values()), method="higher")
                profile.latency = dict(zip(_PERCENTILES, values.tolist(), strict=True))
            origin = self.origin + time.perf_counter() - time.monotonic()
            for op, spans in zip(profile.ops, self.spans, strict=True):
                op.spans = [span._replace(began=span.began - origin) for span in spans]
        return profile


def _merged(earlier: Moment, later: Moment) -> Moment:
    return later._replace(worst_wait=max(earlier.worst_wait, later.worst_wait))
