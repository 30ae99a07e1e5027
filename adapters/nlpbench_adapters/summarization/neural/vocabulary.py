"""The vocabulary of a neural summarizer. Its symbols are whole words or SentencePiece subword tokens."""

import io
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from nlpbench_adapters.summarization.neural.tokenization import WordNormalizer

PAD, UNKNOWN, START, END = range(4)
# Each contains a space, so that it cannot collide with a word.
_SPECIAL_SYMBOLS = ["< pad>", "< unknown>", "< start>", "< end>"]
_SPACE_MARKER = "▁"
_VOCABULARY_FILE = "vocabulary.json"
_SUBWORD_MODEL_FILE = "pieces.model"


def _normalize_counts(counts: Counter[str], normalizer: WordNormalizer, *, keep_spaces: bool) -> Counter[str]:
    normalized: Counter[str] = Counter()
    for word, count in counts.items():
        normalized[normalizer.normalize_word(word if keep_spaces else word.lstrip())] += count
    return normalized


def _create_subword_tokenizer(subword_model: bytes) -> Any:
    from sentencepiece import SentencePieceProcessor

    return SentencePieceProcessor(model_proto=subword_model)


def _read_subword_model(path: str) -> bytes:
    from google.protobuf.message import DecodeError
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    try:
        model = ModelProto.FromString(Path(path).read_bytes())
    except DecodeError:
        raise ValueError(f"{path} is not a SentencePiece model") from None
    # Words are encoded one at a time, and already have their leading space.
    model.normalizer_spec.add_dummy_prefix = model.normalizer_spec.remove_extra_whitespaces = False
    return bytes(model.SerializeToString())


def _train_subword_model(counts: Counter[str], size: int) -> bytes:
    from sentencepiece import SentencePieceTrainer

    min_size = len(set("".join(counts))) + len(_SPECIAL_SYMBOLS)
    if size < min_size:
        raise ValueError(
            f"the vocabulary size must be at least {min_size} to cover the text's characters, not {size}"
        )
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=(f"{word}\t{count}" for word, count in counts.items()),
        input_format="tsv",
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=0.99999,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    return model.getvalue()


class Vocabulary:
    def __init__(
        self, symbols: list[str], normalizer: WordNormalizer, subword_model: bytes | None = None
    ) -> None:
        self.symbols = symbols
        self.ids = {symbol: index for index, symbol in enumerate(symbols)}
        self.size = len(symbols) - len(_SPECIAL_SYMBOLS)
        self._normalizer = normalizer
        self._subword_model = subword_model
        self._tokenizer = _create_subword_tokenizer(subword_model) if subword_model else None
        self.split_word = lru_cache(maxsize=50_000)(self._split_word)

    @classmethod
    def build_from_words(cls, counts: Counter[str], normalizer: WordNormalizer, size: int) -> Self:
        most_frequent = _normalize_counts(counts, normalizer, keep_spaces=False).most_common(size)
        return cls([*_SPECIAL_SYMBOLS, *(word for word, _ in most_frequent)], normalizer)

    @classmethod
    def build_from_subwords(
        cls, counts: Counter[str], normalizer: WordNormalizer, size: int, *, model_path: str | None = None
    ) -> Self:
        """Use the SentencePiece model at `model_path`, or else train `size` BPE tokens on `counts`."""
        if model_path:
            model = _read_subword_model(model_path)
        else:
            model = _train_subword_model(_normalize_counts(counts, normalizer, keep_spaces=True), size)
        tokenizer = _create_subword_tokenizer(model)
        subwords = [
            tokenizer.id_to_piece(index)
            for index in range(len(tokenizer))
            if not (tokenizer.is_control(index) or tokenizer.is_unknown(index))
        ]
        if model_path and "0" in subwords and "1" not in subwords:  # BPEmb replaces every digit with 0
            normalizer = replace(normalizer, digit="0")
        return cls([*_SPECIAL_SYMBOLS, *subwords], normalizer, model)

    @classmethod
    def load(cls, directory: Path) -> Self:
        content = json.loads((directory / _VOCABULARY_FILE).read_bytes())
        model_path = directory / _SUBWORD_MODEL_FILE
        subword_model = model_path.read_bytes() if model_path.exists() else None
        return cls(content["symbols"], WordNormalizer(**content["spelling"]), subword_model)

    def save(self, directory: Path) -> None:
        content = {"symbols": self.symbols, "spelling": asdict(self._normalizer)}
        (directory / _VOCABULARY_FILE).write_text(json.dumps(content), encoding="utf-8")
        if self._subword_model:
            (directory / _SUBWORD_MODEL_FILE).write_bytes(self._subword_model)

    def _split_word(self, spaced_word: str) -> list[str]:
        word = self._normalizer.normalize_word(spaced_word)
        return self._tokenizer.encode(word, out_type=str) if self._tokenizer else [word.lstrip()]

    def join_symbols(self, symbols: Iterable[str]) -> str:
        return "".join(symbols).replace(_SPACE_MARKER, " ") if self._tokenizer else " ".join(symbols)

    def compute_word_starts(self) -> list[bool]:
        """Return whether each symbol starts a word. The entry of `UNKNOWN` applies to copied OOV symbols."""
        if self._tokenizer:
            return [symbol.startswith(_SPACE_MARKER) for symbol in self.symbols]
        return [any(map(str.isalnum, symbol)) for symbol in self.symbols]
