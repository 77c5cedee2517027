"""From a text to words, and from words to ids."""

import random

import pytest

import streamds as ds
from streamds import text
from tests.support import rows

VOCAB = text.Vocab.from_list(["a", "b", "\xe9", "a\0"], ["<unk>", "<s>"])


def random_lines(seed):
    rng = random.Random(seed)
    return [
        "b" + "".join(rng.choices("ab\xe9\0  \t\u3000", k=rng.randint(0, 14))) for _ in range(30)
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("split", [text.WhitespaceTokenizer(), text.PythonTokenizer(str.split)])
def test_lines_become_ids_as_in_plain_python(split, seed):
    lines = random_lines(seed)
    steps = [split, text.Truncate(3), text.AddToken("<s>"), text.Lookup(VOCAB, "<unk>")]
    data = ds.GeneratorDataset([(line,) for line in lines], "text", shuffle=False).map(steps)
    expected = [[1] + [VOCAB.vocab().get(word, 0) for word in line.split()[:3]] for line in lines]
    assert [row["text"].tolist() for row in rows(data)] == expected


def test_offsets_are_in_bytes():
    for line in random_lines(0):
        _, starts, ends = text.WhitespaceTokenizer(True)(line)
        cut = [line.encode()[start:end].decode() for start, end in zip(starts, ends, strict=True)]
        assert cut == line.split()


def test_a_text_with_no_tokens_passes_through():
    steps = [text.PythonTokenizer(str.split), text.Truncate(2)]
    assert ds.transforms.Compose([*steps, text.Lookup(VOCAB)])("").shape == (0,)
    assert ds.transforms.Compose([*steps, text.AddToken("<s>")])("").tolist() == ["<s>"]


def test_each_sequence_of_a_batch_is_cut_and_gets_a_token():
    batch = text.Truncate(1)([["a", "b"], ["c", "d"]])
    assert text.AddToken("</s>", False)(batch).tolist() == [["a", "</s>"], ["c", "</s>"]]


def test_a_state_does_not_load_with_another_vocabulary():
    def iterator(tokens):
        data = ds.NumpySlicesDataset({"text": ["a", "b"]}, shuffle=False)
        return data.map(text.Lookup(text.Vocab.from_list(tokens))).create_dict_iterator()

    with iterator(["a", "b"]) as first:
        state = first.state_dict()
    with iterator(["b", "a"]) as second, pytest.raises(ValueError, match="vocab"):
        second.load_state_dict(state)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: text.Lookup(VOCAB)(["a", "z"]), "'z' is not in the vocabulary; give an unknown"),
        (lambda: text.Lookup(VOCAB, "[UNK]"), "add it to the special_tokens"),
        (lambda: text.Lookup(text.Vocab.from_dict({"a": 300}), None, "int8")("a"), "the id 300"),
        (lambda: text.Truncate(2)("a b c"), "tokenize the text first"),
        (lambda: text.WhitespaceTokenizer()(["a", "b"]), "tokenize before batching"),
        (lambda: text.WhitespaceTokenizer()(b"a\xff"), "not UTF-8"),
        (lambda: text.PythonTokenizer(str.split)(["a", "b c"]), "give 1 to 2 tokens"),
        (lambda: text.PythonTokenizer(str.lower)("a"), "must give a list, and gave a str"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
