import itertools

import streamds as ds
from streamds.core.twister import blocks_of_outputs, one_by_one
from tests.support import numbers, stream, values


def test_the_generator_is_the_standard_one():
    # The C++ standard fixes the 10,000th output for the default seed.
    assert (
        next(itertools.islice(one_by_one(blocks_of_outputs(5489)), 9999, None))
        == 9981545732273789042
    )


def test_the_first_pass_has_mindspores_order():
    ds.config.set_seed(1)
    assert values(stream(10).shuffle(4)) == [0, 2, 4, 5, 3, 1, 7, 9, 6, 8]


def test_every_later_pass_has_a_new_order():
    ds.config.set_seed(1)
    data = numbers(20).shuffle(20)
    passes = values((data + data).repeat(2).batch(20))
    assert len(set(map(tuple, passes))) == 4
    assert all(sorted(each) == list(range(20)) for each in passes)
