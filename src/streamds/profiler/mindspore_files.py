"""The first pipeline's trace, in the files that MindSpore writes."""

import json
import os
from collections.abc import Iterator
from typing import Any

from streamds.core.files import write_atomically
from streamds.profiler.trace import Sample, Trace, milliseconds
from streamds.profiler.utilization import machine_percent, op_percent, process_percent
from streamds.runtime.stage import Stage

_OP_TYPES = {
    "Cifar10": "Cifar",
    "Cifar100": "Cifar",
    "CSV": "Csv",
    "DeviceQueue": "DataQueue",
    "NumpySlices": "Generator",
    "Padded": "Generator",
    "TFRecord": "TFReader",
}
_KINDS = {"user": "user", "sys": "system"}

_Intervals = list[tuple[Sample, Sample]]


def write_mindspore_files(folder: str, trace: Trace, interval: int, rank: int) -> None:
    intervals = trace.intervals(until=milliseconds())
    for name, content in [
        ("pipeline_profiling", _queues(trace, intervals)),
        ("minddata_cpu_utilization", _cpu(trace, intervals)),
    ]:
        with write_atomically(os.path.join(folder, f"{name}_{rank}.json")) as file:
            file.write(json.dumps(content | {"sampling_interval": interval}).encode())
    has_device = trace.channel is not None
    for name, applies in [("dataset_iterator", not has_device), ("device_queue", has_device)]:
        steps_path = os.path.join(folder, f"{name}_profiling_{rank}.txt")
        if applies and len(trace.steps):
            with write_atomically(steps_path) as file:
                file.writelines(_step_lines(trace))
        elif os.path.exists(steps_path):  # An earlier run's would pass for this one's.
            os.remove(steps_path)


def _queues(trace: Trace, intervals: _Intervals) -> dict[str, Any]:
    stages = trace.probes.stages

    def entries(stage: Stage) -> Iterator[dict[str, Any]]:
        queues = [sample.queues[stage.info.id - stages[0].info.id] for _, sample in intervals]
        queue = {"length": max(q.capacity for q in queues), "size": [q.rows for q in queues]}
        is_sink = trace.channel is not None and stage is stages[0]
        entry = {
            "op_id": stage.info.id,
            "op_type": _OP_TYPES.get(stage.node.name, stage.node.name) + "Op",
            "num_workers": stage.workers.concurrency,
            "metrics": None if stage.node.inline or is_sink else {"output_queue": queue},
        }
        yield entry | ({"children": [s.info.id for s in stage.inputs]} if stage.inputs else {})
        for below in reversed(stage.inputs):
            yield from entries(below)

    loop = {
        "op_id": 0,
        "op_type": "EpochCtrlOp",
        "num_workers": 1,
        "metrics": None,
        "children": [1],
    }
    return {"op_info": [*([loop] if trace.probes.has_epoch_loop else []), *entries(stages[0])]}


def _cpu(trace: Trace, intervals: _Intervals) -> dict[str, Any]:
    def utilization(percent: Any, kinds: dict[str, str], *more: Any) -> dict[str, list[int]]:
        return {
            f"{name}_utilization": [percent(*pair, kind, *more) for pair in intervals]
            for name, kind in kinds.items()
        }

    readings = [sample.machine for _, sample in intervals]
    op_ids = range(len(trace.probes.stages) + trace.probes.has_epoch_loop)
    switches = [b.machine.context_switches - a.machine.context_switches for a, b in intervals]
    return {
        "cpu_processor_num": os.cpu_count(),
        "time_stamp": [int(sample.time) for _, sample in intervals],
        "device_info": {
            **utilization(machine_percent, _KINDS | {"io": "io", "idle": "idle"}),
            "context_switch_count": switches,
            "runnable_process": [each.runnable for each in readings],
        },
        "process_info": utilization(process_percent, _KINDS),
        "op_info": [
            {"op_id": op_id, "metrics": utilization(op_percent, _KINDS, trace.stage_index(op_id))}
            for op_id in op_ids
        ],
        "process_memory_info": {
            f"{name}_mbytes": [getattr(each, name) for each in readings]
            for name in ("vss", "rss", "pss")
        },
        "system_memory_info": {
            "total_sys_memory_mbytes": [each.total_memory for each in readings],
            "available_sys_memory_mbytes": [each.available_memory for each in readings],
            "used_sys_memory_mbytes": [r.total_memory - r.available_memory for r in readings],
        },
    }


def _step_lines(trace: Trace) -> Iterator[bytes]:
    step = trace.dropped_steps
    for block in trace.steps.blocks():
        for time, wait, size, capacity, push in block.tolist():
            step += 1
            # Push, batch and pipeline time, then the queue.
            yield b"0 1 %d %d %d\n0 2 %d %d %d\n0 0 %d %d %d\n1 %d %d %d %d\n" % (
                *(step, push, time),
                *(step, wait, time),
                *(step, int(wait) - int(push), time),
                *(capacity, step, size, time),
            )
