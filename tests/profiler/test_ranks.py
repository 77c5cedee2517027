"""Merging the profiles of several ranks. They are made up, so that no test depends on speed."""

import json
import re
import shutil
from pathlib import Path

import pytest

import streamds as ds
from streamds.cli.main import main
from streamds.profiler.profile import Profile
from tests.cli.test_profile import STORED
from tests.profiler.test_verdict import op, ten_seconds
from tests.support import numbers, values


def rank(waited, name="Map", **fields):
    pipeline = ten_seconds(op(0, name, [], busy=10, work=10), waited=waited)
    vars(pipeline).update(fields)
    return [pipeline]


@pytest.fixture
def merged(tmp_path):
    def merge(*ranks):
        for number, pipelines in enumerate(ranks):
            if pipelines is not None:
                profile = Profile(4, pipelines, number, len(ranks))
                (tmp_path / f"streamds_profile_{number}.json").write_text(profile.to_json())
        return ds.Profiler.merge(tmp_path)

    return merge


@pytest.mark.parametrize(
    ("ranks", "straggler", "words"),
    [
        ([rank(0.1), rank(0.2), rank(6), rank(0.1)], 2, "all-reduce"),
        ([rank(5), rank(6), rank(5.5), rank(0.1)], 1, "Ranks 0, 2 would be next"),
        ([rank(0.1), rank(0.4)], None, "no straggler: no rank waits notably"),
        ([rank(6), rank(6.4)], None, "no straggler. Every rank waits"),
        ([rank(0.1), rank(0.1, consumed=20)], 1, "do not wait for each other"),
        ([rank(0.1, consumed=15), rank(0.1, startup=5)], None, "no straggler"),
        ([rank(0.1), rank(6, steps=3)], None, "Rank 1 ran too few steps"),
        ([rank(0.1), rank(0.1, steps=1001)], None, "step counts differ"),
        ([rank(0.1), None, rank(6)], 2, "Rank 1 left no profile"),
        ([rank(0.1, "Zip", consumed=99) + rank(0.1), rank(6)], 1, "all-reduce"),
    ],
)
def test_the_straggler_is_the_rank_that_the_others_wait_for(ranks, straggler, words, merged):
    report = merged(*ranks)
    assert report.straggler == straggler
    assert words in report.explanation


def test_both_views_mark_the_straggler_and_keep_names_as_text(merged):
    name = "<script>\x1b[2J"
    report = merged(rank(0.1, name), rank(6, name))
    text, page = str(report), Path(report.html_path).read_text()
    assert re.search(r"^  0 .* consumer, or other ranks\n> 1 .*, io$", text, re.MULTILINE)
    assert "Rank 1: 1,000 step(s)" in text
    assert "\x1b" not in text
    assert '<tr class="slow"><td>1</td>' in page
    assert "Rank 1 is the straggler" in page
    assert "<script" not in page


def test_ranks_write_files_of_their_own_and_the_command_merges_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    for number in "01":
        monkeypatch.setenv("OMPI_COMM_WORLD_RANK", number)
        with ds.Profiler("out"):
            values(numbers(3))
    names = [sorted(path.name for path in Path("out/profiler").glob(f"*_{n}.*")) for n in "01"]
    assert len(names[0]) == len(names[1]) == 6
    assert main(["profile", "out"]) == 0
    assert "Ranks 0, 1 ran too few steps" in capsys.readouterr().out
    assert Path("streamds-profile/profiler/streamds_report_ranks.html").is_file()
    assert main(["profile", "out/profiler/streamds_profile_0.json"]) == 0
    assert "streamds_report_0.html" in capsys.readouterr().out


def test_rank_id_numbers_the_files_before_any_other_launcher(tmp_path, monkeypatch):
    for name, value in {"WORLD_SIZE": "2", "RANK": "1", "RANK_ID": "7"}.items():
        monkeypatch.setenv(name, value)
    assert ds.Profiler(tmp_path).analyse().html_path.endswith("_7.html")


def test_profiles_that_do_not_know_their_rank_are_merged(tmp_path):
    for number in "01":
        shutil.copy(STORED, tmp_path / f"streamds_profile_{number}.json")
    assert "There is no straggler" in ds.Profiler.merge(tmp_path).explanation


def test_no_profiles_or_those_of_two_runs_are_refused(merged, tmp_path):
    with pytest.raises(ValueError, match="existing folder"):
        ds.Profiler.merge(tmp_path / "absent")
    with pytest.raises(ValueError, match="no streamds_profile_N"):
        merged()
    with pytest.raises(ValueError, match="no pipeline ran"):
        merged([], [])
    merged(rank(1), rank(1), rank(1))
    with pytest.raises(ValueError, match="different runs"):
        merged(rank(1), rank(1))


@pytest.mark.parametrize(
    "change", [{"rank": "../x"}, {"ranks": 10**12}, {"pipelines": [{"ops": [], "waited": "9"}]}]
)
def test_a_damaged_profile_is_refused(change, tmp_path):
    saved = json.loads(STORED.read_text()) | change
    (tmp_path / "streamds_profile_0.json").write_text(json.dumps(saved))
    with pytest.raises(ValueError, match="damaged"):
        ds.Profiler.merge(tmp_path)
