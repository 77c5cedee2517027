import functools
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np

import streamds as ds
from streamds import vision
from tests.every_source import SOURCES, write_every_source
from tests.serialization.pipelines import PIPELINES, write_files
from tests.support import numbers
from tests.web_server import WebServer


class Page(HTMLParser):
    def __init__(self, data):
        super().__init__()
        self.html = data._repr_html_()
        self.tags, self.texts = [], []
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        if text.strip() not in ("", "↓"):
            self.texts.append(text.strip())

    @property
    def columns(self):
        return self.texts[self.texts.index("columns") + 1 :] if "columns" in self.texts else None


def double(x):
    return 2 * x


def test_ops_are_shown_in_order_with_the_arguments_that_were_given(photos):
    data = ds.ImageFolderDataset(photos, num_shards=2, shard_id=1)
    data = data.map([vision.Decode(), vision.RandomHorizontalFlip(0.25)], "image")
    data = data.map(functools.partial(double), "label", "twice", executor="process")
    assert Page(data.batch(4, drop_remainder=True).project("twice")).texts == [
        *("ImageFolderDataset", f"…/{photos.name}", "DistributedSampler(num_shards=2, shard_id=1)"),
        *("Map", "Decode()", "RandomHorizontalFlip(prob=0.25)", "input_columns='image'"),
        *("Map", "double", "input_columns='label', output_columns='twice', executor='process'"),
        *("Batch", "batch_size=4, drop_remainder=True"),
        *("Project", "columns='twice'"),
        *("columns", "twice"),
    ]


def test_zip_and_concat_have_a_branch_for_each_input():
    page = Page(ds.zip((numbers(2) + numbers(3), numbers(5, name="y"))))
    assert (page.tags.count("table"), page.tags.count("td")) == (2, 4)
    assert page.texts.count("GeneratorDataset") == 3
    assert page.columns == ["x", "y"]


def test_every_op_sampler_and_transform_is_displayed(tmp_path, monkeypatch):
    write_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    for name, build in PIPELINES.items():
        data = build()
        assert data._repr_html_() is not None, name
        assert Page(data).columns in (None, data.get_col_names()), name


def test_no_file_is_opened(tmp_path):
    write_every_source(tmp_path)
    expected = {name: build(tmp_path).get_col_names() for name, build in SOURCES.items()}
    datasets = {name: build(tmp_path) for name, build in SOURCES.items()}
    for path in list(tmp_path.iterdir()):
        path.rename(path.with_name(f"moved {path.name}"))
    shown = {name: Page(data).columns for name, data in datasets.items()}
    only_in_files = {"MindRecord", "TFRecord", "CSV", "JsonLines", "Parquet", "Tar"}
    assert shown == expected | dict.fromkeys(only_in_files)


def test_columns_that_a_file_source_was_given_are_shown(tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n")
    assert Page(ds.CSVDataset(tmp_path / "a.csv", column_names=["a", "b"])).columns == ["a", "b"]


def test_no_code_of_the_users_is_called():
    calls = []

    class Spy:
        def record(self, argument=None):
            calls.append(argument)
            return False

        def __call__(self, argument):
            return self.record(argument)

        __getitem__ = __len__ = __repr__ = __str__ = __eq__ = __bool__ = record
        __hash__ = None

    data = ds.GeneratorDataset(Spy(), "x").map(Spy()).filter(Spy()).batch(Spy())
    calls.clear()
    page = Page(data)
    assert not calls
    assert sum("Spy" in text for text in page.texts) == 4


def test_credentials_are_not_shown(photos):
    with WebServer(photos.parent) as web:
        url, options = f"{web.url}/{photos.name}", {"headers": {"Authorization": "SECRET"}}
        sources = [
            ds.ImageFolderDataset(url.replace("//", "//me:SECRET@")),
            ds.ImageFolderDataset(f"{url}?token=SECRET"),
            ds.ImageFolderDataset(url, storage_options=options),
        ]
        data = sources[0].concat(sources[1:])
        web.log.clear()
        page = Page(data.map(functools.partial(lambda x, token: x, token="SECRET")))
        assert not web.log
    assert "SECRET" not in page.html
    assert page.texts.count("(a URL with credentials)") == 2
    assert url in page.texts


def test_users_text_stays_text(tmp_path):
    text = '<img src=x onerror="a">&amp;'
    (tmp_path / text).mkdir()
    function = lambda x: x  # noqa: E731
    function.__name__ = text
    data = ds.ImageFolderDataset(tmp_path / text).map(function, "image", text)
    for page in Page(data), Page(data.project("absent")):
        assert set(page.tags) <= {"div", "b", "code", "span"}
        assert sum(text in each for each in page.texts) == 4


def test_a_name_that_is_not_valid_text_can_still_be_sent():
    assert b"a\\udc80" in numbers(1, name="a\udc80")._repr_html_().encode()


def test_a_wrong_column_is_reported_in_place_of_the_columns():
    page = Page(numbers(1).map(double, "y"))
    assert page.texts[-1] == "there is no column 'y'; the columns are ['x']"


def test_a_graph_that_cannot_be_described_leaves_it_to_repr():
    data = numbers(1).batch(2)
    data._node.columns = None
    assert data._repr_html_() is None


def test_a_long_line_is_abridged():
    page = Page(functools.reduce(lambda data, n: data.skip(n), range(1, 101), numbers(1)))
    assert page.texts.count("Skip") == 11
    assert {"89 more ops", "count=1", "count=100"} <= set(page.texts)


def test_many_branches_columns_and_values_are_abridged():
    assert "998 more datasets" in Page(numbers(1).concat([numbers(1)] * 1000)).texts
    wide = ds.NumpySlicesDataset({f"c{n}": [1] for n in range(1000)})
    assert Page(wide).columns[-2:] == ["c23", "… 976 more"]
    sampled = ds.NumpySlicesDataset(np.arange(9999), sampler=ds.SubsetSampler(range(9999)))
    assert len(Page(sampled).html) < 3000


def test_a_graph_that_doubles_at_every_op_stays_small():
    data = numbers(1)
    for _ in range(50):
        data = data.skip(0) + data
    assert len(Page(data).html) < 20_000


def test_it_is_imported_only_on_use():
    code = "import sys, streamds; sys.exit('streamds.display' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_ops_on_plain_rows_are_shown_without_running():
    def never(*_):
        raise AssertionError
        yield

    data = ds.GeneratorDataset(never).map_rows(double, batch_size=2).pipe(never).flat_map(never)
    assert Page(data.batch(2, collate_fn=double).unbatch()).texts == [
        *("GeneratorDataset", "never", "MapRows", "double", "batch_size=2"),
        *("Pipe", "never", "FlatMapRows", "never"),
        *("Batch", "batch_size=2, collate_fn=double", "Unbatch"),
        *("get_col_names()", "finds the columns in the data"),
    ]
