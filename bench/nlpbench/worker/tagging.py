"""Runs a tagger inside another task's timed call: for a summarizer, or on the sentences of a raw text."""

import json
from collections.abc import Callable
from functools import cache
from operator import index
from typing import Any

from nlpbench.worker.timing import Predict, materialize_outputs
from nlpbench_adapters.protocol import Context, TagFunction
from nlpbench_corpora.documents import Span, map_labels


def _validate_spans(tokens: list[str], output: Any) -> list[Span]:
    spans = [(index(start), index(end), label) for start, end, label in output]
    for start, end, label in spans:
        if not label or not isinstance(label, str):
            raise ValueError("the tagger returned a span whose label is empty or not a string")
        if not 0 <= start < end <= len(tokens):
            raise ValueError(
                f"the tagger returned the span ({start}, {end}) for a sentence of {len(tokens)} tokens"
            )
    return spans


def load_tagger(adapter: Any, context: Context, *, label_map: dict[str, str], batch_size: int) -> TagFunction:
    if hasattr(adapter, "load"):
        adapter.load(context)
    return create_batched_tagger(
        lambda batch: materialize_outputs(adapter.predict(batch)), label_map, batch_size
    )


def create_batched_tagger(predict: Predict, label_map: dict[str, str], batch_size: int) -> TagFunction:
    def tag_sentences(sentences: list[list[str]]) -> list[list[Span]]:
        entities = []
        for start in range(0, len(sentences), batch_size):
            batch = sentences[start : start + batch_size]
            outputs = predict([list(tokens) for tokens in batch])
            if len(outputs) != len(batch):
                raise ValueError(f"the tagger returned {len(outputs)} outputs for {len(batch)} sentences")
            entities += [map_labels(spans, label_map) for spans in map(_validate_spans, batch, outputs)]
        return entities

    return tag_sentences


class CachingTagger:
    """Caches the tags of training data on disk, for other seeds and other summarizers."""

    def __init__(self, database_path: str, load: Callable[[], TagFunction]) -> None:
        """`load` is called at the first sentence that is not in the database."""
        import sqlite3  # here, since it would add to the memory of every measured worker

        self._get_tagger = cache(load)
        self._database = sqlite3.connect(database_path, timeout=600)
        self._database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS tags (sentence PRIMARY KEY, spans) WITHOUT ROWID"
        )

    def __call__(self, sentences: list[list[str]]) -> list[list[Span]]:
        from hashlib import blake2b

        keys = [blake2b(json.dumps(tokens).encode(), digest_size=16).digest() for tokens in sentences]
        query = "SELECT sentence, spans FROM tags WHERE sentence = ?"
        cached = dict(row for key in keys for row in self._database.execute(query, [key]))
        if missing := {key: tokens for key, tokens in zip(keys, sentences, strict=True) if key not in cached}:
            computed = dict(
                zip(missing, map(json.dumps, self._get_tagger()(list(missing.values()))), strict=True)
            )
            with self._database as database:
                database.executemany("INSERT OR IGNORE INTO tags VALUES (?, ?)", computed.items())
            cached |= computed
        return [[(start, end, label) for start, end, label in json.loads(cached[key])] for key in keys]
