"""Seeded draws of datasets and arguments: against torch's loader, and an unbroken run."""

import io
import json
from dataclasses import dataclass

from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from tests.integration import torch_datasets as sets
from tests.integration.torch_datasets import described, seed_everything, torch
from tests.model import examples

pytestmark = sets.quiet_forks

# Each case forks many workers, so shrinking a failure would take minutes and look like a hang.
without_shrinking = settings(examples(40), phases=[Phase.explicit, Phase.generate])

EPOCHS = 3
END = "end of epoch"
MAPS = [sets.Items, sets.ItemsAtOnce]
STREAMS = [sets.Stream, sets.StreamWithState, sets.OwnIterator]


def seed_numpy(worker):
    sets.np.random.seed(sets.data.get_worker_info().seed % 2**32)


@dataclass
class Case:
    dataset: type
    length: int
    kind: str
    order: str
    batching: str
    size: int
    workers: int
    persistent: bool
    prefetch: int
    collates: bool

    def loader(self, kind, **more):
        dataset = self.dataset(self.length, self.kind)
        is_stream = self.dataset in STREAMS
        options = {} if is_stream else sets.ORDERS[self.order](dataset)
        if self.batching == "sampler" and "sampler" in options:
            options["batch_sampler"] = sets.data.BatchSampler(
                options.pop("sampler"), self.size, False
            )
        else:
            options["batch_size"] = None if self.batching == "none" else self.size
            options["drop_last"] = self.batching == "drop"
        if self.workers:
            options |= {"persistent_workers": self.persistent, "prefetch_factor": self.prefetch}
        if self.collates:
            options |= {"collate_fn": lambda batch: {"all": batch}, "worker_init_fn": seed_numpy}
        return kind(dataset, num_workers=self.workers, **options, **more)


def cases(datasets, kinds):
    return st.builds(
        Case,
        st.sampled_from(datasets),
        st.integers(1, 24),
        st.sampled_from(kinds),
        st.sampled_from(list(sets.ORDERS)),
        st.sampled_from(["plain", "drop", "none", "sampler"]),
        st.integers(1, 5),
        st.integers(0, 3),
        st.booleans(),
        st.integers(1, 3),
        st.booleans(),
    )


def steps(loader, first_epoch=0, *, trains=True):
    """Each batch and each end of an epoch. Between them, a model draws as dropout does."""
    for epoch in range(first_epoch, EPOCHS):
        if isinstance(getattr(loader.batch_sampler, "sampler", 0), sets.data.DistributedSampler):
            loader.batch_sampler.sampler.set_epoch(epoch)
        for batch in loader:
            yield described(batch), trains and sets.draws()
        yield END


@without_shrinking
@given(cases(MAPS * 2 + STREAMS, list(sets.SAMPLES)))
def test_it_gives_what_torchs_loader_gives_and_leaves_the_generators_as_that_does(case):
    from streamds.torch import DataLoader

    if case.kind == "draws" and case.workers:
        case.kind = "worker"
    found = []
    for kind in (sets.data.DataLoader, DataLoader):
        seed_everything(1)
        found.append(list(steps(case.loader(kind))))
    assert found[0] == found[1]


def through_a_file(state, as_json):
    if as_json:
        return json.loads(json.dumps(state))
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@without_shrinking
@given(
    cases([*MAPS, sets.OwnGenerator, *STREAMS], ["draws", "worker"]),
    st.lists(st.floats(0, 1), min_size=1, max_size=2),
    st.sampled_from([1, 3]),
    st.booleans(),
)
@example(Case(sets.Items, 5, "worker", "state", "plain", 2, 0, False, 1, False), [0.25], 1, False)
def test_restoring_anywhere_gives_the_rest_of_the_run(case, shares, snapshot_every, as_json):
    from streamds.torch import DataLoader

    def loader():
        return case.loader(DataLoader, snapshot_every_n_steps=snapshot_every)

    # With no workers, reading a stream again cannot also repeat the model's draws among its own.
    trains = case.workers or case.dataset is not sets.Stream
    seed_everything(1)
    expected = list(steps(loader(), trains=trains))
    found, state = [], None
    for stop in [*sorted(int(share * len(expected)) for share in shares), len(expected)]:
        seed_everything(1 if state is None else stop + 2)
        current = loader()
        if state is not None:
            current.load_state_dict(state)
            assert current.state_dict() == state
        coming = steps(current, found.count(END), trains=trains)
        found += [next(coming) for _ in range(stop - len(found))]
        state = through_a_file(current.state_dict(), as_json)
    assert found == expected
