"""Devices and a scenario that the tests of device queues share."""

import threading

import numpy as np

import streamds as ds

VARYING = {
    "data1": [32, None],
    "data2": [32, None, None, 3],
    "data3": [32],
    "data4": [32, None, 8],
    "data5": [32, 8, 8],
}


class Late(ds.Device):
    """It reads an array only in `wait`, and through its address, as a DMA engine would."""

    def __init__(self):
        self.sent = 0
        self.threads = {"put": set(), "hand_over": set()}
        self._pending = []

    def put(self, array):
        self.threads["put"].add(threading.current_thread())
        address = type("Address", (), {"__array_interface__": array.__array_interface__})
        self._pending.append((np.asarray(address()), np.zeros_like(array)))
        return self._pending[-1][1]

    def wait(self, values):
        while self._pending:
            source, target = self._pending.pop()
            target[...] = source
        self.sent += 1

    def hand_over(self, values):
        self.threads["hand_over"].add(threading.current_thread())


def labelled_blocks(count, side=512):
    """Batches large enough for their memory to be reused. Every value equals its row's label."""

    def make(label):
        return np.full((side, side), label, np.float32), label

    labels = ds.NumpySlicesDataset(np.arange(2 * count), "label")
    return labels.map(make, "label", ["block", "label"]).batch(2)


def assert_blocks_match_labels(batches, count):
    for blocks, labels in batches:
        assert (np.asarray(blocks) == np.asarray(labels)[:, None, None]).all()
    assert sorted(int(x) for _, labels in batches for x in labels) == list(range(2 * count))


def growing_rows():
    for size in range(1, 10):
        shapes = [[size if axis is None else axis for axis in shape] for shape in VARYING.values()]
        types = [np.float32, np.int32, np.float32, np.float32, np.float32]
        yield tuple(
            np.full(shape, size - 5, dtype) for shape, dtype in zip(shapes, types, strict=True)
        )


def growing():
    data = ds.GeneratorDataset(growing_rows, list(VARYING))
    data.set_dynamic_columns(columns=VARYING)
    return data


def evaluate_growing_rows(relu_network, to_numpy=np.asarray, **options):
    """A connected network gets each row of changing shape in step with a plain iterator."""
    data = growing()
    data.__loop_size__ = 1
    with ds.DatasetHelper(data, True, -1, 1, **options) as helper:
        network = ds.connect_network_with_dataset(relu_network, helper)
        results = []
        for inputs, row in zip(helper, data.create_dict_iterator(num_epochs=1), strict=True):
            assert inputs == ()
            results.append(network(*inputs))
            for output, given in zip(results[-1], row.values(), strict=True):
                assert tuple(output.shape) == given.shape
                assert (to_numpy(output) == np.maximum(given.asnumpy(), 0)).all()
    assert len(results) == 9
    return results


def awkward_arrays():
    """What a device can be given, though the engine makes most rows plain."""
    base = np.arange(24, dtype=np.float32).reshape(4, 6)
    read_only = base.copy()
    read_only.flags.writeable = False
    return {
        "read-only": read_only,
        "strided": base[::2, ::2],
        "reversed": base[::-1],
        "one reversed row": base[:1][::-1],
        "transposed": base.T,
        "broadcast": np.broadcast_to(base[0], (4, 6)),
        "unaligned": np.frombuffer(bytearray(b"\0" + base.tobytes()), np.float32, offset=1),
        "big-endian": base.astype(">f4"),
        "big-endian unsigned": base.astype(">u4"),
        "long long": base.astype(np.ulonglong),
        "long double": base.astype(np.longdouble),
        "bool": base > 5,
        "half": base.astype(np.float16),
        "0-d": np.array(7, np.uint32),
        "0-d big-endian": np.array(7, ">i2"),
        "empty": np.zeros((0, 3), np.uint64),
    }
