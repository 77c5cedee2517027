import pytest

import streamds as ds
from tests.support import numbers, values

pytest.importorskip("torch")


def test_torch_draws_follow_the_row_even_if_it_is_imported_in_the_middle_of_one():
    def draw(_):
        import torch

        return torch.rand(()).item()

    def draws(start):
        ds.config.set_seed(1)
        with iter(
            numbers(6).map(draw, executor="process", num_parallel_workers=1).skip(start)
        ) as rows:
            return values(rows)

    everything = draws(0)
    assert len(set(everything)) == 6 and draws(3) == everything[3:]
