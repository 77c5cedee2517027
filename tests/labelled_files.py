"""Writers of small MNIST, CIFAR and MindRecord files."""

import gzip
import json
import struct

import msgpack
import numpy as np


def idx_bytes(array):
    header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def write_mnist(folder, part="train", count=10, *, seed=0, separator="-", ending="", zipped=False):
    """Gives the images and labels as they should be read."""
    random = np.random.default_rng(seed)
    images = random.integers(0, 256, (count, 28, 28), np.uint8)
    labels = random.integers(0, 10, count, np.uint32)
    folder.mkdir(exist_ok=True)
    for kind, array in (("images", images), ("labels", labels)):
        data = gzip.compress(idx_bytes(array), mtime=0) if zipped else idx_bytes(array)
        (folder / f"{part}-{kind}{separator}idx{array.ndim}-ubyte{ending}").write_bytes(data)
    return images[..., np.newaxis], labels


def write_cifar(path, count=10, label_count=1, seed=0):
    """Gives the images, and the labels with a column for each kind."""
    random = np.random.default_rng(seed)
    images = random.integers(0, 256, (count, 32, 32, 3), np.uint8)
    labels = random.integers(0, 10, (count, label_count), np.uint8)
    planes = images.transpose(0, 3, 1, 2).reshape(count, 3072)
    path.write_bytes(np.hstack([labels, planes]).tobytes())
    return images, labels


def write_mindrecord_set(path, schema, files, **options):
    """One file, numbered from 0, for each list of rows in `files`."""
    paths = [path.with_name(f"{path.name}{number}") for number in range(len(files))]
    for each, rows in zip(paths, files, strict=True):
        write_mindrecord(each, schema, rows, names=[p.name for p in paths], **options)
    return paths


def write_mindrecord(path, schema, rows, *, names=None, group_rows=4, version="3.0"):
    """Each row group gets a blob page, and each two groups share a raw page."""
    blobs = [n for n, f in sorted(schema.items()) if "shape" in f or f["type"] == "bytes"]
    groups = [rows[start : start + group_rows] for start in range(0, len(rows), group_rows)]
    pages, raws = [], []
    for number, group in enumerate(groups):
        first = number * group_rows
        facts = {"page_type_id": number, "start_row_id": first, "end_row_id": first + len(group)}
        body = _framed(_blob(row, schema, blobs, version) for row in group)
        pages.append(({"page_type": "BLOB_DATA", **facts}, body))
        scalars = ({n: row[n] for n in schema if n not in blobs} for row in group)
        raws.append((number, _framed(map(msgpack.packb, scalars))))
        if len(raws) == 2 or number == len(groups) - 1:
            offsets = (0, len(raws[0][1]))
            ids = [{"id": n, "offset": at} for (n, _), at in zip(raws, offsets, strict=False)]
            body = b"".join(raw for _, raw in raws)
            pages.append(({"page_type": "RAW_DATA", "row_group_ids": ids}, body))
            raws = []
    header_size, page_size = 1024 + 160 * len(pages), max([8, *(len(b) for _, b in pages)])
    names = names or [path.name]
    header_size += sum(len(name) + 4 for name in names)
    listed = [{**page, "page_id": n, "page_size": len(b)} for n, (page, b) in enumerate(pages)]
    header = {
        "header_size": header_size,
        "page_size": page_size,
        "page": listed or None,
        "schema": [{"blob_fields": blobs, "schema": schema}],
        "shard_addresses": names,
        "shard_id": names.index(path.name),
        "version": version,
    }
    data = _framed([json.dumps(header).encode()])
    for number, (_, body) in enumerate(pages):
        data = data.ljust(header_size + number * page_size, b"\0") + body
    path.write_bytes(data)
    return path


def edit_mindrecord_header(path, edit):
    data = path.read_bytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    edit(header)
    edited = _framed([json.dumps(header).encode()])
    path.write_bytes(edited + data[len(edited) :])


def _framed(parts):
    return b"".join(struct.pack("<Q", len(part)) + part for part in parts)


def _blob(row, schema, names, version):
    parts = [_field_bytes(row[name], schema[name]["type"], version) for name in names]
    return parts[0] if len(parts) == 1 else b"".join(struct.pack(">Q", len(p)) + p for p in parts)


def _field_bytes(value, kind, version):
    if kind == "bytes":
        return value
    if kind.startswith("float") or version == "2.0":
        return np.asarray(value, kind).tobytes()
    numbers = np.ravel(value).tolist()
    table, body = bytearray(-(-len(numbers) // 4)), b""
    for index, number in enumerate(numbers):
        code = next(c for c in range(4) if -(2 ** (8 * 2**c - 1)) <= number < 2 ** (8 * 2**c - 1))
        table[index // 4] |= code << (6 - 2 * (index % 4))
        body += number.to_bytes(2**code, "little", signed=True)
    return struct.pack(">I", len(numbers)) + table + body
