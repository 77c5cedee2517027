import numpy as np
import pytest

import streamds as ds
from tests.support import rows, values


@pytest.fixture
def files(tmp_path):
    for name, count in zip("abc", (4, 2, 1), strict=True):
        (tmp_path / name).write_text("".join(f"{name}{number}\n" for number in range(count)))
    return tmp_path / "*"


def test_each_line_is_a_text_cell_of_its_own_width(tmp_path):
    (tmp_path / "a").write_text(" x \n\n\t\nlonger\x0cline")
    data = ds.TextFileDataset(tmp_path / "a", shuffle=False)
    cells = [row["text"] for row in rows(data)]
    assert [cell.tolist() for cell in cells] == [" x ", "\t", "longer\x0cline"]
    assert [(cell.shape, cell.dtype) for cell in cells] == [
        ((), np.dtype(f"U{width}")) for width in (3, 1, 11)
    ]


def test_shards_are_equally_long(files):
    shards = [ds.TextFileDataset(files, shuffle=False, num_shards=2, shard_id=i) for i in (0, 1)]
    assert list(map(values, shards)) == [["a0", "a1", "a2", "a3"], ["b0", "b1", "c0", "a0"]]
    assert [shard.get_dataset_size() for shard in shards] == [4, 4]


def test_rows_are_shuffled_by_default(files):
    ds.config.set_seed(1)
    shuffled = values(ds.TextFileDataset(files))
    assert shuffled != sorted(shuffled) == values(ds.TextFileDataset(files, shuffle=False))


def test_num_samples_keeps_the_first_rows(files):
    assert values(ds.TextFileDataset(files, 2, shuffle=False)) == ["a0", "a1"]


def test_no_rows_at_all_is_an_error(tmp_path):
    (tmp_path / "a").write_text("\n")
    with pytest.raises(ds.PipelineError, match="no rows"):
        rows(ds.TextFileDataset(tmp_path / "a"))
    (tmp_path / "b").write_text("x")
    assert values(ds.TextFileDataset(tmp_path / "*")) == ["x"]


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("cache", object(), ValueError),
        ("num_parallel_workers", 0, ValueError),
        ("encoding", "klingon", ValueError),
        ("encoding", "base64", ValueError),
        ("encoding", 8, TypeError),
    ],
)
def test_a_wrong_argument_is_named(files, name, value, error):
    with pytest.raises(error, match=name):
        ds.TextFileDataset(files, **{name: value})
