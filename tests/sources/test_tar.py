import bz2
import gzip
import io
import lzma
import random
import tarfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds.formats.errors import FormatError
from streamds.formats.tar import read_members
from streamds.formats.unpacking import Unpacked, open_unpacked
from streamds.formats.webdataset import sample_groups
from tests.support import rows, rows_then_error, values

END = bytes(1024)
ROW_BYTES = 4 * 512


def header(name, size=0, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


def member(name, data=b"x", kind=tarfile.REGTYPE):
    return header(name, len(data), kind) + data + bytes(-len(data) % 512)


def samples(count):
    return b"".join(member(f"{n}.bin") + member(f"{n}.cls", b"%d" % n) for n in range(count))


def packed(files, tar_format):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tar_format) as archive:
        for name, data in files:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def dataset(tmp_path):
    def write(*archives, **options):
        for number, archive in enumerate(archives):
            (tmp_path / f"{number}.tar").write_bytes(archive)
        return ds.TarDataset(tmp_path / "*.tar", shuffle=False, **options)

    return write


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_files_that_share_a_key_form_a_row(dataset, compress):
    files = {"seg.PNG": b"\0\1\0", "cls": b"-7\r\n", "txt": "\ufeffcafé\n".encode(), "bin": b""}
    first = b"".join(member(f"v1.0/a.{name}", data) for name, data in files.items())
    second = b"".join(member(f"b.{name}", data) for name, data in reversed(files.items()))
    data = dataset(compress(first + second + END))
    assert data.get_dataset_size() == 2
    for key, row in zip(["v1.0/a", "b"], rows(data), strict=True):
        assert list(row) == ["__key__", "seg.png", "cls", "txt", "bin"]
        assert [cell.tolist() for cell in row.values()] == [key, [0, 1, 0], -7, "café\n", []]
        assert (row["seg.png"].dtype, row["cls"].dtype) == (np.uint8, np.int64)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(["a.x", "é.x", "d" * 120 + "/f.x"]), st.binary())),
    st.sampled_from([tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
)
def test_it_reads_what_tarfile_writes(files, tar_format):
    archive = packed(files, tar_format)
    members = read_members(Unpacked(io.BytesIO(archive), len(archive)), lambda name: True)
    assert [(each.name, each.load()) for each in members] == files


def test_an_extended_header_overrides_the_name_and_the_size(dataset):
    archive = member("pax", b"14 path=a.txt\n9 size=2\n", tarfile.XHDTYPE) + header("short")
    assert values(dataset(archive + b"hi".ljust(512, b"\0") + END, columns_list=["txt"])) == ["hi"]


def test_folders_and_strays_are_not_data(dataset):
    strays = ["./._a.bin", ".DS_Store", "__MACOSX/a.bin", "Thumbs.db"]
    archive = header("./", kind=tarfile.DIRTYPE) + member("./a.bin")
    archive += b"".join(map(member, strays)) + member("./a.cls", b"1") + END
    (row,) = rows(dataset(END, archive))
    assert list(row) == ["__key__", "bin", "cls"]


def test_columns_list_picks_and_orders_and_ignores_the_rest(dataset):
    archive = member("README") + samples(2) + member("1.extra") + END
    data = dataset(archive, columns_list=["cls", "__key__"])
    assert [[cell.tolist() for cell in row] for row in data] == [[0, "0"], [1, "1"]]


def test_bytes_can_be_changed_in_place(dataset):
    data = dataset(samples(2) + END, columns_list=["bin"]).map(lambda x: np.add(x, 1, out=x))
    assert values(data) == [[ord("y")]] * 2


def test_shards_take_whole_files_or_equal_rows(dataset):
    archives, shard = (samples(3) + END, samples(1) + END), {"num_shards": 2, "shard_id": 1}
    assert values(dataset(*archives, **shard)) == ["0"]
    assert values(dataset(*archives, **shard, shard_equal_rows=True)) == ["2", "0"]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("more", [0, 100, 512, 513, 1024, 1536])
def test_a_cut_archive_gives_its_whole_rows_and_then_an_error(dataset, compress, more):
    delivered, error = rows_then_error(dataset(compress(samples(10)[: 7 * ROW_BYTES + more])))
    assert [int(row["cls"]) for row in delivered] == list(range(7))
    assert error.row == 7
    assert error.file.endswith("0.tar")
    assert "cut short" in str(error)
    assert "offset" in str(error)


def test_a_wrong_gzip_checksum_is_an_error(dataset):
    archive = bytearray(gzip.compress(samples(2) + END))
    archive[-8] ^= 1
    assert "CRC" in str(rows_then_error(dataset(archive))[1])


BAD_ENDS = {
    "next to each other": member("a.bin") + member("b.bin") + member("a.cls"),
    "has the files ['bin', 'cls', 'x']": member("a.bin") + member("a.cls") + member("a.x"),
    "'bin' twice": member("a.bin") + member("a.cls", b"1") + member("a.bin"),
    "one integer": member("a.bin") + member("a.cls", b"cat"),
    "is a link": header("a.bin", kind=tarfile.LNKTYPE) + member("a.cls", b"1"),
    "sparse": member("pax", b"22 GNU.sparse.major=1\n", tarfile.XHDTYPE) + samples(1),
    "no extension": member("README"),
    "a header is damaged": b"?" + member("a.bin")[1:],
    "ends inside 'a.bin'": header("a.bin", 2**29),
    "the limit is 1073741824": header("a.bin", 2**60),
    "the limit is 1048576": header("name", 2**21, tarfile.GNUTYPE_LONGNAME),
    "size is negative": header("a.bin", -512),
    "extended header is damaged": member("pax", b"0 path=a\n", tarfile.XHDTYPE),
    "follows the end marker": END + samples(1),
}


@pytest.mark.parametrize("message", BAD_ENDS)
def test_a_bad_member_comes_after_the_good_rows(dataset, message):
    delivered, error = rows_then_error(dataset(samples(3) + BAD_ENDS[message] + END))
    assert (len(delivered), error.row) == (3, 3)
    assert message in str(error)


@pytest.mark.parametrize(
    ("archive", "message"),
    [
        (b"text\n" * 200, "not a tar archive"),
        (END, "no rows"),
        (member("a.txt", b"\xe9") + END, "not UTF-8"),
        (b"".join(header(f"a.{n}.jpg") for n in range(1025)) + END, "more than 1024 files"),
    ],
    ids=["text", "empty", "cp1252", "one key"],
)
def test_an_archive_with_no_usable_row_says_why(dataset, archive, message):
    with pytest.raises(ds.PipelineError, match=message):
        rows(dataset(archive))


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_mutated_archives_give_only_clean_errors(tmp_path, compress):
    files = [(f"é{n}.{extension}", b"12") for n in range(2) for extension in ("txt", "cls")]
    clean = compress(packed(files, tarfile.PAX_FORMAT))
    used = [index for index, byte in enumerate(clean) if byte]
    path, draw, refused = tmp_path / "a", random.Random(0), 0
    for _ in range(150):
        data = bytearray(clean)
        data[draw.choice(used)] = draw.randrange(256)
        path.write_bytes(data)
        try:
            with open_unpacked(path) as file:
                for group in sample_groups(file, (), ["txt", "cls"], allow_others=False):
                    list(group.blocks(None))
        except FormatError:
            refused += 1
    assert refused > 100
