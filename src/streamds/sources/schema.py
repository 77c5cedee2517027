"""Schema, beside the datasets that take one."""

from streamds.formats.schema import Schema

__all__ = ["Schema"]
