"""The text module with transformers' tokenizers and torch's tensors."""

import pickle

import pytest

import streamds as ds
from streamds import text

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TEXTS = ["Hello world", "", "a</s> <|endoftext|>\0", "caf\xe9 " * 1500]


def mapped(step, **options):
    data = ds.GeneratorDataset([(each,) for each in TEXTS], ["text"], shuffle=False)
    return [ids.tolist() for (ids,) in data.map(step, **options)]


@pytest.fixture
def fast():
    return transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")


def test_a_fast_tokenizer_gives_its_own_ids_whatever_its_last_call_set(fast):
    wanted = [[*ids, fast.eos_token_id] for ids in fast(TEXTS)["input_ids"]]
    fast("a b c", truncation=True, max_length=2)
    step = text.Tokenize(fast, end_of_text=True)
    assert mapped(step) == wanted
    assert fast.backend_tokenizer.truncation["max_length"] == 2
    by_name = text.Tokenize("distilbert/distilgpt2", end_of_text=True)
    assert step.identity(strict=False) == by_name.identity(strict=False)


def test_its_setting_for_special_tokens_is_kept(fast):
    fast.split_special_tokens = True
    assert mapped(text.Tokenize(fast), executor="process") == fast(TEXTS)["input_ids"]


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("add", [False, True])
def test_a_slow_tokenizer_gives_its_own_ids(add, split):
    slow = transformers.ByT5Tokenizer()
    options = {"add_special_tokens": add, "split_special_tokens": split}
    wanted = [ids + [slow.eos_token_id] * (not add) for ids in slow(TEXTS, **options)["input_ids"]]
    step = text.Tokenize(slow, end_of_text=True, **options)
    identity = step.identity(strict=True)
    assert mapped(step) == mapped(pickle.loads(pickle.dumps(step))) == wanted
    assert step.identity(strict=True) == identity and not slow.split_special_tokens


def test_a_subclass_keeps_its_own_step(fast):
    class Shouting(transformers.PreTrainedTokenizerFast):
        def __call__(self, texts, **options):
            return super().__call__([each.upper() for each in texts], **options)

    own = Shouting(tokenizer_object=fast.backend_tokenizer)
    assert mapped(text.Tokenize(own)) == own(TEXTS)["input_ids"] != fast(TEXTS)["input_ids"]


def test_segment_ids_in_torch_give_boundaries_in_torch():
    found = text.cumulative_lengths(torch.tensor([[1, 1, 1], [1, 2, 0]]))
    assert found.dtype == torch.int32 and found.tolist() == [0, 3, 4, 5, 6]
