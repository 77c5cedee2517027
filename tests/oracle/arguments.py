"""A working call of each source, sampler, operator and setting, and values to try in it."""

import numpy as np
from mindspore.mindrecord import FileWriter

from tests.labelled_files import write_cifar, write_mnist
from tests.support import write_image_folder
from tests.tfrecords import numbered

# Each is tried for every parameter.
VALUES = [None, True, False, -2, -1, 0, 1, 2, 2**31, 1.5, "", "x", [], [1], ["x"], ("x",), {}, abs]
DATA = {"x": np.arange(6), "y": np.arange(12.0).reshape(6, 2)}


def write_files(folder):
    write_mnist(folder / "mnist", count=4)
    write_image_folder(folder / "photos", {"cat": 2, "x": 2})
    for kinds, name in (1, "cifar10/test_batch.bin"), (2, "cifar100/test.bin"):
        (folder / name).parent.mkdir()
        write_cifar(folder / name, 10_000, kinds)
    writer = FileWriter(str(folder / "mind0"))
    writer.add_schema({"x": {"type": "int32"}})
    writer.write_raw_data([{"x": 1}, {"x": 2}])
    writer.commit()
    (folder / "a.tfrecord").write_bytes(numbered(4))
    (folder / "a.csv").write_text("a\n1\n2\n3\n")


def table(lib):
    return lib.ds.NumpySlicesDataset(DATA, shuffle=False)


def source(name, others, **given):
    def call(lib, **options):
        return getattr(lib.ds, name)(**options)

    return call, given, f"{' '.join(given)} {others}"


def sampler(name, others, **given):
    def call(lib, **options):
        made = getattr(lib.ds, name)(**options)
        return lib.ds.ImageFolderDataset("photos", sampler=made).project("label")

    return call, given, f"{' '.join(given)} {others}"


def method(name, others="", **given):
    def call(lib, **options):
        lib.ds.config.set_seed(1)
        return getattr(table(lib), name)(**options)

    return call, given, f"{' '.join(given)} {others}"


def setting(name, parameter):
    def call(lib, **options):
        get, put = (getattr(lib.ds.config, f"{verb}_{name}") for verb in ("get", "set"))
        before = get()
        try:
            put(**options)
            return get()
        finally:
            put(**before) if isinstance(before, dict) else put(before)

    return call, {}, parameter


def built(name, others="", **given):
    def call(lib, **options):
        getattr(lib.ds, name)(**options)

    return call, given, f"{' '.join(given)} {others}"


def add_column(lib, **options):
    (schema := lib.ds.Schema()).add_column(**options)
    return schema.columns


def callback(lib, **options):
    class Listener(lib.ds.DSCallback):
        def ds_begin(self, context):
            pass

    return table(lib).map(abs, callbacks=Listener(**options))


def sampled(kind):
    call, given, _ = kind
    return call, given | {"shuffle": None, "sampler": [1]}, "sampler"


def shard_of(kind):
    call, given, _ = kind
    return call, given | {"num_shards": 2, "shard_id": 1}, "num_shards shard_id"


_FILES = "num_samples num_parallel_workers num_shards shard_id cache"
_IN_MEMORY = "num_samples num_parallel_workers sampler num_shards shard_id"

# For each: how to call it, the arguments of a call that works, and the parameters to vary.
CALLS = {
    "GeneratorDataset": source(
        "GeneratorDataset",
        f"{_IN_MEMORY} column_types schema python_multiprocessing max_rowsize collate_fn",
        source=[(1,), (2,), (3,)],
        column_names=["x"],
        shuffle=False,
    ),
    "batch_sampler": source(
        "GeneratorDataset",
        "collate_fn shuffle num_samples sampler",
        source=[(1,), (2,)],
        column_names=["x"],
        batch_sampler=[[1, 0]],
    ),
    "NumpySlicesDataset": source(
        "NumpySlicesDataset", f"{_IN_MEMORY} column_names", data=[1, 2, 3], shuffle=False
    ),
    "PaddedDataset": source("PaddedDataset", "", padded_samples=[{"x": np.array(1)}]),
    "ImageFolderDataset": source(
        "ImageFolderDataset",
        f"{_FILES} extensions class_indexing decode decrypt",
        dataset_dir="photos",
        shuffle=False,
    ),
    "MnistDataset": source("MnistDataset", f"{_FILES} usage", dataset_dir="mnist", shuffle=False),
    "Cifar10Dataset": source("Cifar10Dataset", "usage", dataset_dir="cifar10", num_samples=2),
    "TextFileDataset": source("TextFileDataset", _FILES, dataset_files="a.csv", shuffle=False),
    "CSVDataset": source(
        "CSVDataset",
        f"{_FILES} field_delim column_defaults column_names",
        dataset_files="a.csv",
        shuffle=False,
    ),
    "TFRecordDataset": source(
        "TFRecordDataset",
        f"{_FILES} schema columns_list shard_equal_rows compression_type",
        dataset_files="a.tfrecord",
        shuffle=False,
    ),
    "MindDataset": source(
        "MindDataset",
        f"{_FILES} columns_list padded_sample num_padded",
        dataset_files="mind0",
        shuffle=False,
    ),
    "SequentialSampler": sampler("SequentialSampler", "start_index num_samples"),
    "RandomSampler": sampler("RandomSampler", "replacement num_samples shuffle"),
    "DistributedSampler": sampler(
        "DistributedSampler", "num_samples offset", num_shards=3, shard_id=1, shuffle=False
    ),
    "SubsetSampler": sampler("SubsetSampler", "num_samples", indices=[3, 0]),
    "SubsetRandomSampler": sampler("SubsetRandomSampler", "num_samples", indices=[3, 0]),
    "WeightedRandomSampler": sampler(
        "WeightedRandomSampler", "num_samples replacement", weights=[1, 1, 1, 1]
    ),
    "PKSampler": sampler("PKSampler", "num_class shuffle class_column num_samples", num_val=1),
    "IterSampler": sampler("IterSampler", "num_samples", sampler=[3, 0]),
    "map": method(
        "map",
        """input_columns output_columns num_parallel_workers python_multiprocessing max_rowsize
        cache callbacks offload""",
        operations=lambda x: x + 1,
    ),
    "filter": method(
        "filter", "num_parallel_workers", predicate=lambda x: x > 1, input_columns="x"
    ),
    "batch": method(
        "batch",
        """drop_remainder num_parallel_workers per_batch_map input_columns output_columns
        python_multiprocessing max_rowsize""",
        batch_size=4,
    ),
    "per_batch_map": method(
        "batch",
        "output_columns",
        batch_size=4,
        per_batch_map=lambda x, info: (x,),
        input_columns=["x"],
    ),
    "padded_batch": method(
        "padded_batch", "drop_remainder num_parallel_workers pad_info", batch_size=4
    ),
    "bucket_batch_by_length": method(
        "bucket_batch_by_length",
        "element_length_function pad_info pad_to_bucket_boundary drop_remainder",
        column_names=["y"],
        bucket_boundaries=[3],
        bucket_batch_sizes=[4, 4],
    ),
    "shuffle": method("shuffle", buffer_size=2),
    "repeat": method("repeat", count=2),
    "take": method("take", count=2),
    "skip": method("skip", count=2),
    "project": method("project", columns="x"),
    "rename": method("rename", input_columns="y", output_columns="z"),
    "split": method("split", sizes=[2, 4], randomize=False),
    "concat": method("concat", "datasets"),
    "zip": method("zip", "datasets"),
    "apply": method("apply", "apply_func"),
    "flat_map": method("flat_map", "func"),
    "use_sampler": method("use_sampler", "new_sampler"),
    "add_sampler": method("add_sampler", "new_sampler"),
    "set_init_step": method("set_init_step", "init_step"),
    "output_shapes": method("output_shapes", "estimate"),
    "create_dict_iterator": method("create_dict_iterator", "num_epochs output_numpy"),
    "create_tuple_iterator": method("create_tuple_iterator", "columns num_epochs output_numpy"),
    "device_que": method("device_que", "send_epoch_end create_data_info_queue"),
    "ds.zip": source("zip", "datasets"),
    "Schema": built("Schema", "schema_file"),
    "add_column": (add_column, {"name": "x", "de_type": "int32"}, "name de_type shape"),
    "DSCallback": (callback, {}, "step_size"),
    **{
        f"set_{name}": setting(name, parameter)
        for name, parameter in {
            "auto_num_workers": "enable",
            "auto_offload": "offload",
            "autotune_interval": "interval",
            "callback_timeout": "timeout",
            "debug_mode": "debug_mode_flag",
            "enable_autotune": "enable",
            "enable_shared_mem": "enable",
            "enable_watchdog": "enable",
            "error_samples_mode": "error_samples_mode",
            "fast_recovery": "fast_recovery",
            "iterator_mode": "do_copy parallel_convert",
            "monitor_sampling_interval": "interval",
            "multiprocessing_start_method": "start_method",
            "multiprocessing_timeout_interval": "interval",
            "num_parallel_workers": "num",
            "numa_enable": "numa_enable",
            "prefetch_size": "size",
            "seed": "seed",
        }.items()
    },
}
CALLS |= {f"sampled {name}": sampled(CALLS[name]) for name in ("ImageFolderDataset", "MindDataset")}
CALLS |= {f"sharded {name}": shard_of(CALLS[name]) for name in ("GeneratorDataset", "CSVDataset")}
