import numpy as np
import pytest

import streamds as ds
from tests.sinks import evaluate_growing_rows
from tests.support import eventually, numbers, pipeline_threads

mindspore = pytest.importorskip("mindspore")
nn = mindspore.nn
pytestmark = pytest.mark.timeout(600)  # Compiling a graph is slow on busy cores.


class History(mindspore.Callback):
    def __init__(self):
        self.losses, self.orders = [], []

    def on_train_epoch_begin(self, _):
        self.losses.append([])
        self.orders.append([])

    def on_train_step_end(self, context):
        step = context.original_args()
        self.losses[-1].append(float(step.net_outputs))
        self.orders[-1] += step.train_dataset_element[0].asnumpy()[:, 0].tolist()


def points():
    x = np.random.default_rng(0).normal(size=(128, 2)).astype(np.float32)
    return ds.NumpySlicesDataset({"x": x, "y": (x.sum(1) > 0).astype(np.int32)}).batch(16)


@pytest.mark.parametrize("sink", [False, True])
@pytest.mark.parametrize("mode", [mindspore.PYNATIVE_MODE, mindspore.GRAPH_MODE])
def test_a_model_trains_and_evaluates(mode, sink, request):
    request.addfinalizer(lambda: mindspore.set_context(mode=mindspore.PYNATIVE_MODE))
    mindspore.set_context(mode=mode)
    mindspore.set_seed(0)
    ds.config.set_seed(0)
    network, history, before = nn.Dense(2, 2), History(), set(pipeline_threads())
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    model = mindspore.Model(network, loss, nn.SGD(network.trainable_params(), 0.5), {"accuracy"})
    model.train(4, ds.to_mindspore(points()), history, dataset_sink_mode=sink)

    assert list(map(len, history.losses)) == [8] * 4
    assert np.mean(history.losses[-1]) < 0.7 * np.mean(history.losses[0])
    assert len({tuple(order) for order in history.orders}) == 4
    assert len({tuple(sorted(order)) for order in history.orders}) == 1
    assert model.eval(ds.to_mindspore(points()), dataset_sink_mode=sink)["accuracy"] > 0.9
    eventually(lambda: set(pipeline_threads()) <= before)


def test_mindspores_queries_use_up_no_rows():
    adapted = ds.to_mindspore(numbers(5).batch(2))
    assert (adapted.get_dataset_size(), adapted.output_shapes()) == (3, [[2]])
    assert [x.asnumpy().tolist() for (x,) in adapted] == [[0, 1], [2, 3], [4]]


def test_mindspores_queries_use_up_no_epoch_or_init_step():
    def first_epoch(is_asked):
        ds.config.set_seed(0)
        data = ds.NumpySlicesDataset(np.arange(20)).batch(2)
        data.set_dynamic_columns({"column_0": [None]})
        data.set_init_step(3)
        adapted = ds.to_mindspore(data)
        if is_asked:
            assert (adapted.output_shapes(), adapted.output_types()) == ([[2]], [np.int64])
        return [x.asnumpy().tolist() for (x,) in adapted]

    assert len(first_epoch(True)) == 7
    assert first_epoch(True) == first_epoch(False)


def test_epochs_of_different_sizes_are_not_cut():
    sizes = iter([3, 5, 2])  # The first is for counting.
    adapted = ds.to_mindspore(ds.GeneratorDataset(lambda: iter(range(next(sizes))), "x"))
    rows = adapted.create_tuple_iterator(num_epochs=2)
    assert [sum(1 for _ in rows) for _ in range(2)] == [5, 2]


def test_a_pipelines_error_reaches_mindspores_consumer():
    with pytest.raises(RuntimeError, match=r"failed in .* on row 0"):
        list(ds.to_mindspore(numbers(3).map(lambda x: 1 // int(x))))


def test_a_connected_cell_gets_rows_of_changing_shape():
    class Relu(nn.Cell):
        def construct(self, *inputs):
            return [mindspore.ops.relu(each) for each in inputs]

    evaluate_growing_rows(Relu(), mindspore.Tensor.asnumpy)


def test_a_connected_cell_keeps_its_methods():
    cell = nn.Identity()
    with ds.DatasetHelper(numbers(2, 7)) as helper:
        network = ds.connect_network_with_dataset(cell, helper)
        network.set_train(True)
        assert cell.training
        assert (network().shape, network().item()) == ((), 8)
