"""Rows of every kind of field, and a short way to write them."""

import numpy as np

from streamds.mindrecord import FileReader, FileWriter

SCHEMA = {
    "label": {"type": "int32"},
    "big": {"type": "int64"},
    "single": {"type": "float32"},
    "double": {"type": "float64"},
    "text": {"type": "string"},
    "data": {"type": "bytes"},
    "ids": {"type": "int64", "shape": [-1]},
    "pairs": {"type": "int32", "shape": [-1, 2]},
    "box": {"type": "float32", "shape": [2, 2]},
}


def row(number):
    return {
        "label": number,
        "big": number - 2**63,
        "single": 0.1 * number,
        "double": number / 3,
        "text": "文" * number,
        "data": b"\xff\0" * number,
        "ids": np.array([number, -129, 2**15, -(2**31) - 1, 2**63 - 1]),
        "pairs": np.arange(-2, 2 * number, dtype=np.int32).reshape(-1, 2),
        "box": np.full((2, 2), number / 7, np.float32),
    }


def small_writer(path, schema=SCHEMA, *arguments, kind=FileWriter, **options):
    """With the smallest pages, so that a few rows fill several."""
    writer = kind(str(path), *arguments, **options)
    writer.set_header_size(2**14)
    writer.set_page_size(2**15)
    writer.add_schema(schema)
    return writer


def write(path, rows, schema=SCHEMA, *arguments, **options):
    writer = small_writer(path, schema, *arguments, **options)
    writer.write_raw_data(list(rows))
    writer.commit()


def read(path, **options):
    return list(FileReader(path, **options).get_next())


def exactly(rows):
    """Rows in a form in which == compares types and shapes too."""
    return [
        {
            name: (v.dtype, v.shape, v.tobytes())
            if isinstance(v, np.ndarray)
            else (type(v), repr(v))
            for name, v in each.items()
        }
        for each in rows
    ]
