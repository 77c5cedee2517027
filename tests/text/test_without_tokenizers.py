"""What the text module says when a name or a library is missing."""

import sys

import pytest

import streamds as ds


@pytest.mark.parametrize("name", ["Lookup", "BertTokenizer", "Vocab"])
def test_mindspores_names_are_said_to_be_absent(name):
    with pytest.raises(AttributeError, match=f"streamds.text.{name} is absent"):
        getattr(ds.text, name)


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(ImportError, match=r"streamds\[text\]"):
        ds.text.Tokenize("tokenizer.json")


def test_a_function_is_no_tokenizer():
    with pytest.raises(TypeError, match="tokenizer must be a tokenizer of tokenizers"):
        ds.text.Tokenize(str.split)
