"""Hugging Face's tokenizers, collators and datasets, used as their own guides use them."""

import numpy as np
import pytest

import streamds as ds

torch = pytest.importorskip("torch")
datasets = pytest.importorskip("datasets")
tokenizers = pytest.importorskip("tokenizers")
transformers = pytest.importorskip("transformers")

TEXTS = ["a b c", "b", "", "c a", "a a a a b", "d"]
LABELS = [0, 1, 0, 1, 1, 0]


@pytest.fixture(scope="module")
def tokenizer():
    words = ["[PAD]", "[UNK]", "[MASK]", "a", "b", "c"]
    model = tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]")
    splitter = tokenizers.Tokenizer(model)
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=splitter, pad_token="[PAD]", unk_token="[UNK]", mask_token="[MASK]"
    )


def texts():
    return ds.NumpySlicesDataset({"text": TEXTS, "label": LABELS}, shuffle=False)


def table():
    return datasets.Dataset.from_dict({"text": TEXTS, "label": LABELS})


def lists(data, **options):
    rows = data.create_dict_iterator(num_epochs=1, **options)
    return [{name: value.tolist() for name, value in row.items()} for row in rows]


def padded(tokenizer):
    return [dict(tokenizer(TEXTS[at : at + 3], padding=True)) for at in (0, 3)]


@pytest.mark.parametrize("executor", ["thread", "process"])
@pytest.mark.parametrize("batch_size", [None, 4])
def test_a_tokenizers_output_becomes_columns_to_pad(tokenizer, executor, batch_size):
    data = texts().map_rows(
        lambda row: tokenizer(row["text"]), batch_size=batch_size, executor=executor
    )
    assert lists(data) == [dict(tokenizer(text)) for text in TEXTS]
    batches = data.padded_batch(3, pad_info={})
    assert lists(batches, device="cpu") == padded(tokenizer)
    assert set(batches.output_types()) == {np.dtype(np.int64)}


@pytest.mark.parametrize("kind", ["np", "pt"])
def test_a_tokenizer_may_give_a_batch_as_tensors(tokenizer, kind):
    options = {"padding": "max_length", "max_length": 5}
    data = texts().map_rows(
        lambda rows: tokenizer(rows["text"], return_tensors=kind, **options), batch_size=4
    )
    data = data.batch(6, collate_fn=torch.utils.data.default_collate if kind == "pt" else None)
    assert lists(data, device="cpu") == [dict(tokenizer(TEXTS, **options))]


@pytest.mark.parametrize(
    ("executor", "device"), [("thread", None), ("thread", "cpu"), ("process", "cpu")]
)
def test_the_padding_collator_is_a_collate_fn(tokenizer, executor, device):
    data = texts().map_rows(lambda row: {**tokenizer(row["text"]), "label": row["label"]})
    collator = transformers.DataCollatorWithPadding(tokenizer)
    data = data.batch(3, collate_fn=collator, executor=executor, num_parallel_workers=1)
    first, second = padded(tokenizer)
    wanted = [first | {"labels": LABELS[:3]}, second | {"labels": LABELS[3:]}]
    assert lists(data, device=device) == wanted
    row = next(data.create_tuple_iterator(device=device))
    assert {(type(value), value.dtype) for value in row} == {(torch.Tensor, torch.int64)}
    assert data.output_shapes() == [list(value.shape) for value in row]


@pytest.mark.parametrize(
    ("executor", "mlm"), [("thread", False), ("thread", True), ("process", True)]
)
def test_the_language_modeling_collator_feeds_a_model(tokenizer, executor, mlm):
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm, mlm_probability=1.0)
    data = texts().map_rows(lambda rows: tokenizer(rows["text"]), batch_size=2)
    data = data.batch(3, collate_fn=collator, executor=executor, num_parallel_workers=1)
    config = transformers.BertConfig(
        vocab_size=6, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4
    )
    model, batches = transformers.BertForMaskedLM(config), data.create_dict_iterator(device="cpu")
    for batch, wanted in zip(batches, padded(tokenizer), strict=True):
        ids, is_scored = torch.tensor(wanted["input_ids"]), batch["labels"] != -100
        assert torch.equal(is_scored, ids > (1 if mlm else 0))
        assert torch.equal(batch["labels"][is_scored], ids[is_scored])
        assert model(**batch).loss.isfinite()


@pytest.mark.parametrize("names", [None, ["label", "text"]])
@pytest.mark.parametrize("iterable", [False, True])
def test_a_dataset_is_a_source(names, iterable):
    source = table().to_iterable_dataset() if iterable else table()
    data = ds.GeneratorDataset(source, names, shuffle=False)
    assert data.get_col_names() == (names or ["text", "label"])
    for _ in range(2):
        assert lists(data.batch(6), device="cpu") == [{"text": TEXTS, "label": LABELS}]


@pytest.mark.parametrize("iterable", [False, True])
def test_a_dataset_with_default_arguments_gives_each_row_once(iterable):
    data = ds.GeneratorDataset(table().to_iterable_dataset() if iterable else table())
    assert sorted(row["text"] for row in lists(data)) == sorted(TEXTS)


def test_a_dataset_is_read_by_shards_in_processes():
    options = {"num_shards": 2, "shard_id": 1, "shuffle": False}
    data = ds.GeneratorDataset(table(), num_parallel_workers=2, executor="process", **options)
    assert [row["text"] for row in lists(data)] == TEXTS[1::2]


@pytest.mark.parametrize("kind", [None, "numpy", "torch"])
def test_a_tokenized_dataset_is_collated_in_any_format(tokenizer, kind):
    source = table().map(lambda row: tokenizer(row["text"]), remove_columns=["text", "label"])
    data = ds.GeneratorDataset(source.with_format(kind), shuffle=False)
    data = data.batch(3, collate_fn=transformers.DataCollatorWithPadding(tokenizer))
    assert lists(data, device="cpu") == padded(tokenizer)


def test_chat_messages_and_nulls_arrive_as_they_are():
    rows = [
        {"messages": [{"role": "user", "content": "a\0"}] * n, "note": None if n else "empty"}
        for n in range(3)
    ]
    data = ds.GeneratorDataset(datasets.Dataset.from_list(rows), shuffle=False, as_is=True)
    assert list(data.create_dict_iterator(num_epochs=1, device="cpu")) == rows
