"""Vocabularies, and the text transforms that work on words."""

import inspect

import numpy as np
import pytest

from tests.oracle.compare import OURS, same, same_error

FILES = {
    "plain": "a\nb\n\nc d\n \xe9 \n\u2028",
    "counts": "a,1\nb;2\nc,;3\n,4\nd\n",
    "twice": "a\nb\na\n",
    "empty": "",
}
ROWS = [(["b", "a", "c", "c"], "x"), (["d", "c", "a", "B", "\xe9"], "a")]

VOCABS = """
    from_list([]) | from_list(['b', '', 'a']) | from_list(['a'], ['x', 'y']) | from_list(['a'], [])
    from_list(['a'], ['x'], False) | from_dict({'a': 3, 'b': 3, 'c': 0}) | from_file('plain')
    from_file('empty') | from_file('counts', ',;') | from_file('twice', '', 2, ['x'])
    from_file('plain', '', 2, ['x'], False) | from_file('plain', '', 99, ['x'], False)
    from_dataset(data) | from_dataset(data, 'words') | from_dataset(data, ['tag'])
    from_dataset(data, []) | from_dataset(data, None, (2, None)) | from_dataset(data, top_k=3)
    from_dataset(data, ['words'], (None, 2), 2, ['<s>'], False)
    from_dataset(data, None, (8, 9), None, ['<s>'])
"""
QUERIES = """
    tokens_to_ids('a') | tokens_to_ids('z') | tokens_to_ids(['b']) | tokens_to_ids([])
    tokens_to_ids(array(['a', 'z'])) | tokens_to_ids(array('b')) | ids_to_tokens(9)
    ids_to_tokens([1]) | ids_to_tokens([]) | ids_to_tokens(array([1, 9])) | ids_to_tokens(array(0))
"""
BAD_VOCAB_CALLS = """
    from_list('a') | from_list([1]) | from_list(['a', 'a']) | from_list(['a'], ['a'])
    from_list(['a'], ['b', 'b']) | from_list(['a'], 'b') | from_list(['a'], ['b'], 1)
    from_dict([]) | from_dict({1: 1}) | from_dict({'a': -1}) | from_dict({'a': 2**31})
    from_dict({'a': True}) | from_file(1) | from_file('missing') | from_file('twice')
    from_file('plain', None) | from_file('plain', '', 0) | from_file('plain', '', 1.0)
    from_file('plain', '', None, ['a']) | from_dataset(data, ['missing'])
    from_dataset(data, None, (3, 2)) | from_dataset(data, None, (1,)) | from_dataset(data, None, 1)
    from_dataset(data, None, (-1, 2)) | from_dataset(data, None, (1.0, 2))
    from_dataset(data, top_k=0) | from_dataset(data, top_k=1.0)
    from_dataset(data, special_tokens=['a']) | from_dataset(data.map(len, 'words'))
    tokens_to_ids([1]) | tokens_to_ids(None) | ids_to_tokens(-1) | ids_to_tokens('a')
"""
LINES = ["to be", " a  b\xe9\u3000c\x1cd\xa0e\u200bf\n", "", " \t"]
SEQUENCES = [["a", "b", "a"], [["a", "b", "a"], ["b", "b", "a"]], ["b"]]
CASES = {
    "WhitespaceTokenizer()": LINES,
    "WhitespaceTokenizer(True)": LINES,
    "PythonTokenizer(str.split)": [*LINES, b"a b", ["a b", "c d"]],
    "PythonTokenizer(lambda line: (len(line), line))": LINES,
    "Lookup(vocab)": [*SEQUENCES, "b", [[["a"]]]],
    "Lookup(vocab, '<unk>', dtype.int64)": [["z", "b"], ""],
    "Lookup(vocab, '<unk>', dtype.float16)": [["z", "b"]],
    "Truncate(2)": [*SEQUENCES, [1, 2, 3], [[0.5] * 3] * 3, [True] * 3],
    "AddToken('<long>')": SEQUENCES,
    "AddToken('x', False)": SEQUENCES,
}
REFUSED = """
    Lookup(vocab)(['z']) | Lookup(vocab)([1]) | Lookup(vocab, 'z')('a') | Lookup(vocab, 1)
    Lookup({'a': 1}) | Lookup(vocab, None, dtype.string)('a') | Lookup(vocab, None, 3)
    Truncate(0) | Truncate(1.0) | Truncate(2)('a') | Truncate(2)([[[1]]])
    AddToken(1) | AddToken('')(['a']) | AddToken('a', 1) | AddToken('a')('a') | AddToken('a')([1])
    AddToken('a')([[['a']]]) | WhitespaceTokenizer(1) | WhitespaceTokenizer()(['a'])
    WhitespaceTokenizer()(1) | PythonTokenizer(1) | PythonTokenizer(str.split)(array(1))
    PythonTokenizer(int)(array('a')) | PythonTokenizer(str)(array('a'))
    PythonTokenizer(str.split)(array(['a', 'b c']))
"""


def each_of(table):
    return [call.strip() for line in table.strip().splitlines() for call in line.split(" | ")]


def run(lib, source):
    text = lib.ds.text
    rows = [tuple(map(np.array, row)) for row in ROWS]
    names = {name: getattr(text, name) for name in OURS.ds.text.__all__ if hasattr(text, name)}
    names["vocab"] = text.Vocab.from_list(["a", "b"], ["<unk>"])
    names["data"] = lib.ds.GeneratorDataset(rows, ["words", "tag"], shuffle=False)
    return eval(source, names | {"array": np.array, "dtype": lib.dtype})


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        (tmp_path / name).write_text(content, "utf-8")


@pytest.mark.parametrize("call", each_of(VOCABS))
def test_vocabularies(call):
    same(lambda lib: sorted(run(lib, f"Vocab.{call}").vocab().items()))


@pytest.mark.parametrize("call", each_of(QUERIES))
def test_queries(call):
    same(lambda lib: repr(run(lib, f"vocab.{call}")))


@pytest.mark.parametrize(
    "source", [*map("vocab.{}".format, each_of(BAD_VOCAB_CALLS)), *each_of(REFUSED)]
)
def test_mistakes(source):
    same_error(lambda lib: run(lib, source))


@pytest.mark.parametrize(("source", "value"), [(k, each) for k in CASES for each in CASES[k]])
def test_called_directly_and_in_a_map(source, value):
    def mapped(lib):
        outputs = ["words", "starts", "ends"] if source == "WhitespaceTokenizer(True)" else ["x"]
        data = lib.ds.GeneratorDataset([(np.array(value),)] * 2, ["x"], shuffle=False)
        return data.map(run(lib, source), "x", outputs)

    same(lambda lib: run(lib, source)(np.array(value)))
    same(mapped)


@pytest.mark.parametrize(
    "name",
    [
        *("AddToken", "Lookup", "PythonTokenizer", "Truncate", "WhitespaceTokenizer"),
        *(f"Vocab.from_{kind}" for kind in ("dataset", "dict", "file", "list")),
    ],
)
def test_parameters_and_defaults(name):
    def parameters(lib):
        found = inspect.signature(run(lib, name)).parameters.values()
        # The default of data_type is each library's own int32.
        return [
            (each.name, each.name == "data_type" or each.default)
            for each in found
            if each.kind != each.KEYWORD_ONLY
        ]

    same(parameters)
