"""Every streamed format can restart at any group, and can convert only some of its rows."""

import bz2
import gzip
import io
import json
import random
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamds as ds
from streamds.core.cells import Boxed
from streamds.core.columns import cells_of
from streamds.core.errors import InputError
from streamds.formats import blocks, parquet, unpacking
from streamds.formats.errors import FormatError
from streamds.formats.tfrecord import reader
from tests.tfrecords import example, floats, framed, ints, texts

ROWS = 30
WORDS = ["a", "café", "上不一🙂", " ", "x\x0cy\u2028", "long " * 20]


def joined(lines, draw, encoding="utf-8", marks=("", "", "\ufeff")):
    breaks = ["\n", "\r\n", "\r", "\r\r\n", "\n\n\n"]
    content = "".join(draw.choice(marks) + line + draw.choice(breaks) for line in lines)
    return (content.rstrip("\r\n") + draw.choice(["", "\n", "\n\x1a"])).encode(encoding)


def text_file(draw, encoding="utf-8"):
    return joined(draw.choices(WORDS, k=ROWS), draw, encoding)


def legacy_text_file(draw):
    return joined(draw.choices(["a", "你好", "好" * 50], k=ROWS), draw, "gbk", [""])


def json_file(draw):
    records = (
        {"n": n, "s": word, "l": [word] * (n % 3), "d": {"k": draw.choice([None, word])}}
        for n, word in enumerate(draw.choices(WORDS, k=ROWS))
    )
    lines = (json.dumps(each, ensure_ascii=False) + draw.choice(["", "\n "]) for each in records)
    return joined(lines, draw)


def csv_file(draw, encoding="utf-8", head=("sep=;", "n;s;")):
    fields = [*WORDS, '"a;\r\n\n""b"', '"\rsep=,\n"', "x;"]
    rows = (f"{n};{draw.choice(fields if head else fields[:-1])}" for n in range(ROWS))
    return joined([*head, *rows], draw, encoding)


def tar_file(draw, tar_format=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tar_format) as archive:
        for n in range(ROWS):
            key = draw.choice(["", "./", "é/", "a//", "d" * 120 + "/"]) + str(n)
            files = {f"{key}.txt": draw.choice(WORDS), f"._{n}.txt": "", f"{key}.cls": str(n)}
            for name, content in {**files, f"{key}.bin": "x" * draw.randrange(99)}.items():
                info = tarfile.TarInfo(name)
                info.size = len(content.encode())
                archive.addfile(info, io.BytesIO(content.encode()))
            folder = tarfile.TarInfo("é")
            folder.type = tarfile.DIRTYPE
            archive.addfile(folder)
    return buffer.getvalue()


def tfrecord_file(draw):
    return framed(
        *(
            example(n=ints(n, 2**n), f=floats(*[0.5] * draw.randint(1, 2)), s=texts(word.encode()))
            for n, word in enumerate(draw.choices(WORDS, k=ROWS))
        )
    )


def parquet_file(draw):
    words, buffer = draw.choices(WORDS, k=ROWS), io.BytesIO()
    pairs = pa.array([[word, "b"] for word in words], pa.list_(pa.string(), 2))
    columns = {
        "n": range(ROWS),
        "s": pa.array(words).dictionary_encode(),
        "l": [[n] * draw.randint(1, 2) for n in range(ROWS)],
        "d": [{"k": draw.choice([None, word]), "l": [word]} for word in words],
        "t": pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.string(), [2]), pairs),
    }
    if int(pa.__version__.partition(".")[0]) >= 21:  # Earlier ones cannot write views.
        columns["v"] = pa.array(words, pa.string_view())
    pq.write_table(pa.table(columns), buffer, row_group_size=11)
    return buffer.getvalue()


NO_HEADER = {"field_delim": ";", "column_names": ["n", "s"]}
FORMATS = {
    "text": (text_file, ds.TextFileDataset, {}),
    "text in utf-16": (lambda draw: text_file(draw, "utf-16"), ds.TextFileDataset, {}),
    "text in gbk": (legacy_text_file, ds.TextFileDataset, {"encoding": "gbk"}),
    "json": (json_file, ds.JsonLinesDataset, {}),
    "csv": (csv_file, ds.CSVDataset, {"column_defaults": [0]}),
    "csv in utf-32": (lambda draw: csv_file(draw, "utf-32"), ds.CSVDataset, {}),
    "csv with no header": (lambda draw: csv_file(draw, head=()), ds.CSVDataset, NO_HEADER),
    "pax tar": (tar_file, ds.TarDataset, {}),
    "gnu tar": (lambda draw: tar_file(draw, tarfile.GNU_FORMAT), ds.TarDataset, {}),
    "ustar": (lambda draw: tar_file(draw, tarfile.USTAR_FORMAT), ds.TarDataset, {}),
    "tfrecord": (tfrecord_file, ds.TFRecordDataset, {}),
    "parquet": (parquet_file, ds.ParquetDataset, {}),
}
CASES = [(name, bytes) for name in FORMATS]
CASES += [(name, gzip.compress) for name in FORMATS if name != "parquet"]
CASES += [("json", bz2.compress)]
every_case = pytest.mark.parametrize(("name", "compress"), CASES)


@pytest.fixture(autouse=True)
def small_groups_and_reads(monkeypatch):
    for module in (blocks, parquet, reader):
        monkeypatch.setattr(module, "BLOCK_ROWS", 4)
        monkeypatch.setattr(module, "BLOCK_BYTES", 600)
    read = unpacking.Unpacked.read
    monkeypatch.setattr(unpacking.Unpacked, "read", lambda self, count=37: read(self, count))


def source_of(name, location):
    _, dataset, options = FORMATS[name]
    source = dataset(location, **options)._node
    source.find_columns()
    return source, source.selection.files[0]


def written(folder, name, compress=bytes, seed=0):
    (folder / "file").write_bytes(compress(FORMATS[name][0](random.Random(seed))))
    return source_of(name, folder / "file")


def exactly(cell):
    if isinstance(cell, dict):
        return {key: exactly(each) for key, each in cell.items()}
    if isinstance(cell, Boxed):
        return repr(cell.value)
    return None if cell is None else (cell.dtype, cell.shape, cell.tobytes())


def rows_of(column_blocks):
    for block in column_blocks:
        for cells in zip(*map(cells_of, block.values()), strict=True):
            yield list(map(exactly, cells))


def read(source, path, place=()):
    """Each group with its rows in place of its function, and the fault after them, if any."""
    groups = []
    try:
        for group in source.read_groups(path, place):
            groups.append(group._replace(blocks=[]))
            for row in rows_of(group.blocks(None)):
                groups[-1].blocks.append(row)
    except FormatError as error:
        return groups, (str(error), error.record, error.offset)
    return groups, None


def check_restarts(source, path):
    groups, fault = read(source, path)
    for index, group in enumerate(groups):
        assert group.first == sum(each.rows for each in groups[:index])
        assert read(source, path, group.place) == (groups[index:], fault)
    return groups, fault


@every_case
@pytest.mark.parametrize("seed", range(3))
def test_a_restart_at_any_group_gives_the_same_rest(tmp_path, name, compress, seed):
    source, path = written(tmp_path, name, compress, seed)
    groups, fault = check_restarts(source, path)
    assert fault is None
    assert len(groups) > 5
    assert all(0 < group.rows == len(group.blocks) for group in groups)
    assert sum(group.rows for group in groups) == source.count_rows(path) == ROWS


@pytest.mark.parametrize("name", ["text", "csv", "pax tar", "tfrecord", "parquet"])
def test_a_remote_file_restarts_at_the_same_places(tmp_path, web, name):
    local = read(*written(tmp_path, name))
    assert check_restarts(*source_of(name, f"{web.url}/file")) == local


@every_case
def test_a_restart_meets_the_same_fault(tmp_path, name, compress):
    source, path = written(tmp_path, name, compress)
    clean, draw, faults = (tmp_path / "file").read_bytes(), random.Random(0), 0
    for _ in range(4):
        at = draw.randrange(len(clean) // 3, len(clean) * 3 // 4)
        rest = clean[at + 4 :] * draw.randrange(2)
        (tmp_path / "file").write_bytes(clean[:at] + b"\xdc\xdc\xff\xff" + rest)
        groups, fault = check_restarts(source, path)
        if fault and groups:
            assert fault[1] == sum(len(group.blocks) for group in groups)
        faults += bool(fault)
    assert faults


@every_case
def test_picked_rows_have_the_same_cells(tmp_path, name, compress):
    source, path = written(tmp_path, name, compress)
    whole, draw = read(source, path)[0], random.Random(0)
    for _ in range(4):
        for group, expected in zip(source.read_groups(path), whole, strict=True):
            rows = sorted(draw.sample(range(group.rows), draw.randint(0, group.rows)))
            picked = rows_of(group.blocks(np.array(rows, np.int64)))
            assert list(picked) == [expected.blocks[row] for row in rows]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("json", b'{"n": 0}\n{"n": 1}\n{"n": ]\n{"n": 3}\n'),
        ("csv", b"n,s\n0,a\n1,a\nx,a\n3,a\n"),
        (
            "tfrecord",
            framed(*(example(n=texts(b"w%d" % n)) for n in range(4))).replace(b"w2", b"??"),
        ),
    ],
    ids=["json", "csv", "tfrecord"],
)
def test_a_bad_row_is_an_error_only_when_it_is_picked(tmp_path, name, content):
    (tmp_path / "file").write_bytes(content)
    source, path = source_of(name, tmp_path / "file")
    for group in source.read_groups(path):
        assert len(list(rows_of(group.blocks(np.array([0, 3]))))) == 2
        with pytest.raises(FormatError) as caught:
            list(group.blocks(np.array([1, 2])))
    error = caught.value
    assert (str(error), error.record, error.offset) == read(source, path)[1]


@every_case
def test_a_damaged_place_is_refused(tmp_path, name, compress):
    source, path = written(tmp_path, name, compress)
    place = read(source, path)[0][2].place
    rest = place[1:]
    for damaged in [rest, (*place, 0), (-1, *rest), (0.5, *rest), (10**6, *rest), (2**70, *rest)]:
        with pytest.raises(InputError):
            next(source.read_groups(path, damaged))


@pytest.mark.parametrize(
    ("name", "content", "places"),
    [
        ("text", "\ufeffé\r\n\n".encode() * 5, [(0, 1, 0), (32, 9, 4)]),
        ("text", "é\n\n".encode("utf-16") * 5, [(0, 1, 0), (0, 9, 4)]),
        ("csv", b"n,s\n" + b'1,"\n"\n' * 5, [(4, 2, 0), (28, 10, 4)]),
        ("tfrecord", framed(example(n=ints(1))) * 5, [(0, 0), (120, 4)]),
        (
            "pax tar",
            b"".join(tarfile.TarInfo(f"é{n}.bin").tobuf() for n in range(5)) + bytes(1024),
            [(0, 0), (4 * 1536, 4)],
        ),
    ],
    ids=["utf-8", "utf-16", "csv", "tfrecord", "tar"],
)
def test_places_keep_the_meaning_that_saved_states_rely_on(tmp_path, name, content, places):
    (tmp_path / "file").write_bytes(content)
    assert [group.place for group in read(*source_of(name, tmp_path / "file"))[0]] == places


def test_a_parquet_place_is_a_row_group_and_a_row_in_it(tmp_path):
    pq.write_table(pa.table({"n": range(8)}), tmp_path / "file", row_group_size=6)
    groups, _ = read(*source_of("parquet", tmp_path / "file"))
    assert [group.place for group in groups] == [(0, 0), (0, 4), (1, 0)]
