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


def set_debug_mode(debug_mode_flag: bool, debug_hook_list: None = None) -> None:
    """No effect: an error always names its op and row, and has your function's traceback."""
    if not isinstance(debug_hook_list, list | None):
        raise checks.wrong_type("debug_hook_list", "None", debug_hook_list)
    checks.unsupported("debug_hook_list", debug_hook_list or None, "add a function to the map")
    _values["debug_mode"] = checks.flag("debug_mode_flag", debug_mode_flag)


def get_debug_mode() -> bool:
    """What was set."""
    return _values.get("debug_mode", False)


def set_enable_autotune(enable: bool, filepath_prefix: str | None = None) -> None:
    """No effect: the tuner is always on, and saves no file."""
    if filepath_prefix is not None:
        checks.path("filepath_prefix", filepath_prefix)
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


def set_iterator_mode(do_copy: bool = False, parallel_convert: bool = False) -> None:
    """No effect: rows are safe to keep or change as they are, and cost nothing to convert."""
    _values["iterator_mode"] = {
        "do_copy": checks.flag("do_copy", do_copy),
        "parallel_convert": checks.flag("parallel_convert", parallel_convert),
    }


def get_iterator_mode() -> dict[str, bool]:
    """What was set."""
    return {"do_copy": False, "parallel_convert": False} | _values.get("iterator_mode", {})


def set_numa_enable(numa_enable: bool) -> None:
    """No effect."""
    _values["numa_enable"] = checks.flag("numa_enable", numa_enable)


def get_numa_enable() -> bool:
    """What was set."""
    return _values.get("numa_enable", False)
