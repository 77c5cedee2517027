"""States that the last release of format 1 wrote, against the rows that it gave after them."""

import itertools
import json

import pytest

from tests.checkpoint import stored_pipelines
from tests.checkpoint.stored_pipelines import END, EPOCHS, STORED, by_epoch, saved, start, steps

LINES = (STORED / "iterator_states_format_1.jsonl").read_text().splitlines()
SAMPLES = [json.loads(line) for line in LINES]

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*bad rows"),
    pytest.mark.parametrize("sample", SAMPLES, ids="{0[pipeline]}, epoch {0[epoch]}".format),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return stored_pipelines.write_files(tmp_path_factory.mktemp("files"))


def test_a_stored_state_gives_the_rest_of_its_run(sample, root):
    assert sample["state"]["streamds_state_format"] == 1
    iterator, recorder = start(sample["pipeline"], root, sample["state"])
    with iterator:
        assert by_epoch(list(steps(iterator, EPOCHS - sample["epoch"]))) == sample["rest"]
    assert recorder.contexts == sample["contexts"]


def test_a_run_from_a_stored_state_can_be_saved_and_restored_again(sample, root):
    """It is saved at once, then later in that epoch, and then in the next."""
    (left, _), (following, _), *_ = sample["rest"]
    run, state = [], sample["state"]
    for stop in 0, left // 2, left + 1 + following // 2, None:
        with start(sample["pipeline"], root, state)[0] as iterator:
            coming = steps(iterator, EPOCHS - sample["epoch"] - run.count(END))
            run += itertools.islice(coming, None if stop is None else stop - len(run))
            state = saved(iterator)
    assert by_epoch(run) == sample["rest"]
