import random
import subprocess
import sys
import threading

import numpy as np

import streamds as ds
from tests.support import TIMEOUT, numbers, values


def test_defaults():
    assert ds.config.get_seed() == 5489
    assert ds.config.get_prefetch_size() == 16
    assert ds.config.get_memory_budget() == 512 * 2**20


def test_set_seed_also_seeds_python_and_numpy():
    def draws():
        ds.config.set_seed(9)
        return random.random(), np.random.rand()

    assert draws() == draws()


def test_the_worker_count_applies_to_maps_that_name_none():
    ds.config.set_num_parallel_workers(7)
    together = threading.Barrier(ds.config.get_num_parallel_workers())
    assert sorted(values(numbers(7).map(lambda x: together.wait(TIMEOUT)))) == list(range(7))


def test_importing_loads_no_heavy_library():
    heavy = "{'cv2', 'PIL', 'tqdm', 'pyarrow', 'google.protobuf', 'msgpack', 'torch'}"
    code = f"import sys, streamds; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_importing_leaves_rarer_operators_and_devices_for_later():
    later = "{'streamds.operators.pack', 'streamds.devices.transfer'}"
    code = f"import sys, streamds; print(sorted({later} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_saved_pipeline_finds_an_operator_that_is_not_imported_yet(tmp_path):
    (tmp_path / "a.txt").write_text("a\nb\n")
    ds.TextFileDataset(tmp_path / "a.txt").rename("text", "line").to_json(tmp_path / "a.json")
    code = "import streamds as ds; print(ds.deserialize(json_filepath='a.json').get_col_names())"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path)
    assert printed == "['line']\n"
