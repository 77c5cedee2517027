"""Settings that ported scripts call and that have no effect here. Each is checked and kept."""

from typing import Any

from streamds.core import checks

_values: dict[str, Any] = {}


def set_auto_num_workers(enable: bool) -> None:
    """No effect."""
    _values["auto_num_workers"] = checks.flag("enable", enable)


def get_auto_num_workers() -> bool:
    """What was set."""
    return _values.get("auto_num_workers", False)


def set_autotune_interval(interval: int) -> None:
    """No effect."""
    _values["autotune_interval"] = checks.integer("interval", interval, 0)


def get_autotune_interval() -> int:
    """What was set."""
    return _values.get("autotune_interval", 0)


def set_enable_autotune(enable: bool, filepath_prefix: None = None) -> None:
    """No effect."""
    checks.unsupported("filepath_prefix", filepath_prefix, "no tuned pipeline is saved")
    _values["enable_autotune"] = checks.flag("enable", enable)


def get_enable_autotune() -> bool:
    """What was set."""
    return _values.get("enable_autotune", False)


def set_fast_recovery(fast_recovery: bool) -> None:
    """No effect."""
    _values["fast_recovery"] = checks.flag("fast_recovery", fast_recovery)


def get_fast_recovery() -> bool:
    """What was set."""
    return _values.get("fast_recovery", True)


def set_numa_enable(numa_enable: bool) -> None:
    """No effect."""
    _values["numa_enable"] = checks.flag("numa_enable", numa_enable)


def get_numa_enable() -> bool:
    """What was set."""
    return _values.get("numa_enable", False)
