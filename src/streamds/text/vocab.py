"""Vocab."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, Self

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.formats.errors import FormatError
from streamds.formats.text import LINE_BREAKS, NAME_THE_ENCODING, checked_encoding, open_pieces
from streamds.text.strings import strings_in


class Vocab:
    """Tokens and their ids, for `Lookup`. Make one with a ``from_`` method.

    Those methods number the tokens from 0. Their `special_tokens` come before the others if
    `special_first`, and otherwise after them. No token may come twice.

    Example:
        >>> vocab = text.Vocab.from_list(["cat", "dog"], special_tokens=["<pad>"])
        >>> vocab.vocab()
        {'<pad>': 0, 'cat': 1, 'dog': 2}
        >>> vocab.tokens_to_ids(["dog", "eel"]), vocab.ids_to_tokens(1)
        ([2, -1], 'cat')
    """

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._tokens: dict[int, str] = {}

    @classmethod
    def from_dict(cls, word_dict: Mapping[str, int]) -> Self:
        """Take each token's id as given. Of tokens that share an id, it maps back to the last."""
        if not isinstance(word_dict, Mapping):
            raise checks.wrong_type("word_dict", "a dict from tokens to ids", word_dict)
        tokens = _tokens("the keys of word_dict", list(word_dict))
        ids = (checks.integer("each id in word_dict", each, 0) for each in word_dict.values())
        return cls._of(dict(zip(tokens, ids, strict=True)))

    @classmethod
    def from_list(
        cls,
        word_list: Sequence[str],
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        """Number the tokens of a list in order."""
        return cls._numbered(_tokens("word_list", word_list), special_tokens, special_first)

    @classmethod
    def from_file(
        cls,
        file_path: str | os.PathLike[str],
        delimiter: str = "",
        vocab_size: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
        *,
        encoding: str | None = None,
    ) -> Self:
        """Number the lines of a text file in order. Spaces count, and an empty line is a token.

        Args:
            delimiter: A line's token ends at the first of any of these characters.
            vocab_size: The most lines to read. Special tokens do not count.
            encoding: The file's, unless it is UTF-8, UTF-16 or UTF-32.
        """
        path = checks.path("file_path", file_path)
        if not isinstance(delimiter, str):
            raise checks.wrong_type("delimiter", "a str", delimiter)
        limit = checks.optional_integer("vocab_size", vocab_size, 1)
        tokens = _read_tokens(path, checked_encoding(encoding), delimiter, limit)
        return cls._numbered(tokens, special_tokens, special_first)

    @classmethod
    def from_dataset(
        cls,
        dataset: Any,
        columns: str | Sequence[str] | None = None,
        freq_range: tuple[int | None, int | None] | None = None,
        top_k: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        """Read one epoch of tokenized rows, and number their tokens from the most frequent down.

        Tokens that are equally frequent go in the order of their code points.

        Args:
            columns: Those to count tokens in. By default, all.
            freq_range: The least and the most times that a token may occur. Either may be None.
            top_k: The most tokens to keep, of those in that range. Special tokens do not count.
        """
        if not hasattr(dataset, "create_dict_iterator"):
            raise checks.wrong_type("dataset", "a Dataset", dataset)
        names = checks.optional_column_names("columns", columns or None)
        least, most = _frequency_range(freq_range)
        limit = checks.optional_integer("top_k", top_k, 1)

        def ranked() -> Iterator[str]:  # Lazy, so that all arguments are checked before the epoch.
            counts = _count_tokens(dataset, names)
            kept = (token for token, count in counts.items() if least <= count <= most)
            yield from sorted(kept, key=lambda token: (-counts[token], token))[:limit]

        return cls._numbered(ranked(), special_tokens, special_first)

    def vocab(self) -> dict[str, int]:
        """Each token's id, in a new dict."""
        return dict(self._ids)

    def tokens_to_ids(self, tokens: str | Sequence[str] | Array) -> int | list[int]:
        """Each token's id, or -1 if it has none. One token, even in a list, gives one int."""
        ids = [self._ids.get(token, -1) for token in _tokens("tokens", _as_list(tokens))]
        return ids[0] if len(ids) == 1 else ids

    def ids_to_tokens(self, ids: int | Sequence[int] | Array) -> str | list[str]:
        """Each id's token, or "" if it has none. One id, even in a list, gives one str."""
        tokens = [self._tokens.get(checks.integer("ids", each, 0), "") for each in _as_list(ids)]
        return tokens[0] if len(tokens) == 1 else tokens

    def __repr__(self) -> str:
        return f"<Vocab of {len(self._ids):,} tokens>"

    @classmethod
    def _numbered(cls, tokens: Iterable[str], special_tokens: Any, special_first: Any) -> Self:
        special = [] if special_tokens is None else _tokens("special_tokens", special_tokens)
        is_first = checks.flag("special_first", special_first)
        ids: dict[str, int] = {}
        for token in [*special, *tokens] if is_first else [*tokens, *special]:
            if token in ids:
                advice = "; leave it out of special_tokens" if token in special else ""
                raise InputError(f"the token {token!r} comes twice{advice}")
            ids[token] = len(ids)
        return cls._of(ids)

    @classmethod
    def _of(cls, ids: dict[str, int]) -> Self:
        vocab = cls()
        vocab._ids, vocab._tokens = ids, {number: token for token, number in ids.items()}
        return vocab


def _as_list(value: Any) -> list[Any]:
    given = value.tolist() if isinstance(value, np.ndarray) else value
    return list(given) if isinstance(given, list | tuple) else [given]


def _tokens(name: str, value: Any) -> list[str]:
    tokens = checks.sequence(name, value)
    for token in tokens:
        if not isinstance(token, str):
            raise checks.wrong_type(f"each of {name}", "a str", token)
    return list(map(str.__str__, tokens))


def _frequency_range(value: Any) -> tuple[int, int]:
    ends = [None, None] if value is None else checks.sequence("freq_range", value)
    if len(ends) == 2 and all(end is None or checks.is_integer(end) for end in ends):
        least, most = ends[0] or 0, checks.INT64_MAX if ends[1] is None else ends[1]
        if 0 <= least <= most:
            return least, most
    raise checks.wrong_value("freq_range", "(least, most), each None or an int from 0", value)


def _count_tokens(dataset: Any, columns: Sequence[str] | None) -> Counter[str]:
    if missing := set(columns or ()) - set(known := dataset.get_col_names()):
        raise InputError(f"there is no column {min(missing)!r}; the columns are {known}")
    counts: Counter[str] = Counter()
    with dataset.create_dict_iterator(num_epochs=1, output_numpy=True) as rows:
        for number, row in enumerate(rows):
            for name in columns or row:
                try:
                    counts.update(strings_in(row[name])[0])
                except InputError as error:
                    raise InputError(f"column {name!r}, row {number}: {error}") from None
    return counts


def _read_tokens(
    path: str, encoding: str | None, delimiter: str, limit: int | None
) -> Iterator[str]:
    end = re.compile(f"[{re.escape(delimiter + LINE_BREAKS)}]")
    first_lines: dict[str, int] = {}
    repeat = None
    with closing(_lines(path, encoding)) as lines:
        for number, line in itertools.islice(lines, limit):
            token = end.split(line, 1)[0]
            first = first_lines.setdefault(token, number)
            if first != number and not repeat:
                repeat = f"{path}: line {number} repeats the token {token!r} of line {first}"
            if repeat and token:  # Empty lines at the very end move no other line's id.
                raise InputError(repeat)
    yield from first_lines


def _lines(path: str, encoding: str | None) -> Generator[tuple[int, str], None, None]:
    try:
        with open_pieces(path, encoding, NAME_THE_ENCODING, 0, 1) as pieces:
            for piece in pieces:
                for number, line in enumerate(piece.lines, piece.number):
                    if number in piece.faults:
                        raise FormatError(piece.faults[number])
                    yield number, line
    except (OSError, FormatError) as error:
        raise InputError(f"cannot read the vocabulary {path}: {error}") from error
