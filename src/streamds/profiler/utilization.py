"""CPU use between two samples, in whole percent."""

from streamds.profiler.trace import Sample


def machine_percent(before: Sample, after: Sample, kind: str) -> int:
    """The whole machine's share of time in one state: user, system, io or idle."""
    spent = {
        name: getattr(after.machine, f"machine_{name}") - getattr(before.machine, f"machine_{name}")
        for name in ("user", "system", "io", "idle")
    }
    return _percent(spent[kind], sum(spent.values()))


def process_percent(before: Sample, after: Sample, kind: str) -> int:
    """Of one core, so it may exceed 100, as may `op_percent`."""
    spent = getattr(after.machine, f"process_{kind}") - getattr(before.machine, f"process_{kind}")
    return _percent(spent, (after.time - before.time) / 1000)


def op_percent(before: Sample, after: Sample, kind: str, index: int | None) -> int:
    spent = 0 if index is None else getattr(after, kind)[index] - getattr(before, kind)[index]
    return _percent(spent, (after.time - before.time) / 1000)


def _percent(part: float, whole: float) -> int:
    return max(round(100 * part / whole), 0) if whole > 0 else 0
