"""Token ids for language models."""

import random
from functools import partial

import datasets
import numpy as np
from mindformers.dataset import CausalLanguageModelDataset, GeneralDataset
from mindformers.dataset.dataloader.hf_dataloader import _resume_hf_iterable_dataset
from mindformers.dataset.dataloader.multi_source_dataloader import MultiSourceDataLoader

from streamds.mindrecord import FileWriter

COLUMNS = ["input_ids", "labels"]
PACKED = [*COLUMNS, "loss_mask", "position_ids", "attention_mask"]


def documents(ragged=False):
    ids = [np.arange(n, n + (3 + n % 4 if ragged else 9)) for n in range(10)]
    return [{"input_ids": each, "labels": each + 1} for each in ids]


def write_mindrecord(folder, ragged=False):
    writer = FileWriter(path := str(folder / "tokens.mindrecord"))
    writer.add_schema({name: {"type": "int64", "shape": [-1]} for name in COLUMNS})
    writer.write_raw_data(documents(ragged))
    writer.commit()
    return path


def causal(source, input_columns=COLUMNS, **options):
    options = {"batch_size": 2, "num_parallel_workers": 1} | options
    return CausalLanguageModelDataset(data_loader=source, input_columns=input_columns, **options)


def mindrecord(folder, shuffle=False, **options):
    write_mindrecord(folder, ragged="dynamic_batch" in options)
    source = {"type": "MindDataset", "dataset_dir": str(folder), "shuffle": shuffle}
    return causal(source, **options)


def two_sources(folder, access):
    part = {"type": "MindDataset", "dataset_files": write_mindrecord(folder)}
    random.seed(0)  # It shuffles the sources, whatever it is told.
    source = MultiSourceDataLoader(
        [dict(part), dict(part)],
        {"column_names": COLUMNS},
        nums_per_dataset=[4, 6],
        data_source_type=access,
        shuffle=False,
    )
    return causal(source)


def hugging_face(folder, columns=COLUMNS, **options):
    table = datasets.Dataset.from_list(documents(ragged="handler" in options))
    table.save_to_disk(path := str(folder / "table"))
    source = {"type": "HFDataLoader", "load_func": "load_from_disk", "dataset_path": path}
    return causal(source | options, columns)


def resumed_stream(folder):
    """The trainer finds the stream behind the operators, and tells it where to carry on."""
    datasets.Dataset.from_list(documents()).to_json(path := str(folder / "tokens.jsonl"))
    source = {"type": "HFDataLoader", "path": "json", "data_files": path, "split": "train"}
    stream = {"streaming": True, "size": 10, "dataset_state_dir": str(folder), "save_step": 2}
    list(causal(source | stream).create_tuple_iterator(num_epochs=1, output_numpy=True))
    data = causal(source | stream | {"save_step": None})
    _resume_hf_iterable_dataset(data, 2)
    return data


def general(folder):
    rows = [tuple(each.values()) for each in documents()]
    options = {"batch_size": 4, "drop_remainder": False, "repeat": 2, "shuffle": False}
    return GeneralDataset(
        dataset=rows, input_columns=COLUMNS, python_multiprocessing=False, **options
    )


CASES = {
    "fixed_mindrecord": mindrecord,
    "shuffled": partial(mindrecord, shuffle=True, repeat=2, num_parallel_workers=2),
    "fixed_padding": partial(mindrecord, dynamic_batch=True, divisor=4, remainder=1),
    "fixed_document_masks": partial(
        mindrecord,
        input_columns=["input_ids"],
        output_columns=["input_ids", "position_ids", "attention_mask"],
        eod_reset=True,
        eod_token_id=7,
    ),
    "fixed_sources_in_turn": partial(two_sources, access="iterator"),
    "fixed_sources_by_index": partial(two_sources, access="random_access"),
    "fixed_hugging_face": hugging_face,
    "fixed_packing": partial(
        hugging_face,
        columns=PACKED,
        handler=[{"type": "PackingHandler", "seq_length": 12}],
        packing="pack",
    ),
    "fixed_resumed_stream": resumed_stream,
    "fixed_general": general,
}
