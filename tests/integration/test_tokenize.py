"""text.Tokenize with either API of tokenizers. Nothing here needs transformers."""

import copy
import gzip
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import streamds as ds
from streamds.core.cells import AsIs, Boxed
from streamds.core.conversion import text_cell
from streamds.core.ragged import Ragged
from streamds.text import Tokenize

tokenizers = pytest.importorskip("tokenizers")

GPT2, END = "openai-community/gpt2", 50256
TEXTS = ["Hello world", "", "a\0b\0", " caf\xe9 \U0001f642\n", "x<|endoftext|>y", "word " * 3000]


def usable(tokenizer):
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def definition(words="a b c", **settings):
    vocabulary = {word: n for n, word in enumerate(["[UNK]", *words.split()])}
    model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"}
    parts = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "WhitespaceSplit"}}
    return json.dumps(parts | {"model": model} | settings)


def small(words="a b c", **settings):
    return tokenizers.Tokenizer.from_str(definition(words, **settings))


def source(texts, **options):
    return ds.GeneratorDataset([(each,) for each in texts], ["text"], shuffle=False, **options)


def lists(data):
    rows = [ids for (ids,) in data.create_tuple_iterator(num_epochs=1, output_numpy=True)]
    assert {ids.dtype for ids in rows} == {np.dtype(np.int32)}
    return [ids.tolist() for ids in rows]


@pytest.fixture(scope="module")
def gpt2():
    return Tokenize(GPT2, end_of_text=True)


@pytest.fixture(scope="module")
def wanted():
    own = usable(tokenizers.Tokenizer.from_pretrained(GPT2))
    return [[*own.encode(text).ids, END] for text in TEXTS]


def test_a_call_gives_the_tokenizers_own_ids(gpt2, wanted):
    assert [gpt2(text).tolist() for text in TEXTS] == wanted
    for same in ("Hello world", b"Hello world", np.str_("Hello world"), ds.Tensor("Hello world")):
        assert gpt2(same).tolist() == [15496, 995, END]


@pytest.mark.parametrize(
    "cell",
    [
        text_cell,
        AsIs,
        Boxed,
        lambda text: text_cell(text.encode()),
        lambda text: np.frombuffer(text.encode(), np.uint8),
    ],
)
def test_a_list_of_any_cells_becomes_a_ragged_column(gpt2, wanted, cell):
    column = gpt2.apply_column(list(map(cell, TEXTS)))
    assert type(column) is Ragged and [ids.tolist() for ids in column] == wanted


@pytest.mark.parametrize("column", [["b a", "c"], [b"b a", b"c"], [["b a"], ["c"]]])
def test_a_stacked_column_is_encoded(column):
    data = ds.NumpySlicesDataset({"text": np.array(column)}, shuffle=False)
    assert lists(data.map(Tokenize(small()))) == [[2, 1], [3]]


@pytest.mark.parametrize("as_is", [False, True])
@pytest.mark.parametrize("options", [{}, {"executor": "process"}, {"timeout": 60}], ids=str)
def test_a_map_gives_the_same_arrays_wherever_it_runs(gpt2, wanted, tmp_path, as_is, options):
    with gzip.open(path := tmp_path / "a.jsonl.gz", "wt") as file:
        file.writelines(json.dumps({"text": text}) + "\n" for text in TEXTS * 5)
    data = ds.JsonLinesDataset(str(path), shuffle=False, as_is=as_is)
    data = data.map(gpt2, "text", "ids", num_parallel_workers=2, **options)
    assert lists(data) == wanted * 5
    assert type(next(iter(data))[0]) is ds.Tensor


def test_a_map_encodes_many_rows_in_a_call(monkeypatch):
    monkeypatch.delattr(Tokenize, "apply")
    assert lists(source(["a b", "c"] * 50).map(Tokenize(small()))) == [[1, 2], [3]] * 50


def test_it_works_among_other_steps():
    steps = [lambda text: text.item().lower(), Tokenize(small()), lambda ids: ids[::-1]]
    assert lists(source(["A B", "C"]).map(steps)) == [[2, 1], [3]]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (None, "expected one text, got None"),
        (7, "expected one text, got a int"),
        (["a", "b"], "tokenize before batching"),
        (b"a\xff", "not UTF-8: invalid start byte at byte 1"),
        ("a \ud83d", r"lone surrogate, '\\ud83d', at character 2"),
        ("a " * 6, "12 characters, and max_characters is 10"),
    ],
)
def test_a_bad_text_is_an_error_of_its_row(bad, message):
    texts, step = (
        source(["a"] * 30 + [bad] + ["b"] * 9, as_is=True),
        Tokenize(small(), max_characters=10),
    )
    with pytest.raises(ds.PipelineError, match=f"Tokenize on row 30: .*{message}"):
        list(texts.map(step))
    with pytest.warns(RuntimeWarning):
        kept = lists(texts.map(step, error_samples_mode=ds.ErrorSamplesMode.SKIP))
    assert kept == [[1]] * 30 + [[2]] * 9


def test_truncation_and_padding_are_left_out_and_the_users_tokenizer_keeps_them():
    truncation = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    padding = {"strategy": {"Fixed": 2}, "direction": "Right", "pad_to_multiple_of": None}
    padding |= {"pad_id": 0, "pad_type_id": 0, "pad_token": "[UNK]"}
    own = small(truncation=truncation, padding=padding)
    for given in (own, usable(own)):
        assert lists(source(["a b c", "a", ""]).map(Tokenize(given))) == [[1, 2, 3], [1], []]
    assert [usable(own).encode(text).ids for text in ("a b c", "a")] == [[1, 2], [1, 0]]


def test_a_special_token_in_a_text_is_split_if_asked(gpt2):
    assert gpt2("<|endoftext|>").tolist() == [END, END]
    split = Tokenize(GPT2, split_special_tokens=True)
    for step in (split, copy.deepcopy(split)):
        assert step("<|endoftext|>").tolist() == [27, 91, 437, 1659, 5239, 91, 29]


def test_the_end_of_text_is_a_token_an_id_or_the_tokenizers_own(tmp_path):
    def ending(tokenizer, end_of_text=True):
        return Tokenize(tokenizer, end_of_text=end_of_text)("").tolist()

    assert [ending(small(), each) for each in (False, "c", 0, 1)] == [[], [3], [0], [1]]
    assert ending(small("a </s>")) == [2]
    (path := tmp_path / "tokenizer.json").write_text(definition())
    for unclear in (small(), small("</s> <eos>"), path):
        with pytest.raises(ValueError, match="does not say which token ends a text"):
            ending(unclear)
    (tmp_path / "config.json").write_text('{"eos_token_id": 1}')
    assert ending(path) == [1]
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": {"content": "b"}}')
    assert ending(path) == ending(str(tmp_path)) == [2]
    for unknown in ("d", 4, -1):
        with pytest.raises(ValueError, match="in the vocabulary"):
            ending(small(), unknown)


@pytest.mark.parametrize(
    ("template", "ids"), [("A c", [1, 3]), ("c A", [3, 1, 3]), ("A b", [1, 2, 3])]
)
def test_a_text_ends_with_one_end_of_text(template, ids):
    kinds = {"A": "Sequence", "b": "SpecialToken", "c": "SpecialToken"}
    single = [{kinds[name]: {"id": name, "type_id": 0}} for name in template.split()]
    pair = [{"Sequence": {"id": name, "type_id": 0}} for name in "AB"]
    specials = {t: {"id": t, "ids": [n], "tokens": [t]} for t, n in [("b", 2), ("c", 3)]}
    processor = {"single": single, "pair": pair, "special_tokens": specials}
    own = small(post_processor={"type": "TemplateProcessing", **processor})
    assert Tokenize(own, end_of_text="c")("a").tolist() == ids
    assert Tokenize(own, end_of_text="c", add_special_tokens=False)("a").tolist() == [1, 3]


def test_what_cannot_be_loaded_is_refused_at_once(tmp_path):
    (tmp_path / "bad.json").write_text("{}")
    for path in (tmp_path, tmp_path / "bad.json", str(tmp_path / "missing")):
        with pytest.raises(ValueError, match="cannot load the tokenizer"):
            Tokenize(path)


def test_dropout_is_refused():
    described = json.loads(tokenizers.Tokenizer.from_pretrained(GPT2).to_str())
    described["model"]["dropout"] = 0.5
    with pytest.raises(ValueError, match="dropout"):
        Tokenize(tokenizers.Tokenizer.from_str(json.dumps(described)))


@pytest.fixture
def lines(tmp_path):
    (path := tmp_path / "lines.txt").write_text("a b\nC\nb\n")
    return ds.TextFileDataset(str(path), shuffle=False)


def test_a_saved_pipeline_has_a_path_and_only_names_an_object(lines, tmp_path):
    (path := tmp_path / "tokenizer.json").write_text(definition())
    for given, functions in [(path, {}), (small(), {"Tokenizer": small()})]:
        saved = json.dumps(ds.serialize(lines.map(Tokenize(given, end_of_text="c"))))
        loaded = ds.deserialize(json.loads(saved), functions=functions)
        assert lists(loaded) == [[1, 2, 3], [0, 3], [2, 3]]


def test_a_state_suits_the_same_tokenizer_however_it_is_given(lines, tmp_path):
    def iterator(tokenizer, **options):
        return lines.map(Tokenize(tokenizer, **options)).create_tuple_iterator(num_epochs=1)

    next(first := iterator(small()))
    state = json.loads(json.dumps(first.state_dict()))
    (path := tmp_path / "tokenizer.json").write_text(definition())
    (same := iterator(path)).load_state_dict(state)
    assert [ids.tolist() for (ids,) in same] == [[0], [2]]
    with pytest.raises(ValueError, match="vocabulary was"):
        iterator(small("b a c")).load_state_dict(state)
    with pytest.raises(ValueError, match="end_of_text was"):
        iterator(small(), end_of_text="c").load_state_dict(state)
    with pytest.raises(ValueError, match="ids of a sample was"):
        iterator(small(pre_tokenizer={"type": "Whitespace"})).load_state_dict(state)


def test_the_digests_in_stored_states_do_not_change(gpt2):
    identity = gpt2.identity(strict=False)
    assert (identity["vocabulary"], identity["ids of a sample"]) == (
        "02ebc1a9672f2938",
        "b8c425ec0d2ab4ac",
    )


def test_a_cache_goes_by_what_the_file_holds(lines, tmp_path):
    path, folder = tmp_path / "tokenizer.json", tmp_path / "cache"
    plain = definition(), [[1, 2], [0], [2]]
    lower = definition(normalizer={"type": "Lowercase"}), [[1, 2], [3], [2]]
    for described, ids in [plain, lower, (definition("b a"), [[2, 1], [0], [1]]), plain]:
        path.write_text(described)
        data = lines.map(Tokenize(path)).cache(folder)
        assert lists(data) == lists(data) == ids
    assert len(list(folder.glob("*.index"))) == 3


FORKING = """
import os, signal, sys
import streamds as ds

step = ds.text.Tokenize(sys.argv[1])
texts = ds.NumpySlicesDataset(["a b"] * 300)
assert len(list(texts.map(step))) == 300
ds.config.set_multiprocessing_start_method("fork")
assert len(list(texts.map(step, executor="process"))) == 300
if not os.fork():
    signal.alarm(60)
    os._exit(len(list(texts.map(step))) != 300)
sys.exit(os.wait()[1] != 0)
"""


@pytest.mark.parametrize("parallelism", [None, "true"])
def test_a_fork_neither_warns_nor_hangs(tmp_path, parallelism):
    (tmp_path / "tokenizer.json").write_text(definition())
    variables = os.environ | {"TOKENIZERS_PARALLELISM": parallelism}
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING, tmp_path],
        env={name: value for name, value in variables.items() if value is not None},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
