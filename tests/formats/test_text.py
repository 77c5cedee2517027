"""Every text source reads a file the same however it was saved."""

import bz2
import gzip
import lzma
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds.formats import text, unpacking
from streamds.formats.errors import FormatError
from tests.support import rows_then_error, values

WORDS = ["café", "上不一", "🙂 x"]
SOURCES = {
    "text": (ds.TextFileDataset, "".join(f"{word}\n" for word in WORDS)),
    "csv": (ds.CSVDataset, "w,n\n" + "".join(f'"{word}",1\n' for word in WORDS)),
    "json": (ds.JsonLinesDataset, "".join(f'{{"w": "{word}"}}\n' for word in WORDS)),
}
WAYS_TO_SAVE = {
    "bom": lambda s: s.encode("utf-8-sig"),
    "crlf": lambda s: s.replace("\n", "\r\n").encode(),
    "cr": lambda s: s.replace("\n", "\r").encode(),
    "cr cr lf": lambda s: s.replace("\n", "\r\r\n").encode(),
    "blank lines": lambda s: ("\n" + s.replace("\n", "\n\n")).encode(),
    "no final break": lambda s: s.rstrip().encode(),
    "ctrl-z": lambda s: s.encode() + b"\x1a",
    "utf-16": lambda s: s.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be with mark": lambda s: ("\ufeff" + s).encode("utf-16-be"),
    "utf-16-le": lambda s: s.encode("utf-16-le"),
    "utf-16-be": lambda s: s.encode("utf-16-be"),
    "utf-32": lambda s: s.encode("utf-32"),
    "utf-32-be": lambda s: s.encode("utf-32-be"),
    "joined files": lambda s: b"".join(line.encode("utf-8-sig") for line in s.splitlines(True)),
    "gzip": lambda s: gzip.compress(s.encode()),
    "gzip of utf-16": lambda s: gzip.compress(s.encode("utf-16")),
    "bzip2": lambda s: bz2.compress(s.encode()),
    "xz": lambda s: lzma.compress(s.encode(), preset=0),
}


def saved(folder, data):
    (folder / "file").write_bytes(data)
    return folder / "file"


def lines_of(path, encoding=None):
    with text.open_lines(path, encoding) as lines:
        return [line for _, _, line in lines]


def texts_of(path, encoding=None):
    return values(ds.TextFileDataset(path, shuffle=False, encoding=encoding))


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
@pytest.mark.parametrize("source", SOURCES)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, source, way):
    dataset, content = SOURCES[source]
    data = dataset(saved(tmp_path, WAYS_TO_SAVE[way](content)), shuffle=False)
    assert data.get_dataset_size() == len(WORDS)
    assert values(data) == WORDS


@settings(max_examples=60)
@given(
    st.text("ab\r\n\x0c\u2028é上🙂", max_size=20),
    st.sampled_from(["utf-8-sig", "utf-16", "utf-32"]),
    st.integers(4, 9),
)
def test_lines_do_not_depend_on_where_reads_end(tmp_path_factory, content, encoding, size):
    path = saved(tmp_path_factory.getbasetemp(), content.encode(encoding))
    read = unpacking.Unpacked.read
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(unpacking.Unpacked, "read", lambda self: read(self, size))
        patch.setattr(text, "_PIECE_CHARACTERS", size - 3)
        assert lines_of(path) == re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", content)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "content", ["你好\n", "不上不下\uff0c一心一意\n不\n", "привет\n", "一\n", "abc"]
)
def test_utf16_is_recognised_without_a_mark(tmp_path, content, encoding):
    path = saved(tmp_path, content.encode(encoding))
    assert "".join(lines_of(path)) == "".join(lines_of(path, "utf-16")) == content


def test_a_legacy_encoding_gives_the_good_rows_and_then_names_the_fix(tmp_path):
    path = saved(tmp_path, b"good\n" * 20_000 + "café\n".encode("cp1252"))
    delivered, error = rows_then_error(ds.TextFileDataset(path, shuffle=False))
    assert (len(delivered), error.row, error.file) == (20_000, 20_000, str(path))
    assert re.search(r"line 20001: .*not valid utf-8.*encoding=.*offset 100003", str(error))


@pytest.mark.parametrize(("word", "encoding"), [("café", "cp1252"), ("你好", "gbk")])
def test_a_named_encoding_is_used_unless_the_file_has_a_mark(tmp_path, word, encoding):
    (tmp_path / "a").write_text(f"w\n{word}\n", encoding)
    (tmp_path / "b").write_text(f"w\n{word}\n", "utf-8-sig")
    assert values(ds.CSVDataset(tmp_path / "*", encoding=encoding)) == [word, word]


@pytest.mark.parametrize("data", [b"ok\na\0b\n", b"abc\0\ndef\nghi\n", b"one\n\0\0\0\0"])
def test_a_nul_needs_a_named_encoding(tmp_path, data):
    path = saved(tmp_path, data)
    with pytest.raises(ds.PipelineError, match=r"NUL.*encoding="):
        texts_of(path)
    assert "".join(lines_of(path, "utf-8")) == data.decode()


def test_a_file_cut_inside_a_character_is_an_error(tmp_path):
    with pytest.raises(ds.PipelineError, match=r"line 2: .*offset 2"):
        texts_of(saved(tmp_path, "a\n上".encode()[:-1]))


@pytest.mark.parametrize(
    ("encoding", "bad"), [("utf-8", b"\xe9"), ("utf-16-le", b"\x00\xd8"), ("gbk", b"\xff")]
)
def test_a_line_that_does_not_decode_is_one_bad_row(tmp_path, encoding, bad):
    path = saved(tmp_path, "上\n".encode(encoding) + bad + "\n下\n".encode(encoding))
    ds.config.set_error_samples_mode(ds.ErrorSamplesMode.SKIP)
    with pytest.warns(RuntimeWarning, match=f"line 2: .*not valid {encoding}.*encoding="):
        assert texts_of(path, encoding) == ["上", "下"]


def test_cut_gzip_gives_only_whole_lines(tmp_path):
    lines = [f"line {number * 7919}" for number in range(500)]
    packed = gzip.compress("\n".join(lines).encode())
    path = saved(tmp_path, packed[: len(packed) // 2])
    delivered, error = rows_then_error(ds.TextFileDataset(path, shuffle=False))
    assert 100 < len(delivered) == error.row < 500
    assert [str(row["text"]) for row in delivered] == lines[: len(delivered)]
    assert "cut short" in str(error)


def test_an_endless_line_is_refused_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_CHARACTERS", 100_000)
    assert len(lines_of(saved(tmp_path, (b"x" * 100_000 + b"\r\n") * 2))) == 2
    with pytest.raises(FormatError, match=r"line 2: .*more than 100000 characters"):
        lines_of(saved(tmp_path, gzip.compress(b"a\n" + b"x" * 100_001)))


@pytest.mark.parametrize(("magic", "name"), [(b"PK\x03\x04", "xlsx"), (b"PAR1\x15", "Parquet")])
def test_another_kind_of_file_is_named(tmp_path, magic, name):
    with pytest.raises(FormatError, match=name):
        lines_of(saved(tmp_path, magic + bytes(20)))
