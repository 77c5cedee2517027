"""A profile in the Trace Event Format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator
from typing import Any

from streamds.profiler.profile import PipelineProfile, Profile

_CONSUMER = "consumer"


def render_trace(profile: Profile) -> str:
    events = [
        event | {"pid": number}
        for number, pipeline in enumerate(profile.pipelines, 1)
        for event in _events(number, pipeline)
    ]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})


def _events(number: int, pipeline: PipelineProfile) -> Iterator[dict[str, Any]]:
    threads = dict.fromkeys([_CONSUMER, *(span.thread for op in pipeline.ops for span in op.spans)])
    ids = {thread: tid for tid, thread in enumerate(threads, 1)}

    def slice_of(name: str, thread: str, began: float, seconds: float) -> dict[str, Any]:
        return {
            "ph": "X",
            "name": name,
            "tid": ids[thread],
            "ts": began * 1e6,
            "dur": seconds * 1e6,
        }

    yield {"ph": "M", "name": "process_name", "args": {"name": f"Pipeline {number}"}}
    for thread, tid in ids.items():
        yield {"ph": "M", "name": "thread_name", "tid": tid, "args": {"name": thread}}
    for began, seconds in pipeline.waits:
        yield slice_of("waiting for a row", _CONSUMER, began, seconds)
    for index, op in enumerate(pipeline.ops):
        yield from (slice_of(op.label, *span) for span in op.spans)
        for moment in () if op.inline else pipeline.timeline:
            rows = {"rows": moment.rows[index]}
            yield {"ph": "C", "name": f"{op.label} queue", "ts": moment.time * 1e6, "args": rows}
    for moment in pipeline.timeline:
        memory = {"MB": moment.resident_megabytes}
        yield {"ph": "C", "name": "memory", "ts": moment.time * 1e6, "args": memory}
