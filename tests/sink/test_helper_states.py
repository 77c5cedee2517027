import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds

LOOPS = 3


def steps(state, sink_size, is_connected, peeks, loops):
    """Each step's row and each end of a loop, with the state after it."""
    data = ds.NumpySlicesDataset(np.arange(5))
    with ds.DatasetHelper(data, sink_size=sink_size, epoch_num=LOOPS) as helper:
        network = ds.connect_network_with_dataset(int, helper) if is_connected else int
        if state is not None:
            helper.load_state_dict(json.loads(json.dumps(state)))
        for loop in range(loops):
            if peeks and state is None:
                helper.get_data_info()  # The helper now holds a row that nobody has taken.
                yield "peek", helper.state_dict()
            for inputs in helper:
                yield network(*inputs), helper.state_dict()
            yield f"end {LOOPS - loops + loop}", helper.state_dict()


@settings(max_examples=40)
@given(st.sampled_from([-1, 2, 5, 7]), st.booleans(), st.booleans(), st.data())
def test_a_restored_helper_does_what_the_saved_one_did_next(sink_size, connected, peeks, data):
    events, states = zip(*steps(None, sink_size, connected, peeks, LOOPS), strict=True)
    cut = data.draw(st.integers(0, len(events) - 1))
    rest = [event for event in events[cut + 1 :] if event != "peek"]
    loops = sum(isinstance(event, str) for event in rest)
    assert [event for event, _ in steps(states[cut], sink_size, connected, False, loops)] == rest


def test_a_row_that_was_held_at_release_is_not_lost_and_an_iterators_state_is_refused():
    data = ds.NumpySlicesDataset([5, 6], shuffle=False)
    with ds.DatasetHelper(data) as first, ds.DatasetHelper(data) as second:
        first.get_data_info()
        first.release()
        second.load_state_dict(first.state_dict())
        assert [int(x) for (x,) in second] == [5, 6]
        with pytest.raises(ValueError, match="not the state of a DatasetHelper"):
            second.load_state_dict(iter(data).state_dict())
