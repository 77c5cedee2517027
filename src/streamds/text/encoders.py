"""One interface to each kind of tokenizer, on a private copy that neither truncates nor pads."""

import array
import copy
import functools
import os
import pickle
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.lazy import loaded_class
from streamds.core.locks import CopyableLock

_PARALLELISM = "TOKENIZERS_PARALLELISM"
_TRANSFORMERS_BASE = "transformers.tokenization_utils_base", "PreTrainedTokenizerBase"
_ENCODING_METHODS = ("__call__", "_encode_plus", "_batch_encode_plus", "_switch_to_input_mode")


class Encoder(ABC):
    """Any number of threads may use one at once.

    Attributes:
        split: Whether a special token's text is encoded as ordinary text.
        end_token: The end-of-text token that the tokenizer names.
    """

    tokenizer: Any
    split = False
    end_token: str | None = None

    @abstractmethod
    def encode(self, texts: list[str], add_special_tokens: bool) -> Sequence[Any]:
        """Each text's ids, as something that NumPy takes for a vector."""

    @abstractmethod
    def definition(self) -> bytes:
        """All its settings. Another version of its library may write them differently."""

    def vocabulary(self) -> dict[str, int]:
        return self.tokenizer.get_vocab()


class _Compiled(Encoder):
    """For tokenizers 1.0, whose compiled tokenizers never change and are safe in a fork."""

    def __init__(self, tokenizer: Any, split: bool | None) -> None:
        self.tokenizer, self.split = tokenizer, bool(split)

    def encode(self, texts: list[str], add_special_tokens: bool) -> Sequence[Any]:
        encodings = self.tokenizer.encode_batch(
            texts,
            add_special_tokens=add_special_tokens,
            encode_special_tokens=self.split,
            padding=None,
            truncation=None,
        )
        return [np.from_dlpack(each.ids_dlpack) for each in encodings]

    def definition(self) -> bytes:
        return pickle.dumps(self.tokenizer, 4)


class _Mutable(Encoder):
    """For tokenizers before 1.0."""

    def __init__(self, tokenizer: Any, split: bool | None) -> None:
        self.split = tokenizer.encode_special_tokens if split is None else split
        self.__setstate__({"tokenizer": _copy_of(tokenizer)})
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.tokenizer.encode_special_tokens = self.split  # A copy forgets it.
        _turn_off_thread_pool()

    def encode(self, texts: list[str], add_special_tokens: bool) -> Sequence[Any]:
        encodings = self.tokenizer.encode_batch_fast(texts, add_special_tokens=add_special_tokens)
        return [array.array("I", each.ids) for each in encodings]  # Quicker than NumPy's way.

    def definition(self) -> bytes:
        return self.tokenizer.to_str().encode()


class _Called(Encoder):
    """For a transformers tokenizer that does some or all of its work in Python."""

    def __init__(self, tokenizer: Any, split: bool | None) -> None:
        self.tokenizer = _copy_of(tokenizer)
        self.split = getattr(tokenizer, "split_special_tokens", False) if split is None else split
        self.tokenizer.split_special_tokens = self.split
        self._lock = CopyableLock()  # A call may change its settings.
        _turn_off_thread_pool()

    def encode(self, texts: list[str], add_special_tokens: bool) -> Sequence[Any]:
        with self._lock:
            encoded = self.tokenizer(texts, add_special_tokens=add_special_tokens, verbose=False)
        return [array.array("I", ids) for ids in encoded["input_ids"]]

    def definition(self) -> bytes:
        options = sorted(self.tokenizer.init_kwargs.items())
        plain = [each for each in options if isinstance(each[1], str | int | float)]
        return ascii([type(self.tokenizer).__name__, plain]).encode()


def encoder_of(tokenizer: Any, split: bool | None) -> Encoder:
    """`split` is as `Encoder.split`, or None for the tokenizer's own setting."""
    if isinstance(tokenizer, loaded_class(*_TRANSFORMERS_BASE)):
        encoder: Encoder
        if _only_wraps_its_backend(tokenizer):
            own = getattr(tokenizer, "split_special_tokens", False)
            encoder = encoder_of(tokenizer.backend_tokenizer, own if split is None else split)
        else:
            encoder = _Called(tokenizer, split)
        encoder.end_token = tokenizer.eos_token
        return encoder
    if isinstance(tokenizer, loaded_class("tokenizers.implementations", "BaseTokenizer")):
        return _Mutable(tokenizer._tokenizer, split)
    if isinstance(tokenizer, loaded_class("tokenizers", "CompiledTokenizer")):
        return _Compiled(tokenizer, split)
    if not isinstance(tokenizer, loaded_class("tokenizers", "Tokenizer")):
        allowed = "a tokenizer of tokenizers or transformers, a name on the Hub, or a path"
        raise checks.wrong_type("tokenizer", allowed, tokenizer)
    if hasattr(tokenizer, "compile"):
        return _Compiled(tokenizer.compile(), split)
    return _Mutable(tokenizer, split)


def _only_wraps_its_backend(tokenizer: Any) -> bool:
    """Some models' classes, and users' subclasses, have a step of their own."""
    methods = (getattr(type(tokenizer), name, None) for name in _ENCODING_METHODS)
    return hasattr(tokenizer, "backend_tokenizer") and all(
        method.__module__.startswith("transformers.tokenization_utils")
        for method in filter(None, methods)
    )


def _copy_of(tokenizer: Any) -> Any:
    try:
        return copy.deepcopy(tokenizer)
    except Exception as error:  # As one with a custom component in Python does.
        raise ValueError(
            f"the tokenizer cannot be copied ({error}); call it in a function of your own instead"
        ) from error


@functools.cache
def _turn_off_thread_pool() -> None:
    """The map has threads of its own. Once the pool has been used, a fork warns or hangs.

    tokenizers has no switch but this variable, which it reads at each call.
    """
    os.environ.setdefault(_PARALLELISM, "false")
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: os.environ.update({_PARALLELISM: "false"}))
