"""A generator of 20,000 rows of 1 to 100 tokens, padded to the longest in each batch."""

from functools import partial

import numpy as np
from contest import BATCH, Contender, Target, in_batches, require_rows, tuple_epochs, weighted_sums

ROWS = 20_000
COLUMNS = [((None,), np.int64)]
TARGETS = [Target(1.2, "torch")]


def sentences():
    for number in range(ROWS):
        yield np.arange(number * 7 % 100 + 1)


def pad(rows):
    batch = np.zeros((len(rows), max(map(len, rows))), np.int64)
    for slot, row in zip(batch, rows, strict=True):
        slot[: len(row)] = row
    return batch


def streamds(_folder):
    import streamds as ds

    return tuple_epochs(ds.GeneratorDataset(sentences, "tokens").padded_batch(BATCH, pad_info={}))


def torch(_folder, by_hand=False):
    """With no workers, since each would have to run the whole generator."""
    from torch import from_numpy
    from torch.nn.utils.rnn import pad_sequence
    from torch.utils.data import DataLoader, IterableDataset

    class Rows(IterableDataset):
        def __iter__(self):
            return sentences()

    def collate(rows):
        return pad_sequence([from_numpy(row) for row in rows], batch_first=True)

    loader = DataLoader(Rows(), BATCH, collate_fn=pad if by_hand else collate)
    return lambda: ((batch,) for batch in loader)


def loop(_folder):
    return lambda: ((pad(batch),) for batch in in_batches(sentences()))


fingerprint = weighted_sums


def verify(fingerprints, _folder):
    require_rows(fingerprints, weighted_sums(pad(list(sentences()))), "same")


CONTENDERS = [
    Contender("streamds", "defaults", streamds),
    Contender("torch", "no workers, pad_sequence", torch),
    Contender("torch", "no workers, NumPy pads", partial(torch, by_hand=True), by_hand=True),
    Contender("loop", "plain Python", loop),
]
ABSENT = dict.fromkeys(["mindspore", "tensorflow", "grain", "spdl"], "no set-up has been written")
