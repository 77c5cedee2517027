"""From a ``device`` argument to a Device."""

from typing import Any

from streamds.core import checks
from streamds.devices.base import Device


def device_for(given: Any) -> Device:
    if isinstance(given, Device):
        return given
    raise checks.wrong_type("device", "a streamds.Device", given)
