"""Resuming when rows fail inside the datasets that a flat_map makes."""

import itertools
import json

import pytest

from tests.checkpoint.test_states import SKIP, restored, state_after
from tests.support import numbers, values

pytestmark = pytest.mark.filterwarnings("ignore:.*bad rows")


def flat(bad, count=6, first=0):
    def five(x):
        rows = numbers(5, 5 * int(x))
        return rows.map(lambda x: int(x) // (int(x) not in bad), error_samples_mode=SKIP)

    return numbers(count, first).flat_map(five)


def nested(bad):
    return numbers(3).flat_map(lambda x: flat(bad, 2, 2 * int(x)))


@pytest.mark.parametrize("make", [flat, nested])
@pytest.mark.parametrize("bad_now", [set(), {3, 7, 16}, {1, 11, 12}])
def test_no_row_is_lost_or_repeated_when_other_consumed_rows_fail_now(make, bad_now):
    state = state_after(make({3, 7, 16}), 15)
    iterator = restored(make(bad_now), state)
    assert iterator.state_dict() == state
    assert values(itertools.islice(iterator, 4)) == [18, 19, 20, 21]
    assert values(restored(make(set()), iterator.state_dict())) == list(range(22, 30))


def test_the_state_does_not_grow_with_the_graphs_that_have_been_delivered():
    early, late = (state_after(flat(range(0, 999, 5), count), 4 * count - 1) for count in (20, 90))
    assert len(json.dumps(late["passes"])) <= len(json.dumps(early["passes"])) + 5
