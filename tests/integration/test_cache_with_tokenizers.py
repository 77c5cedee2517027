"""A cache on disk tells Hugging Face tokenizers apart, but not by their latest call."""

import pytest

from tests.support import numbers, values

tokenizers = pytest.importorskip("tokenizers")
transformers = pytest.importorskip("transformers")


def tokenized(word_id):
    words = tokenizers.models.WordLevel({"?": 0, "a": word_id, "b": 3 - word_id}, unk_token="?")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), pad_token="?"
    )
    options = {"truncation": True, "padding": "max_length", "max_length": 2}
    return numbers(1).map(lambda x: tokenizer("a", **options)["input_ids"])


def test_each_vocabulary_is_kept_once(tmp_path):
    for word_id in (1, 2, 1):
        data = tokenized(word_id).cache(tmp_path)
        assert values(data) == values(data) == [[word_id, 0]]
    assert len(list(tmp_path.glob("*.index"))) == 2
