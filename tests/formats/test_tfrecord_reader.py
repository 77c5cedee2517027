import gzip
import random
import tracemalloc
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamds.core.columns import cells_of
from streamds.formats.blocks import BLOCK_BYTES, BLOCK_ROWS
from streamds.formats.errors import FormatError
from streamds.formats.schema import TYPES, Field
from streamds.formats.tfrecord import decoding
from streamds.formats.tfrecord.framing import MAX_RECORD_BYTES, count_records
from streamds.formats.tfrecord.reader import FirstRecords, Wanted, record_groups
from tests.tfrecords import (
    entry,
    example,
    feature_lists,
    field,
    floats,
    framed,
    header,
    ints,
    numbered,
    texts,
    varint,
    write,
)

RECORD_BYTES = len(numbered(1))
MANY = 30  # So many records are taken apart together, and fewer one by one.
UNKNOWN = field(9, b"future") + varint(10 << 3) + varint(300)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("records") / "data.tfrecord"


def wanted_by_first_records(path):
    (first := FirstRecords(None)).add(path)
    return first.wanted() if first.found_records else None


def read_blocks(path, wanted):
    return (block for group in record_groups(path, (), wanted) for block in group.blocks(None))


def read(path, content, wanted=None):
    """The rows as plain Python, and the fault that ended them, if any."""
    name, rows = write(path, content), []
    try:
        wanted = wanted or wanted_by_first_records(name)
        for block in read_blocks(name, wanted) if wanted else ():
            for cells in zip(*map(cells_of, block.values()), strict=True):
                rows.append({n: cell.tolist() for n, cell in zip(block, cells, strict=True)})
    except FormatError as fault:
        return rows, fault
    return rows, None


def counting(count):
    return [{"x": [number]} for number in range(count)]


def typed(type_name):
    return Wanted((Field("x", TYPES[type_name]),), {})


EDGES = [sign * 2**bits + step for bits in range(0, 63, 7) for sign in (1, -1) for step in (-1, 0)]
ROWS = st.fixed_dictionaries(
    {
        "i": st.lists(st.sampled_from(EDGES) | st.integers(-(2**63), 2**63 - 1), max_size=20),
        "f": st.lists(st.floats(width=32, allow_nan=False), max_size=3),
        "b": st.binary(max_size=4).map(list),
    }
)


@settings(max_examples=60)
@given(st.lists(ROWS, max_size=6), st.randoms(use_true_random=True), st.sampled_from([0, 0.3]))
def test_rows_come_back_however_they_were_encoded(path, rows, chance, oddness):
    def odd():
        return chance.random() < oddness

    def encoded(row):
        entries = [
            entry("i", ints(*row["i"], packed=not odd()) + UNKNOWN * odd()),
            entry("f", UNKNOWN * odd() + floats(*row["f"], packed=not odd())),
            entry("b", texts(bytes(row["b"]))),
        ]
        return field(1, b"".join(entries[:: -1 if odd() else 1])) + UNKNOWN * odd()

    payloads = list(map(encoded, rows))
    assert read(path, framed(*payloads)) == (rows, None)
    assert read(path, framed(*payloads) * MANY) == (rows * MANY, None)


def test_lists_are_right_at_every_size_where_a_length_grows_a_byte(path):
    rows = [{"x": [5] * size} for size in [*range(110, 135), *range(16360, 16390)]]
    assert read(path, framed(*(example(x=ints(*row["x"])) for row in rows))) == (rows, None)


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (example(x=field(3, field(1, b"\1") + b"\x08\2" + UNKNOWN + field(1, b"\3"))), [1, 2, 3]),
        (example(x=ints(1) + ints(2)), [1, 2]),
        (example(x=floats(1) + ints(2)), [2]),
        (example(x=ints(1)) + example(x=ints(2)), [2]),
        (example(x=field(3, field(1, b""))), []),
        (example(x=field(3, field(1, b"\x81\x80\0"))), [1]),
        (example(x=b""), []),
        (field(1, field(1, field(2, ints(3)) + UNKNOWN + field(1, b"x"))), [3]),
    ],
)
@pytest.mark.parametrize("neighbours", [0, 1, MANY])
@pytest.mark.parametrize("copies", [2, MANY])
def test_unusual_encodings_mean_what_protobuf_says(path, payload, expected, neighbours, copies):
    rows, fault = read(path, numbered(neighbours) + framed(payload) * copies, typed("int64"))
    assert (rows, fault) == (counting(neighbours) + [{"x": expected}] * copies, None)


def test_long_and_short_integers_can_be_far_apart_in_one_block(path):
    rows = [{"x": [number] * 400} for number in [300] * 400 + [-1, 2**28, 2**32] + [5] * 400]
    assert read(path, framed(*(example(x=ints(*row["x"])) for row in rows))) == (rows, None)


def test_features_in_the_same_place_are_told_apart_by_name(path):
    swapped = framed(example(y=ints(2), x=ints(1)))
    content = framed(example(x=ints(1), y=ints(2))) * MANY + swapped
    assert read(path, content) == ([{"x": [1], "y": [2]}] * (MANY + 1), None)


@pytest.mark.parametrize("copies", [1, MANY])
def test_a_sequence_example_gives_its_context_and_its_feature_lists(path, copies):
    content = framed(example(x=ints(1)) + feature_lists(steps=[ints(2), ints(3)])) * copies
    assert read(path, content, typed("int64")) == ([{"x": [1]}] * copies, None)
    assert read(path, content) == ([{"steps": [[2], [3]], "x": [1]}] * copies, None)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_group_ends_with_the_record_that_reaches_a_limit(path, compress):
    chance = random.Random(3)
    sizes = [chance.randrange(most) for most in [50] * 1500 + [2500] * 2500 + [9000] * 300]
    records = [framed(example(x=texts(bytes(size)))) for size in sizes]
    expected, offset, start = [(0, 0)], 0, 0
    for number, record in enumerate(records):
        if number - expected[-1][1] == BLOCK_ROWS or offset - start >= BLOCK_BYTES:
            expected.append((start := offset, number))
        offset += len(record)
    groups = record_groups(write(path, compress(b"".join(records))), (), typed("uint8"))
    assert [group.place for group in groups] == expected


def test_blocks_are_bounded_and_stacked(path):
    name = write(path, numbered(1500) + framed(example(x=ints(0), big=texts(bytes(2**19)))) * 5)
    blocks = [block["x"] for block in read_blocks(name, typed("int64"))]
    assert [block.shape for block in blocks] == [(1024, 1), (478, 1), (2, 1), (1, 1)]


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        (b"a line of text", "not a valid tf.train.Example"),
        (example(x=ints(1))[:-1], "not a valid tf.train.Example"),
        (field(1, field(1, field(1, b"\xff") + field(2, b"\xff"))), "not a valid tf.train.Example"),
        (UNKNOWN, "not a valid tf.train.Example"),
        (example(x=floats(1)), "'x': it has the kind float_list, where int64_list"),
        (example(x=b"\x1a\x09"), "not a valid tf.train.Feature"),
        (example(x=field(3, field(1, b"\1\x80"))), "last integer is cut off"),
        (example(x=field(3, field(1, b"\x80" * 10 + b"\1"))), "longer than 10 bytes"),
        (example(x=ints(1)) + field(2, b"\xff"), "not a valid tf.train.FeatureLists"),
        (example(x=ints(1)) + feature_lists(x=[]), "both a context feature and a feature list"),
    ],
)
def test_a_bad_example_comes_after_the_good_rows(path, payload, message):
    rows, fault = read(path, numbered(5) + framed(payload) + numbered(3))
    assert (rows, fault.record, fault.offset) == (counting(5), 5, 5 * RECORD_BYTES)
    assert message in str(fault)


def test_a_record_cannot_borrow_from_its_neighbour(path):
    whole = example(x=ints(*range(20)))
    for cut in range(1, len(whole)):
        rows, fault = read(path, numbered(2) + framed(whole[:cut], whole[cut:]))
        assert (rows, fault.record) == (counting(2), 2)


def test_a_cut_anywhere_gives_the_whole_records_before_it(path):
    for size in range(RECORD_BYTES, 3 * RECORD_BYTES):
        rows, fault = read(path, numbered(3)[:size])
        whole, rest = divmod(size, RECORD_BYTES)
        assert rows == counting(whole)
        assert (fault.record == whole and "cut off" in str(fault)) if rest else fault is None


def test_a_flipped_bit_anywhere_is_a_checksum_error(path):
    for index in range(3 * RECORD_BYTES):
        content = bytearray(numbered(3))
        content[index] ^= 0x40
        rows, fault = read(path, content)
        assert (rows, fault.record) == (counting(index // RECORD_BYTES), index // RECORD_BYTES)
        assert "CRC" in str(fault)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zlib.compress])
@pytest.mark.parametrize("length", [MAX_RECORD_BYTES, MAX_RECORD_BYTES + 1, 2**64 - 1])
def test_a_false_length_is_refused_before_any_allocation(path, compress, length):
    read(path, numbered(1))
    tracemalloc.start()
    try:
        rows, fault = read(path, compress(numbered(2) + header(length) + bytes(100)))
        with pytest.raises(FormatError, match=f"{length} bytes"):
            count_records(str(path))
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
    assert (rows, fault.record) == (counting(2), 2)
    assert ("cut off" if length == MAX_RECORD_BYTES else "limit") in str(fault)


def test_padding_is_limited_for_a_row_but_does_not_add_up(path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_PADDING_BYTES", 40)
    modest, extreme = example(x=texts(b"a" * 10, b"")), example(x=texts(b"a" * 41, b""))
    rows, fault = read(path, framed(*[modest] * 9, extreme))
    assert (len(rows), fault.record) == (9, 9)
    assert "limit of 40" in str(fault)


@pytest.mark.parametrize("length", [0x8B1F, 0x9C78])
def test_a_plain_record_that_starts_like_a_compressed_file_is_plain(path, length):
    payload = example(x=texts(bytes(length - 23)))
    assert len(payload) == length
    assert read(path, framed(payload)) == ([{"x": [0] * (length - 23)}], None)


def test_gzip_members_and_padding_read_as_one_file(path):
    content = numbered(9)
    members = gzip.compress(content[:50]) + gzip.compress(content[50:]) + bytes(40_000)
    assert read(path, members) == (counting(9), None)
    assert count_records(str(path)) == 9


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_damaged_compression_gives_every_good_row_first(path, compress):
    stored = compress(numbered(10), 0)
    inside_eighth = stored.index(numbered(1, start=7)) + 20
    for content, good, message in [
        (stored[:inside_eighth], 7, "cut off"),
        (stored[:-1], 10, "cut off"),
        (stored[:-1] + bytes([stored[-1] ^ 1]), 10, "damaged"),
        (stored + b"more", 10, "damaged"),
        (compress(numbered(10)[:-1]), 9, "cut off"),
    ]:
        rows, fault = read(path, content)
        assert (rows, fault.record, fault.offset) == (counting(good), good, good * RECORD_BYTES)
        assert message in str(fault)
        with pytest.raises(FormatError, match=message):
            count_records(str(path))


def test_counting_looks_only_at_headers(path):
    content = bytearray(numbered(3) + framed(bytes(50_000)) + numbered(2))
    content[20] ^= 1
    assert count_records(write(path, content)) == 6


def mutated(content, chance):
    content = bytearray(content)
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(content) + 1)
        content[start : start + chance.choice([0, 1, 1, 9])] = chance.randbytes(chance.randrange(3))
    return bytes(content)


PAYLOADS = [
    example(i=ints(n, -n, 300), f=floats(n, 0.5), b=texts(b"ab", b"c" * n)) for n in range(4)
]


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zlib.compress])
def test_a_mutated_file_gives_true_rows_and_a_clean_error(path, compress):
    content, chance = compress(framed(*PAYLOADS)), random.Random(1)
    expected, _ = read(path, content)
    for _ in range(200):
        rows, fault = read(path, mutated(content, chance))
        assert rows == expected[: len(rows) if fault else None]


@pytest.mark.filterwarnings("ignore:.*features that are not read")
@pytest.mark.parametrize("with_schema", [False, True])
def test_a_mutated_example_reads_the_same_among_others_as_alone(path, with_schema):
    chance, outcomes = random.Random(2), set()
    wanted = wanted_by_first_records(write(path, framed(*PAYLOADS)))
    if with_schema:
        types = {"i": "int8", "f": "int32", "b": "string"}
        wanted = Wanted(tuple(Field(name, TYPES[each]) for name, each in types.items()), {})
    good, _ = read(path, framed(PAYLOADS[0]), wanted)
    for _ in range(400):
        payload = mutated(chance.choice(PAYLOADS), chance)
        alone, fault = read(path, framed(payload), wanted)
        among, _ = read(path, framed(PAYLOADS[0], payload, *PAYLOADS[:1] * MANY), wanted)
        assert repr(among) == repr(good if fault else good + alone + good * MANY)  # NaN is no bar.
        assert repr(read(path, framed(payload) * MANY, wanted)[0]) == repr(alone * MANY)
        outcomes.add(fault is None)
    assert outcomes == {True, False}
