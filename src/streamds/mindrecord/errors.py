"""The exceptions that programs written for ``mindspore.mindrecord`` catch by name."""


class MindRecordException(Exception):
    """The base of this module's exceptions. A fault in rows or files is a RuntimeError instead."""


class ParamValueError(MindRecordException, ValueError):
    """A file name, a count or a flag is not allowed. It is also a ValueError."""


class ParamTypeError(MindRecordException, TypeError):
    """Rows or names of fields are not in a list, or are of another type. It is also a TypeError."""


class MRMInvalidSchemaError(MindRecordException, ValueError):
    """A schema has a name, a type or a key that is not allowed. It is also a ValueError."""


class MRMBuildSchemaError(MindRecordException, ValueError):
    """A schema has a shape that is not allowed. It is also a ValueError."""


class MRMAddSchemaError(MindRecordException):
    """The writer already has a schema."""


class MRMGetMetaError(MindRecordException):
    """`add_index` was called before `add_schema`."""


class MRMDefineIndexError(MindRecordException, ValueError):
    """A field of bytes or of arrays was to be indexed. It is also a ValueError."""
