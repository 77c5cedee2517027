"""Samplers of the user's own that MindSpore takes."""

import itertools

import pytest

import streamds as ds
from tests.support import values


def picked(sampler, **options):
    return ds.NumpySlicesDataset([5, 6, 7], sampler=sampler, **options)


class Endless:
    def __len__(self):
        return 4

    def __iter__(self):
        return itertools.cycle(range(3))


class Growing(ds.Sampler):
    length, ends = 0, 0

    def __len__(self):
        return self.length

    def __iter__(self):
        self.length += 1
        yield from range(self.length)
        self.ends += 1


class OnlyIndexable:
    def __getitem__(self, index):
        return [2, 0][index]


def test_a_pass_ends_at_the_samplers_length_unless_num_samples_is_given():
    with pytest.warns(RuntimeWarning, match=r"more indices than its len\(\) of 4"):
        assert values(picked(Endless())) == [5, 6, 7, 5]
    assert values(picked(Endless(), num_samples=5)) == [5, 6, 7, 5, 6]


def test_a_sampler_may_set_its_length_as_it_starts_and_runs_to_its_end():
    data = picked(sampler := Growing())
    assert (values(data), values(data)) == ([5], [5, 6])
    assert (sampler.ends, sampler.get_num_samples()) == (2, 2)


def test_an_indexable_or_one_index_is_a_sampler():
    assert values(picked(OnlyIndexable())) == [7, 5]
    assert values(picked(1)) == [6]
