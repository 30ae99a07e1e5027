"""Tokenizes sentences into overlapping windows of subword tokens that fit the encoder's input length."""

import json
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from tokenizers import Tokenizer

_TOKENIZER_FILE = "pieces.json"
_LAYOUT_FILE = "layout.json"
_MAX_WINDOW_LENGTH = 512


@dataclass(frozen=True, kw_only=True)
class WindowLayout:
    """The special token IDs and the length of a window. The field names are the keys of layout.json."""

    prefix: list[int]
    suffix: list[int]
    pad: int
    unknown: int
    size: int
    """The maximum number of subword tokens in a window, excluding `prefix` and `suffix`."""
    lead: str = ""
    """The text to prepend to a word so that it is tokenized as in the middle of a sentence."""


class Window(NamedTuple):
    ids: list[int]
    positions: list[int]
    """The index in `ids` of the first subword token of each word whose output is read from this window."""


class SubwordTokenizer:
    def __init__(self, tokenizer: Tokenizer, layout: WindowLayout) -> None:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # tokenize an input word such as [SEP] as plain text
        self._tokenizer = tokenizer
        self.layout = layout
        self._tokenize_word_cached = lru_cache(maxsize=20_000)(self._tokenize_word)

    @classmethod
    def from_pretrained(cls, source: str) -> Self:
        """Load the tokenizer of the Hugging Face model whose name or directory is `source`."""
        from transformers import AutoConfig, AutoTokenizer

        tokenizer: Any = AutoTokenizer.from_pretrained(source)
        if not tokenizer.is_fast:
            raise ValueError(f"{source} has no fast tokenizer, which this adapter requires")

        def tokenize_text(text: str, add_special_tokens: bool = False) -> Any:
            return tokenizer(text, add_special_tokens=add_special_tokens)["input_ids"]

        word_ids = tokenize_text("a")
        input_ids = tokenize_text("a", add_special_tokens=True)
        word_start = input_ids.index(word_ids[0])
        config = AutoConfig.from_pretrained(source)
        position_count = getattr(config, "max_position_embeddings", _MAX_WINDOW_LENGTH + 2)
        max_length = tokenizer.model_max_length
        if max_length > position_count:  # no limit is configured, so allow for RoBERTa's position offset of 2
            max_length = position_count - 2
        pad_id = tokenizer.pad_token_id or 0
        layout = WindowLayout(
            prefix=input_ids[:word_start],
            suffix=input_ids[word_start + len(word_ids) :],
            pad=pad_id,
            unknown=pad_id if tokenizer.unk_token_id is None else tokenizer.unk_token_id,
            size=min(max_length, _MAX_WINDOW_LENGTH) - len(input_ids) + len(word_ids),
            # Byte-level tokenizers, such as RoBERTa's, treat the preceding space as part of a word.
            lead="" if tokenize_text("a in") == word_ids + tokenize_text("in") else " ",
        )
        return cls(tokenizer.backend_tokenizer, layout)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Load the files that `save` wrote, without importing transformers."""
        layout = WindowLayout(**json.loads((directory / _LAYOUT_FILE).read_text(encoding="utf-8")))
        return cls(Tokenizer.from_file(str(directory / _TOKENIZER_FILE)), layout)

    def save(self, directory: Path) -> None:
        self._tokenizer.save(str(directory / _TOKENIZER_FILE))
        (directory / _LAYOUT_FILE).write_text(json.dumps(asdict(self.layout)), encoding="utf-8")

    def _tokenize_word(self, word: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(self.layout.lead + word, add_special_tokens=False).ids
        return ids or [self.layout.unknown]

    def split_into_windows(self, words: list[str]) -> list[Window]:
        """Return windows that overlap by a quarter, so that a word near a boundary keeps its context."""
        ids: list[int] = []
        word_starts = []
        for word in words:
            word_starts.append(len(ids))
            ids += self._tokenize_word_cached(word)
        layout = self.layout
        margin = layout.size // 8
        windows = []
        start = word_index = 0
        while word_index < len(words):
            end = start + layout.size
            output_end = end if end >= len(ids) else end - margin
            offset = len(layout.prefix) - start
            positions = [index + offset for index in word_starts[word_index:] if index < output_end]
            if positions:
                windows.append(Window(layout.prefix + ids[start:end] + layout.suffix, positions))
            word_index += len(positions)
            start = output_end - margin
        return windows
