"""States as each format's release wrote them, against the rows that it gave after them."""

import itertools

import pytest

from streamds.checkpoint.state import FORMAT, FORMAT_KEY
from tests.checkpoint import stored_pipelines
from tests.checkpoint.stored_pipelines import END, EPOCHS, by_epoch, saved, start, steps

SAMPLES = {format: stored_pipelines.stored_samples(format) for format in range(1, FORMAT + 1)}


def name_of(sample):
    state = sample["state"]
    began = ", begun in format 1" if state.get("began_in_format_1") else ""
    return f"format {state[FORMAT_KEY]}{began}: {sample['pipeline']}, epoch {sample['epoch']}"


pytestmark = pytest.mark.filterwarnings("ignore:.*bad rows")
each_sample = pytest.mark.parametrize("sample", [*itertools.chain(*SAMPLES.values())], ids=name_of)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return stored_pipelines.write_files(tmp_path_factory.mktemp("files"))


@pytest.mark.parametrize("format", SAMPLES)
def test_each_format_has_samples_of_its_own(format):
    assert {sample["state"][FORMAT_KEY] for sample in SAMPLES[format]} == {format}


@each_sample
def test_a_stored_state_gives_the_rest_of_its_run(sample, root):
    iterator, recorder = start(sample["pipeline"], root, sample["state"])
    with iterator:
        assert by_epoch(list(steps(iterator, EPOCHS - sample["epoch"]))) == sample["rest"]
    assert recorder.contexts == sample["contexts"]


@each_sample
def test_a_run_from_a_stored_state_can_be_saved_and_restored_again(sample, root):
    """It is saved at once, then later in that epoch, and then in any next one."""
    left, *later = (count for count, _ in sample["rest"])
    run, state = [], sample["state"]
    for stop in 0, left // 2, *(left + 1 + count // 2 for count in later[:1]), None:
        with start(sample["pipeline"], root, state)[0] as iterator:
            coming = steps(iterator, EPOCHS - sample["epoch"] - run.count(END))
            run += itertools.islice(coming, None if stop is None else stop - len(run))
            state = saved(iterator)
    assert by_epoch(run) == sample["rest"]
