"""With random_access=True, a streamed source gives the same rows as an indexable one."""

import gzip
import io
import json
import tarfile
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamds as ds
from streamds.formats import blocks, line_spans, parquet
from tests import tfrecords
from tests.support import rows, rows_then_error, values

pytestmark = pytest.mark.filterwarnings("ignore:.*bad rows are listed")
SKIP, REPLACE = ds.ErrorSamplesMode.SKIP, ds.ErrorSamplesMode.REPLACE
WORDS = ["a", "né", "two words", "\u0a0d\u2028", "x" * 70, "日本"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 7)
    monkeypatch.setattr(parquet, "BLOCK_ROWS", 4)
    monkeypatch.setattr(line_spans, "_SCAN_BYTES", 16)


def untidy(random, lines, encoding=None):
    """With blank lines, any line breaks, maybe a mark, and maybe no break at the end."""
    text = "".join(line + random.choice(["\n", "\r\n", "\r", "\n\n"]) for line in lines)
    text = random.choice([text, text.rstrip("\r\n"), text + "\x1a"])
    if encoding is None:
        encoding = random.choice(["utf-8", "utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
        text = "\ufeff" * (encoding != "utf-8" or random.random() < 0.5) + text
    return text.encode(encoding)


def json_lines(random, numbers, bad):
    def line(n):
        record = {"n": n, "t": random.choice([*WORDS, None]), "ids": [n] * random.randint(1, 3)}
        return '{"n": oops' if n in bad else json.dumps(record, ensure_ascii=False)

    return untidy(random, map(line, numbers))


def text(random, numbers, bad):
    return untidy(random, [f"{n} {random.choice(WORDS)}" + "\0" * (n in bad) for n in numbers])


def gbk_text(random, numbers, bad):
    lines = [f"{n} 日本" + "!" * (n in bad) for n in numbers]
    return untidy(random, lines, "gbk").replace(b"!", b"\xff")


def csv(random, numbers, bad):
    def line(n):
        if n in bad:
            return random.choice(["1,2,3,4", f'{n},"open,0.5', "x,a,1"])
        field = random.choice([*WORDS, '"a,b"', '"two\nlines"', '"say ""hi"""', ""])
        return f"{n},{field},{random.choice(['0.5', '', '3'])}" + random.choice(["", "", "\n,,"])

    return untidy(random, ["n,t,f", *map(line, numbers)])


def tfrecord(random, numbers, bad):
    def record(n):
        word = tfrecords.texts(random.choice(WORDS).encode())
        data = tfrecords.framed(tfrecords.example(n=tfrecords.ints(n), t=word))
        return data[:-1] + bytes([data[-1] ^ (n in bad)])

    return b"".join(map(record, numbers))


def tar(random, numbers, bad):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for n in numbers:
            key = random.choice(["", "long" * 40]) + str(n)
            files = {"cls": b"x" if n in bad else b"%d" % n, "bin": random.randbytes(n * 9)}
            for name, data in [*((f"{key}.{e}", d) for e, d in files.items()), ("._x", b"")]:
                (info := tarfile.TarInfo(name)).size = len(data)
                archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def parquet_file(random, numbers, bad):
    words = [b"\xff" if n in bad else random.choice(WORDS).encode() for n in numbers]
    columns = {
        "n": pa.array(numbers, pa.int32()),
        "t": pa.array(words, pa.binary()).view(pa.string()),
        "ids": pa.array([[n] * (n % 3) if n % 5 else None for n in numbers], pa.list_(pa.int8())),
    }
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), random.randint(3, 20))
    return buffer.getvalue()


FORMATS = {
    "json lines": (json_lines, ds.JsonLinesDataset, {}),
    "json lines as is": (json_lines, ds.JsonLinesDataset, {"as_is": True}),
    "text": (text, ds.TextFileDataset, {}),
    "gbk text": (gbk_text, ds.TextFileDataset, {"encoding": "gbk"}),
    "csv": (csv, ds.CSVDataset, {"column_defaults": [0, "", 0.0]}),
    "tfrecord": (tfrecord, ds.TFRecordDataset, {}),
    "tar": (tar, ds.TarDataset, {}),
    "parquet": (parquet_file, ds.ParquetDataset, {}),
}
every_format = pytest.mark.parametrize("name", FORMATS)


def written(name, folder, seed=0, bad=(), url=None):
    """A maker of datasets over 60 rows in three files."""
    (write, kind, options), random = FORMATS[name], Random(seed)
    cuts = [0, random.randint(5, 25), random.randint(30, 59), 60]
    for n in range(3):
        (folder / f"{n}.data").write_bytes(write(random, range(cuts[n], cuts[n + 1]), bad))
    paths = [f"{url or folder}/{n}.data" for n in range(3)]
    return lambda **more: kind(paths, **options, **more)


def exact(found):
    def cell(value):
        is_array = isinstance(value, np.ndarray)
        return (value.dtype.str, value.shape, repr(value.tolist())) if is_array else repr(value)

    return [repr({name: cell(value) for name, value in row.items()}) for row in found]


def all_of(data):
    return exact(rows(data))


@every_format
@pytest.mark.parametrize("seed", range(6))
def test_any_items_are_the_streamed_rows_at_those_positions(name, seed, tmp_path):
    make = written(name, tmp_path, seed)
    streamed, items = all_of(make(shuffle=False)), Random(seed).choices(range(60), k=90)
    assert len(make(random_access=True)) == len(streamed) == 60
    assert all_of(make(shuffle=False, random_access=True)) == streamed
    assert all_of(make(random_access=True, sampler=items)) == [streamed[n] for n in items]


@every_format
@pytest.mark.parametrize("seed", range(6))
def test_the_same_records_are_bad_for_the_same_reasons(name, seed, tmp_path):
    make = written(name, tmp_path, seed, bad=Random(seed).sample(range(3, 60), 6))
    ds.config.set_error_samples_mode(SKIP)
    streamed = make(shuffle=False).create_dict_iterator(1, output_numpy=True)
    shuffled = make(random_access=True).create_dict_iterator(1, output_numpy=True)
    assert sorted(exact(shuffled)) == sorted(exact(streamed))
    assert streamed.skipped
    assert sorted(
        (bad.file, bad.item, bad.reason.replace(f"record {bad.item}: ", "", 1))
        for bad in shuffled.skipped
    ) == sorted((bad.file, bad.item, bad.reason) for bad in streamed.skipped)


@every_format
def test_shards_splits_and_saved_pipelines_have_the_rows(name, tmp_path):
    make = written(name, tmp_path)
    streamed = sorted(all_of(make(shuffle=False)))
    shards = [all_of(make(random_access=True, num_shards=5, shard_id=n)) for n in range(5)]
    assert list(map(len, shards)) == [12] * 5
    assert sorted(row for shard in shards for row in shard) == streamed
    train, test = make(random_access=True).split([50, 10])
    assert sorted(all_of(train) + all_of(test)) == streamed
    ds.serialize(test, str(tmp_path / "saved.json"))
    loaded = ds.deserialize(json_filepath=str(tmp_path / "saved.json"))
    assert len(loaded) == 10
    assert sorted(all_of(loaded)) == sorted(all_of(test))


@every_format
@pytest.mark.parametrize("fault", [{}, {"takes_ranges": False}, {"has_version": False}])
def test_urls_give_the_same_rows(name, fault, web):
    web.script = lambda exchange: vars(exchange).update(fault)
    ds.config.set_error_samples_mode(REPLACE)
    items = Random(0).sample(range(60), 60)
    local, remote = (written(name, web.root, bad={9}, url=url) for url in (None, web.url))
    expected = all_of(local(random_access=True, sampler=items))
    assert all_of(remote(random_access=True, sampler=items)) == expected


def numbered(path, count, first=0):
    path.write_text("".join(f'{{"n": {n}}}\n' for n in range(first, first + count)))
    return path


def test_a_shuffle_is_that_of_any_indexable(tmp_path):
    ds.config.set_seed(3)
    data = ds.JsonLinesDataset(numbered(tmp_path / "a", 500), random_access=True)
    assert values(data) == values(ds.GeneratorDataset(range(500), "n")) != list(range(500))


def test_samplers_can_be_changed_and_can_list_classes(tmp_path):
    (path := tmp_path / "a").write_text("".join(f'{{"label": {n // 8}}}\n' for n in range(20)))
    data = ds.JsonLinesDataset(path, random_access=True, sampler=ds.PKSampler(2))
    assert sorted(values(data)) == [0, 0, 1, 1, 2, 2]
    data.use_sampler([19, 0, 9])
    data.add_sampler(ds.SequentialSampler(1))
    assert values(data) == [0, 1]


@pytest.mark.parametrize("from_all", [False, True])
def test_other_ranks_carry_on(from_all, tmp_path):
    path = numbered(tmp_path / "a", 60)

    def rank(count, n):
        return iter(ds.JsonLinesDataset(path, num_shards=count, shard_id=n, random_access=True))

    before, after = [rank(2, n) for n in range(2)], [rank(3, n) for n in range(3)]
    seen = [int(next(each)[0]) for each in before for _ in range(6)]
    states = json.loads(json.dumps([each.state_dict() for each in before]))
    for each in after:
        each.load_state_dict(states if from_all else states[0])
        seen += values(each)
    assert sorted(seen) == list(range(60))


def test_a_cache_keeps_items_through_new_shuffles(tmp_path):
    calls = []
    data = ds.JsonLinesDataset(numbered(tmp_path / "a", 40), random_access=True)
    data = data.map(lambda n: calls.append(n) or n).cache()
    first, second = values(data), values(data)
    assert first != second
    assert sorted(first) == sorted(second) == sorted(calls) == list(range(40))


def test_a_bad_record_is_named_after_the_rows_before_it_or_is_replaced(tmp_path):
    (path := tmp_path / "a").write_text('{"n": 0}\n\n{"n": 1}\noops\n{"n": 3}\n')
    data = ds.JsonLinesDataset(path, random_access=True, sampler=[3, 2, 0])
    delivered, error = rows_then_error(data)
    assert len(delivered) == 1
    assert error.file == str(path)
    assert "record 2: line 4 is not valid JSON" in str(error)
    ds.config.set_error_samples_mode(REPLACE)
    assert values(data) == [3, 3, 0]


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_file_that_changes_during_an_epoch_is_an_error(is_remote, web):
    ds.config.set_error_samples_mode(SKIP)
    first, second = numbered(web.root / "a", 50), numbered(web.root / "b", 50, 100)

    class Changing(ds.Sampler):
        def __iter__(self):
            numbered(web.root / "new", 50, 200).replace(second)
            return iter(range(100))

    paths = [f"{web.url}/a", f"{web.url}/b"] if is_remote else [first, second]
    _, error = rows_then_error(ds.JsonLinesDataset(paths, random_access=True, sampler=Changing()))
    assert "changed during the epoch" in str(error)
    assert error.file == str(paths[1])


def test_a_file_may_change_between_epochs_if_it_keeps_its_number_of_rows(tmp_path):
    data = ds.JsonLinesDataset(numbered(tmp_path / "a", 3), shuffle=False, random_access=True)
    assert values(data) == [0, 1, 2]
    numbered(tmp_path / "a", 3, 100)
    assert values(data) == [100, 101, 102]
    numbered(tmp_path / "a", 4)
    assert "another number of rows" in str(rows_then_error(data)[1])


@pytest.mark.parametrize("name", ["json lines", "text", "csv", "tfrecord", "tar"])
def test_a_compressed_file_is_refused(name, tmp_path):
    make = written(name, tmp_path)
    (path := tmp_path / "1.data").write_bytes(gzip.compress(path.read_bytes()))
    with pytest.raises(ds.PipelineError, match=r"1\.data.* compressed; decompress it"):
        len(make(random_access=True))


def test_other_forms_that_cannot_seek_are_refused(tmp_path):
    (path := tmp_path / "a").write_text('[{"n": 1},\n{"n": 2}]')
    with pytest.raises(ds.PipelineError, match=r"JSON array.*save it as JSON Lines"):
        len(ds.JsonLinesDataset(path, random_access=True))
    with pytest.raises(ds.PipelineError, match=r"iso2022_jp .*save it as UTF-8"):
        len(ds.TextFileDataset(path, encoding="iso2022_jp", random_access=True))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sampler": [0]}, "sampler needs random_access=True"),
        ({"random_access": True, "shuffle": ds.Shuffle.FILES}, "True or False with random_access"),
        ({"random_access": True, "sampler": [0], "shuffle": True}, "takes the place of"),
        ({"random_access": 1}, "random_access"),
    ],
)
def test_senseless_arguments_are_refused(arguments, message, tmp_path):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        ds.JsonLinesDataset(numbered(tmp_path / "a", 1), **arguments)


def test_a_file_may_be_empty_but_not_all(tmp_path):
    paths = [numbered(tmp_path / name, count) for name, count in zip("abc", (0, 2, 0), strict=True)]
    assert values(ds.JsonLinesDataset(paths, shuffle=False, random_access=True)) == [0, 1]
    with pytest.raises(ds.PipelineError, match="there are no rows"):
        values(ds.TextFileDataset(paths[0], random_access=True))


@pytest.fixture
def decoded(tmp_path, monkeypatch):
    """The row groups that are decoded, of a file with 2 MB in four of them."""
    monkeypatch.setattr(parquet, "BLOCK_ROWS", 50)
    table = pa.table({"n": range(2000), "pad": [bytes(1000)] * 2000})
    pq.write_table(table, tmp_path / "a.parquet", 500)
    groups, batches = [], parquet.bounded_batches
    monkeypatch.setattr(parquet, "bounded_batches", lambda *a: groups.append(a[1]) or batches(*a))
    return groups


def test_row_groups_that_fit_are_decoded_once(decoded, tmp_path):
    data = ds.ParquetDataset(tmp_path / "a.parquet", random_access=True)
    assert sorted(values(data)) == list(range(2000))
    assert sorted(decoded) == [0, 1, 2, 3]


def test_row_groups_that_do_not_fit_warn_once_and_only_if_shuffled(decoded, tmp_path):
    ds.config.set_memory_budget(400_000)
    data = ds.ParquetDataset(tmp_path / "a.parquet", shuffle=False, random_access=True)
    assert values(data) == list(range(2000))
    assert len(decoded) <= 12
    data.use_sampler(items := Random(0).sample(range(2000), 300))
    with pytest.warns(RuntimeWarning, match="decoded again and again") as caught:
        assert values(data) == items
    assert len(caught) == 1
