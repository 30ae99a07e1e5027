"""Stores encoded training examples in SQLite, to shuffle and batch them in constant memory."""

import random
import sqlite3
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from nlpbench_adapters.common.batching import build_token_batches

_SORTING_POOL_SIZE = 2048


class Example(NamedTuple):
    source: Sequence[int]
    target: Sequence[int]
    tags: Sequence[int] = ()
    """The entity tag ID of each source token. Empty if the model has no tagger."""


class ExampleStore:
    def __init__(self, path: Path, examples: Iterable[Example]) -> None:
        path.unlink(missing_ok=True)
        self._path = path
        self._database = sqlite3.connect(path)
        # The lengths are in a separate table, so that a shuffle does not read the examples.
        self._database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            "CREATE TABLE examples (source, target, tags); CREATE TABLE lengths (source, target);"
        )
        self.size = 0
        with self._database as database:
            for example in examples:
                database.execute(
                    "INSERT INTO examples VALUES (?, ?, ?)", [array("i", ids) for ids in example]
                )
                database.execute(
                    "INSERT INTO lengths VALUES (?, ?)", (len(example.source), len(example.target))
                )
                self.size += 1

    def remove_database(self) -> None:
        self._database.close()
        self._path.unlink()

    def read_examples(self, keys: Iterable[int]) -> list[Example]:
        rows = (
            self._database.execute("SELECT * FROM examples WHERE rowid = ?", [key]).fetchone() for key in keys
        )
        return [Example(*(array("i", ids) for ids in row)) for row in rows]

    def compute_target_length_quantile(self, quantile: float) -> int:
        query = "SELECT target FROM lengths ORDER BY target LIMIT 1 OFFSET ?"
        return int(self._database.execute(query, [int(quantile * (self.size - 1))]).fetchone()[0])

    def count_target_symbols(self) -> Counter[int]:
        targets = self._database.execute("SELECT target FROM examples")
        return Counter(symbol for (target,) in targets for symbol in array("i", target))

    def iter_epoch_batches(self, max_tokens: int, seed: object) -> Iterator[list[int]]:
        """Yield batches of keys that cover every example once. SQLite shuffles them by sorting on disk."""
        generator = random.Random(str(seed))
        self._database.create_function("seeded_random", 0, generator.random)
        rows = self._database.execute("SELECT source, target, rowid FROM lengths ORDER BY seeded_random()")
        while pool := rows.fetchmany(_SORTING_POOL_SIZE):
            batches = build_token_batches(sorted(pool), max_tokens)
            generator.shuffle(batches)
            yield from batches

    def cycle_batches(self, max_tokens: int, seed: int) -> Iterator[list[int]]:
        """Yield batches of keys indefinitely, with a different shuffle in each epoch."""
        for epoch in count():
            yield from self.iter_epoch_batches(max_tokens, (seed, epoch))
