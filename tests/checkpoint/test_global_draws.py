"""A state cannot restore draws that threads make from a generator of the whole process."""

import random
import sys
import warnings

import numpy as np
import numpy.random as npr
import pytest
from numpy.random import normal

import streamds as ds
from tests.checkpoint.global_draws import BUILDS, drawing_meanwhile, resume, with_map
from tests.support import values


def importing_late(x):
    import numpy

    return numpy.random.randint(9)


DRAWS = {
    "random": ("random", lambda x: random.random()),
    "choice": ("random", lambda x: random.choice([1, 2])),
    "some rows": ("random", lambda x: random.randrange(9) if x % 7 == 6 else 0),
    "numpy": ("numpy.random", lambda x: np.random.rand(2)),
    "alias": ("numpy.random", lambda x: npr.permutation(3)),
    "imported": ("numpy.random", lambda x: normal(size=2)),
    "late import": ("numpy.random", importing_late),
}


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("name", DRAWS)
def test_saving_warns_once_and_so_does_a_restored_iterator(build, name):
    module, function = DRAWS[name]
    for (message,) in resume(build(function)):
        assert f"global generator of `{module}`" in message
        assert "ds.row_rng()" in message


def test_a_program_that_keeps_no_state_is_not_warned():
    with warnings.catch_warnings(action="error"):
        assert len(set(values(with_map(lambda x: random.random())))) == 200


def test_processes_are_seeded_and_so_not_warned():
    assert resume(with_map(lambda x: random.random(), executor="process")) == ([], [])


@pytest.mark.parametrize("build", BUILDS)
def test_the_loops_own_draws_are_not_taken_for_the_functions(build):
    with drawing_meanwhile(lambda: (random.random(), np.random.rand())) as let_it_draw:

        def careful(x):
            let_it_draw()
            own = random.Random(int(x)).random() + np.random.default_rng(int(x)).normal()
            return own + ds.row_rng().random(100) + ds.row_rng().normal()

        assert resume(build(careful)) == ([], [])


def test_a_draw_in_a_branch_that_is_not_taken_is_not_blamed():
    with drawing_meanwhile(lambda: (random.random(), np.random.rand())) as let_it_draw:

        def unaugmented(x):
            let_it_draw()
            return np.random.rand() + random.random() if x < 0 else x

        assert resume(with_map(unaugmented, num_parallel_workers=1)) == ([], [])


def test_watching_takes_no_draw_from_the_function():
    random.seed(1)
    wanted = [random.random() for _ in range(200)]
    random.seed(1)
    assert values(with_map(lambda x: random.random(), num_parallel_workers=1)) == wanted


def test_no_row_is_followed_while_no_generator_moves():
    assert not any(values(with_map(lambda x: sys.getprofile() is not None)))


def test_a_warning_that_is_made_an_error_is_not_skipped_as_a_bad_row():
    data = with_map(lambda x: random.random(), error_samples_mode=ds.ErrorSamplesMode.SKIP)
    with warnings.catch_warnings(action="error"), iter(data) as rows:
        rows.state_dict()
        with pytest.raises(ds.PipelineError, match="global generator"):
            list(rows)
