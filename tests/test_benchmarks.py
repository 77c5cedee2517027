"""The benchmarks' contenders do the work, and the harness notices when one does not."""

import importlib
import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
SMALL = {"photos": 500, "mnist": 200, "rows": 200, "records": 200, "python": 100, "latency": 100}
SMALL |= {"padded": 200, "large": 200, "cached": 500, "speech": 50}


@pytest.fixture
def load(monkeypatch):
    """Imports a script of the benchmarks, and forgets their plain names afterwards."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    yield importlib.import_module
    for script in BENCHMARKS.glob("*.py"):
        sys.modules.pop(script.stem, None)


@pytest.fixture
def small(load, tmp_path, photos):
    """Gives a workload with few rows, and a check of an epoch of it."""

    def prepare(name):
        workload = load(name)
        workload.ROWS = SMALL[name]
        if name == "large":
            workload.SIZE = (800, 600)
        if name == "speech":
            workload.SECONDS = (0.1, 0.3)
        folder = str(load("inputs").prepare(workload, tmp_path, Path(photos)))

        def check(batches):
            workload.verify(np.array(load("measure").check_epoch(workload, batches)), folder)

        return workload, folder, check

    return prepare


@pytest.mark.parametrize("library", ["streamds", "loop"])
@pytest.mark.parametrize("name", SMALL)
def test_contenders_pass_the_checks_in_every_epoch(small, name, library):
    workload, folder, check = small(name)
    contenders = [each for each in workload.CONTENDERS if each.library == library]
    assert contenders
    for contender in contenders:
        epoch = contender.build(folder)
        check(epoch())
        check(epoch())


@pytest.mark.parametrize("name", SMALL)
def test_each_peer_competes_or_is_absent_for_a_reason(load, name):
    workload = load(name)
    present = {each.library for each in workload.CONTENDERS}
    assert set(workload.ABSENT) == set(load("environments").PEERS) - present


@pytest.mark.parametrize(
    ("name", "spoil", "problem"),
    [
        ("rows", lambda batches: batches[1:], "150 rows"),
        ("rows", lambda batches: batches[::-1], "out of order"),
        ("rows", lambda batches: [(x - 1,) for (x,) in batches], "values are wrong"),
        ("rows", lambda batches: [(x.astype(np.int32),) for (x,) in batches], "got int32"),
        ("records", lambda batches: [batches[0], *batches[:-1]], "values are wrong"),
        ("mnist", lambda batches: [(x, y[::-1]) for x, y in batches], "values are wrong"),
        ("photos", lambda batches: [(x.transpose(0, 2, 3, 1), y) for x, y in batches], "224, 3"),
        ("photos", lambda batches: [(x * 58 + 116, y) for x, y in batches], "channel means"),
    ],
)
def test_wrong_output_is_refused(load, small, name, spoil, problem):
    workload, folder, check = small(name)
    with pytest.raises(load("contest").WrongOutput, match=problem):
        check(spoil(list(workload.loop(folder)())))


def test_a_run_saves_its_figures_and_a_chart(load, tmp_path, capsys):
    output = tmp_path / "figures.json"
    options = ["rows", "-c", "loop", "-r", "1", "--seconds", "0.05", "--output", str(output)]
    assert load("run").main(options) == 0
    (entry,) = json.loads(output.read_text())["workloads"]["rows"]["entries"]
    assert entry["runs"][0]["peak_bytes"] > 0
    assert "| Hand-written loop |" in capsys.readouterr().out
    assert "Hand-written loop" in ElementTree.parse(output.with_suffix(".svg")).getroot().itertext()


def test_a_target_is_judged_against_the_fastest_set_up_of_any_peer(load):
    def entry(library, *rates, by_hand=False):
        runs = [{"rows_per_second": rate} for rate in rates]
        return {"library": library, "setup": "a", "by_hand": by_hand, "runs": runs, "error": None}

    entries = [entry("streamds", 1, 60, 70), entry("loop", 900), entry("grain", 20)]
    entries += [entry("torch", 10), entry("torch", 50, by_hand=True)]
    workload = {"entries": entries, "targets": [{"ratio": 1.5, "peer": None, "rate": None}]}
    verdict = load("report").verdicts({"workloads": {"rows": workload}}).splitlines()[-1]
    assert verdict == "| rows | a | DataLoader † | 1.20 | 1.5 | no | 3.00 of Grain |"
