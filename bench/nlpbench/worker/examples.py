"""Training examples, streamed from the file that the runner wrote."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class ExampleFile:
    path: str
    count: int

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        with Path(self.path).open(encoding="utf-8") as file:
            for line in file:
                example_input, gold = json.loads(line)
                yield example_input, gold if isinstance(gold, str) else [tuple(span) for span in gold]

    def __len__(self) -> int:
        return self.count
