"""Vocab."""

import gzip
import random

import numpy as np
import pytest

import streamds as ds
from streamds import text
from streamds.text import Vocab

TOKENS = ["[PAD]", "the", "caf\xe9", "a b", "\u2028", "\x85", "\u4e2d"]


def from_bytes(tmp_path, data, *arguments, **options):
    (path := tmp_path / "vocab.txt").write_bytes(data)
    return list(Vocab.from_file(path, *arguments, **options).vocab())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("ends_in_newline", [False, True])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline, ends_in_newline):
    data = (newline.join(TOKENS) + newline * ends_in_newline).encode(encoding)
    assert from_bytes(tmp_path, data) == TOKENS


def test_a_file_may_be_compressed_and_have_counts(tmp_path):
    assert from_bytes(tmp_path, gzip.compress(b"a\t9\nb]8\nc\n"), "]\t") == ["a", "b", "c"]


def test_another_encoding_is_asked_for_and_then_used(tmp_path):
    with pytest.raises(ValueError, match=r"vocab\.txt: line 2: .* encoding="):
        from_bytes(tmp_path, b"a\ncaf\xe9\n")
    assert from_bytes(tmp_path, b"a\ncaf\xe9\n", encoding="cp1252") == ["a", "caf\xe9"]


def test_an_empty_line_has_an_id_so_that_ids_are_line_numbers(tmp_path):
    assert from_bytes(tmp_path, b"a\n\nb\n\n\n") == ["a", "", "b"]


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"a\nb\na\n", "line 3 repeats the token 'a' of line 1"), (b"\na\n\nb", "line 3 repeats")],
)
def test_a_repeated_line_is_named(tmp_path, data, message):
    with pytest.raises(ValueError, match=message):
        from_bytes(tmp_path, data)


def test_lines_past_the_size_are_not_looked_at(tmp_path):
    assert from_bytes(tmp_path, b"a\nb\na\n\xff\n", "", 2, ["<s>"], False) == ["a", "b", "<s>"]


@pytest.mark.parametrize("name", ["missing.txt", "."])
def test_what_is_no_file_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match="cannot read the vocabulary"):
        Vocab.from_file(tmp_path / name)


@pytest.mark.parametrize("seed", range(5))
def test_a_datasets_tokens_are_ranked_by_count_and_then_by_code_point(seed):
    rng = random.Random(seed)
    lines = [" ".join(rng.choices("abcdeABC\xe9", k=rng.randint(1, 6))) for _ in range(12)]
    words = " ".join(lines).split()
    ranked = sorted(sorted(set(words)), key=words.count, reverse=True)
    expected = ["<s>", *[word for word in ranked if 3 <= words.count(word) <= 6][:4]]
    data = ds.NumpySlicesDataset({"text": lines, "label": list(range(12))})
    vocab = Vocab.from_dataset(data.map(text.WhitespaceTokenizer()), "text", (3, 6), 4, ["<s>"])
    assert vocab.vocab() == {token: number for number, token in enumerate(expected)}


def test_a_column_of_numbers_is_named():
    with pytest.raises(ValueError, match="column 'label', row 0: expected text, got int64"):
        Vocab.from_dataset(ds.NumpySlicesDataset({"text": ["a"], "label": [1]}))


def test_ids_and_tokens_map_both_ways():
    vocab = Vocab.from_dict({"a": 7, "b": np.int64(2)})
    assert vocab.tokens_to_ids(np.array(["b", "z", "a"])) == [2, -1, 7]
    assert vocab.ids_to_tokens(np.array([7, 0, 2])) == ["a", "", "b"]


def test_a_special_token_that_is_there_already_is_explained():
    with pytest.raises(ValueError, match="'<s>' comes twice; leave it out of special_tokens"):
        Vocab.from_list(["a", "<s>"], ["<s>"])
