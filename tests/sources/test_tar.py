import bz2
import gzip
import io
import json
import lzma
import random
import tarfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds.formats import blocks, webdataset_columns
from streamds.formats.errors import FormatError
from streamds.formats.tar import read_members
from streamds.formats.unpacking import Unpacked, open_unpacked
from streamds.formats.webdataset import Wanted, sample_groups
from streamds.sources.shared import file_stream
from tests.model import examples
from tests.sources.test_zstd import zstd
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


@pytest.mark.parametrize(
    "compress", [bytes, gzip.compress, bz2.compress, lzma.compress, zstd.compress]
)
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
    "'bin' twice": member("a.bin") + member("a.cls", b"1") + member("a.bin"),
    "one integer": member("a.bin") + member("a.cls", b"cat"),
    "is a link": header("a.bin", kind=tarfile.LNKTYPE) + member("a.cls", b"1"),
    "sparse": member("pax", b"22 GNU.sparse.major=1\n", tarfile.XHDTYPE) + samples(1),
    "no extension": member("notes"),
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
        (member("a.bin") + member("b.bin") + member("a.cls") + END, "next to each other"),
        (header("a.bin", 2**31) + END, "the limit is 1073741824"),
        (header("a.bin") * 1025 + END, "more than 1024 files"),
        (member("a.txt", b"\xe9") + END, "not UTF-8"),
        (b"".join(header(f"a.{n}.jpg") for n in range(1025)) + END, "more than 1024 files"),
    ],
    ids=["text", "empty", "apart", "huge", "repeats", "cp1252", "one key"],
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
                for group in sample_groups(file, (), Wanted(["txt", "cls"])):
                    list(group.blocks(None))
        except FormatError:
            refused += 1
    assert refused > 100


def named(*names):
    """An archive whose files hold their own names, or 7 for a label."""
    files = (member(name, b"7" if name.endswith("cls") else name.encode()) for name in names)
    return b"".join(files) + END


def plain(cell):
    if cell is None:
        return None
    cell = np.asarray(cell)
    return cell.tobytes().decode() if cell.dtype == np.uint8 else cell.item()


def table(data):
    return [{name: plain(cell) for name, cell in row.items()} for row in rows(data)]


@pytest.fixture
def short_look(monkeypatch):
    monkeypatch.setattr(webdataset_columns, "FIRST_BYTES", 0)
    monkeypatch.setattr(webdataset_columns, "FIRST_ROWS", 1)


def test_a_file_that_a_row_lacks_is_none(dataset):
    assert table(dataset(named("a.jpg", "a.cls", "b.jpg"), named("c.png", "c.cls"))) == [
        {"__key__": "a", "jpg": "a.jpg", "cls": 7, "png": None},
        {"__key__": "b", "jpg": "b.jpg", "cls": None, "png": None},
        {"__key__": "c", "jpg": None, "cls": 7, "png": "c.png"},
    ]


def test_a_column_of_several_extensions_takes_the_first_that_is_there(dataset):
    archive = named("a.jpg", "b.PNG", "c.png", "c.jpg", "d.txt")
    found = table(dataset(archive, columns_list=["jpg;png"]))
    assert found == [{"jpg;png": each} for each in ("a.jpg", "b.PNG", "c.jpg", None)]


def test_an_extension_that_comes_late_is_an_error_until_it_is_named(dataset, short_look):
    archive = named("a.jpg", "b.jpg", "c.png")
    delivered, error = rows_then_error(dataset(archive))
    assert (len(delivered), error.row) == (2, 2)
    assert "['png']" in str(error) and "columns_list" in str(error)
    assert table(dataset(archive, columns_list=["jpg;png"]))[2] == {"jpg;png": "c.png"}
    with pytest.warns(UserWarning, match=r"names \['png'\], but the first"):
        assert table(dataset(archive, columns_list=["png"]))[2] == {"png": "c.png"}


def test_a_column_that_no_row_has_is_an_error(dataset):
    with pytest.raises(ds.PipelineError, match=r"names \['jpeg'\].* only \['jpg'\]"):
        rows(dataset(named("a.jpg"), columns_list=["jpeg"]))


def test_files_that_lie_apart_are_an_error_even_when_skipping(dataset):
    ds.config.set_error_samples_mode(ds.ErrorSamplesMode.SKIP)
    data = dataset(named("a.jpg", "b.jpg", "a.cls", "b.cls"), columns_list=["jpg", "cls"])
    with pytest.raises(ds.PipelineError, match="next to each other"):
        rows(data)


def test_metadata_is_not_data(dataset):
    meta = ["__meta__", "./__index__", "__meta__/a.json", "d/__meta__.json", "README"]
    data = dataset(named(*meta, "a.jpg", *meta, "a.cls", "d/__init__.jpg", "d/__init__.cls"))
    assert [list(row.values())[::2] for row in table(data)] == [["a", 7], ["d/__init__", 7]]
    assert data.get_dataset_size() == 2


CLIPS = [f"clip.{n}.{extension}" for n in range(5) for extension in ("flac", "cls")]


@pytest.mark.parametrize(
    ("names", "columns_list"),
    [
        (CLIPS, None),
        (CLIPS, ["flac", "cls"]),
        (CLIPS[::2], None),
        (["ann.lee.jpg", "ann.lee.cls", "bo.ng.jpg", "bo.ng.cls"], None),
        (["paris.jpg", "st.louis.jpg"], None),
    ],
)
def test_dots_within_keys_are_named(dataset, names, columns_list):
    with pytest.raises(ds.PipelineError, match="first dot"):
        rows(dataset(named(*names), columns_list=columns_list))


def test_rows_that_each_look_like_several_are_warned_of(dataset):
    with pytest.warns(UserWarning, match="first dot"):
        assert len(rows(dataset(named(*CLIPS, *(f"x{name}" for name in CLIPS))))) == 2


@pytest.mark.parametrize(
    "names",
    [
        ["a.seg.png"],
        ["a.0.jpg", "a.1.jpg"],
        ["a.0.jpg", "a.1.jpg", "b.0.jpg", "b.1.jpg", "b.2.jpg"],
        ["a.rgb.jpg", "a.depth.png", "b.rgb.png", "b.depth.png"],
        ["a.json", *(f"a.{n}.jpg" for n in range(9))],
    ],
)
def test_views_of_a_sample_are_columns(dataset, names):
    cells = [list(row.values())[1:] for row in table(dataset(named(*names)))]
    assert sorted(cell for row in cells for cell in row if cell) == sorted(names)


SAMPLES = {
    "jpg": lambda n: member(f"{n}.jpg") + member(f"{n}.cls", b"%d" % n),
    "png": lambda n: member(f"{n}.cls", b"%d" % n) + member(f"{n}.png"),
    "alone": lambda n: member(f"{n}.jpg"),
    "bad label": lambda n: member(f"{n}.jpg") + member(f"{n}.cls", b"cat"),
    "bad twice": lambda n: member(f"{n}.jpg") + member(f"{n}.cls", b"1") + member(f"{n}.jpg"),
    "bad link": lambda n: header(f"{n}.jpg", kind=tarfile.SYMTYPE),
    "bad name": lambda n: member(f"{n}"),
}


@pytest.mark.filterwarnings("ignore:.*bad rows are listed")
@examples(15)
@given(
    kinds=st.lists(st.sampled_from(list(SAMPLES)), min_size=50, max_size=50),
    shuffle=st.booleans(),
    compress=st.sampled_from([bytes, zstd.compress]),
    mode=st.sampled_from([ds.ErrorSamplesMode.SKIP, ds.ErrorSamplesMode.REPLACE]),
    share=st.floats(0, 1),
)
def test_bad_rows_are_skipped_and_resuming_is_exact(
    tmp_path_factory, kinds, shuffle, compress, mode, share
):
    kinds, path = ["jpg", *kinds], tmp_path_factory.mktemp("tar") / "a.tar"
    path.write_bytes(compress(b"".join(SAMPLES[kind](n) for n, kind in enumerate(kinds)) + END))
    good = {str(n) for n, kind in enumerate(kinds) if not kind.startswith("bad")}
    ds.config.set_seed(1)
    ds.config.set_error_samples_mode(mode)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_ROWS", 5)
        patch.setattr(file_stream, "WINDOW_ROWS", 12)
        iterator = iter(data := ds.TarDataset(path, shuffle=shuffle))
        first = [list(map(plain, next(iterator))) for _ in range(int(share * len(good)))]
        state = json.loads(json.dumps(iterator.state_dict()))
        rest = [list(map(plain, row)) for row in iterator]
        (resumed := iter(ds.TarDataset(path, shuffle=shuffle))).load_state_dict(state)
        assert [list(map(plain, row)) for row in resumed] == rest
    assert {row[0] for row in first + rest} == good
    assert len(first + rest) == (len(good) if mode is ds.ErrorSamplesMode.SKIP else len(kinds))
    assert data.get_dataset_size() == len(kinds)
