"""The files of a tokenizer that is given by a path or by its name on the Hugging Face Hub."""

import json
import os
from pathlib import Path
from typing import Any

from streamds.core.errors import describe
from streamds.core.lazy import extra

_DEFINITION = "tokenizer.json"


class TokenizerFiles:
    """They are only ever read as JSON.

    Attributes:
        name: A name on the Hub, or an absolute path.
    """

    def __init__(self, given: str | os.PathLike[str]) -> None:
        name = os.path.expanduser(given)
        is_spelled_so = name.startswith(".") or name.endswith(".json")
        is_path = not isinstance(given, str) or is_spelled_so or os.path.exists(name)
        self.name = os.path.abspath(name) if is_path else name

    def tokenizer(self) -> Any:
        tokenizers = extra("tokenizers", "text", "Tokenize")
        is_file = os.path.isabs(self.name) and not os.path.isdir(self.name)
        try:
            path = self.name if is_file else self._path(_DEFINITION)
            if path is None:
                raise FileNotFoundError(f"it has no {_DEFINITION}")
            return tokenizers.Tokenizer.from_file(path)
        except Exception as error:  # tokenizers raises plain Exceptions.
            raise ValueError(
                f"cannot load the tokenizer {self.name!r} ({describe(error)}). Give a "
                f"{_DEFINITION}, a folder or a model on the Hub that has one, or a tokenizer that "
                "transformers has loaded"
            ) from error

    def end_of_text(self) -> str | int | None:
        """The token that the tokenizer's settings name, or else the id that the model's do."""
        token = self._settings("tokenizer_config.json").get("eos_token")
        if token is not None:
            return token["content"] if isinstance(token, dict) else token
        number = self._settings("config.json").get("eos_token_id")
        return number if isinstance(number, int) else None

    def _settings(self, file: str) -> dict[str, Any]:
        try:
            path = self._path(file)
            return {} if path is None else dict(json.loads(Path(path).read_bytes()))
        except (OSError, TypeError, ValueError) as error:
            raise ValueError(
                f"cannot read the {file} of {self.name!r} ({describe(error)}), so give "
                "end_of_text as a token or an id"
            ) from error

    def _path(self, file: str) -> str | None:
        if os.path.isabs(self.name):
            folder = self.name if os.path.isdir(self.name) else os.path.dirname(self.name)
            return path if os.path.exists(path := os.path.join(folder, file)) else None
        hub = extra("huggingface_hub", "text", "A tokenizer's name")
        try:
            return hub.hf_hub_download(self.name, file)
        except hub.utils.LocalEntryNotFoundError:  # The Hub is out of reach, and may have it.
            raise
        except hub.utils.EntryNotFoundError:
            return None
