"""4 TFRecord files, 40,000 examples: 128 int64 below 30,000, 16 floats and a label, in any order.

streamds, tf.data and the loop verify every checksum. MindSpore and Grain do not.
"""

import functools
import itertools
import os
import struct
from functools import partial

import numpy as np
from contest import (
    BATCH,
    CORES,
    Contender,
    Target,
    cut_into_epochs,
    in_batches,
    require,
    require_rows,
    tuple_epochs,
    weighted_sums,
)

ROWS = 40_000
FILES = 4
FEATURES = {"tokens": ("int64", [128]), "floats": ("float32", [16]), "label": ("int64", [])}
COLUMNS = [((128,), np.int64), ((16,), np.float32), ((), np.int64)]
TARGETS = [Target(1.8, peer="tensorflow")]


def streamds(folder):
    import streamds as ds

    return tuple_epochs(_pipeline(ds, folder))


def mindspore(folder, readers):
    import mindspore.dataset as ds

    return tuple_epochs(_pipeline(ds, folder, readers, batchers=1))


def _pipeline(ds, folder, readers=None, batchers=None):
    schema = ds.Schema()
    for name, (kind, shape) in FEATURES.items():
        schema.add_column(name, kind, shape)
    data = ds.TFRecordDataset(
        paths(folder), schema, list(FEATURES), shuffle=False, num_parallel_workers=readers
    )
    return data.batch(BATCH, num_parallel_workers=batchers)


def tensorflow(folder, readers):
    """Batched before parsing, as its guide advises."""
    import tensorflow as tf

    def parse(payloads):
        parsed = tf.io.parse_example(payloads, features)
        return tuple(parsed[name] for name in FEATURES)

    features = {
        name: tf.io.FixedLenFeature(shape, kind) for name, (kind, shape) in FEATURES.items()
    }
    data = tf.data.TFRecordDataset(paths(folder), num_parallel_reads=readers).repeat()
    data = data.batch(BATCH, True).map(parse, tf.data.AUTOTUNE)
    return cut_into_epochs(data.prefetch(tf.data.AUTOTUNE), ROWS)


def grain(folder):
    """It reads records but cannot parse them, so it gets the loop's parser.

    It has no worker processes, since sending so small a batch costs more than making it.
    """
    import grain

    files = [grain.experimental.TFRecordIterDataset(path) for path in paths(folder)]
    parsed = [file.batch(BATCH, batch_fn=list).map(parse_batch) for file in files]
    return lambda: itertools.chain.from_iterable(parsed)


def loop(folder):
    def payloads(path):
        with open(path, "rb") as file:
            while length := file.read(8):
                require(file.read(4) == checksum(length), "a length is corrupt")
                payload = file.read(int.from_bytes(length, "little"))
                require(file.read(4) == checksum(payload), "a record is corrupt")
                yield payload

    checksum, chain = checksummer(), itertools.chain.from_iterable
    return lambda: map(parse_batch, in_batches(chain(map(payloads, paths(folder)))))


def parse_batch(payloads):
    features = [example_type().FromString(payload).features.feature for payload in payloads]
    return (
        np.array([each["tokens"].int64_list.value for each in features], np.int64),
        np.array([each["floats"].float_list.value for each in features], np.float32),
        np.array([each["label"].int64_list.value[0] for each in features], np.int64),
    )


def checksummer():
    from google_crc32c import value

    def checksum(data):
        crc = value(data)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    return checksum


@functools.cache
def example_type():
    """The part of tf.train.Example that the files use, without needing TensorFlow."""
    from google.protobuf import descriptor_pb2, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    add, repeated = file.message_type.add, field.LABEL_REPEATED
    for name, kind in (("FloatList", field.TYPE_FLOAT), ("Int64List", field.TYPE_INT64)):
        add(name=name, field=[field(name="value", number=1, type=kind, label=repeated)])
    floats = field(name="float_list", number=2, type_name="FloatList")
    add(name="Feature", field=[floats, field(name="int64_list", number=3, type_name="Int64List")])
    feature = field(name="feature", number=1, type_name="FeatureEntry", label=repeated)
    entry = add(name="Features", field=[feature]).nested_type.add(name="FeatureEntry")
    entry.options.map_entry = True
    entry.field.add(name="key", number=1, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, type_name="Feature")
    add(name="Example", field=[field(name="features", number=1, type_name="Features")])
    return message_factory.GetMessages([file])["Example"]


def paths(folder, count=FILES):
    return [os.path.join(folder, f"{number}.tfrecord") for number in range(count)]


def contents():
    random = np.random.default_rng(0)
    tokens = random.integers(0, 30_000, (ROWS, 128))
    return tokens, random.random((ROWS, 16), np.float32), random.integers(0, 1000, ROWS)


fingerprint = weighted_sums


def verify(fingerprints, _folder):
    require_rows(fingerprints, weighted_sums(*contents()), "any")


CONTENDERS = [
    Contender("streamds", "defaults", streamds),
    Contender("mindspore", "one reader", partial(mindspore, readers=1)),
    Contender("mindspore", "a reader per core", partial(mindspore, readers=CORES)),
    Contender("tensorflow", "one reader", partial(tensorflow, readers=None)),
    Contender("tensorflow", "a reader per core", partial(tensorflow, readers=CORES)),
    Contender("grain", "protobuf, one thread", grain, by_hand=True),
    Contender("loop", "protobuf, one thread", loop),
]
ABSENT = {"torch": "it has no TFRecord reader", "spdl": "it has no TFRecord reader"}
