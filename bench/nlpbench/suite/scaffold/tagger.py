"""An example adapter to edit. An adapter does not need to import nlpbench."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

Span = tuple[int, int, str]  # start token index, end token index (exclusive), label
Examples = Iterable[tuple[list[str], list[Span]]]


class Tagger:
    """A dictionary tagger that matches the entity names of the training data."""

    nested = False  # train on entities that do not overlap

    def __init__(self, min_count: int = 1) -> None:
        """Receive the system's `options` from the suite. Load models in `load`, not here."""
        self.min_count = min_count

    def train(self, train: Examples, dev: Examples, context: Any) -> None:
        """Write the model to `context.model_dir`. Omit this method for a pretrained model."""
        label_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for tokens, spans in train:
            for start, end, label in spans:
                label_counts[" ".join(tokens[start:end])][label] += 1
        labels = {
            name: counts.most_common(1)[0][0]
            for name, counts in label_counts.items()
            if counts.total() >= self.min_count
        }
        (context.model_dir / "names.json").write_text(json.dumps(labels))

    def load(self, context: Any) -> None:
        """Load the model in a new process. `context` also has `device`, `threads`, `seed` and `language`."""
        self.labels = json.loads((context.model_dir / "names.json").read_text())
        self.max_name_length = max((name.count(" ") + 1 for name in self.labels), default=0)

    def predict(self, batch: list[list[str]]) -> list[list[Span]]:
        """Return one list of spans for each list of tokens in `batch`."""
        return [self.find_names(tokens) for tokens in batch]

    def find_names(self, tokens: list[str]) -> list[Span]:
        spans: list[Span] = []
        for start in range(len(tokens)):
            if spans and start < spans[-1][1]:
                continue
            for end in range(min(start + self.max_name_length, len(tokens)), start, -1):
                if label := self.labels.get(" ".join(tokens[start:end])):
                    spans.append((start, end, label))
                    break
        return spans
