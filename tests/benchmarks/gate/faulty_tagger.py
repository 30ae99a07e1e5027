"""An adapter for a CRF with fixed weights, which injects the faults that faults.json configures."""

import json
import time
from dataclasses import replace
from pathlib import Path

from nlpbench_adapters.ner.crf import CrfTagger

DIRECTORY = Path(__file__).parent


class Tagger:
    nested = False

    def load(self, context):
        self.faults = json.loads((DIRECTORY / "faults.json").read_text())
        self.extra_memory = b"x" * self.faults.get("bytes", 0)
        self.crf = CrfTagger()
        self.crf.load(replace(context, model_dir=DIRECTORY))

    def predict(self, batch):
        return [self.tag_sentence(tokens) for tokens in batch]

    def tag_sentence(self, tokens):
        start_time = time.thread_time()
        (spans,) = self.crf.predict([tokens])
        current_time = time.thread_time()
        if len(tokens) >= self.faults.get("min_length", 0):
            end_time = current_time + (current_time - start_time) * self.faults.get("slowdown", 0)
            while current_time < end_time:
                current_time = time.thread_time()
        # The label is dropped in half of the sentences.
        dropped_label = self.faults.get("dropped_label") if len(tokens) % 2 else None
        return [span for span in spans if span[2] != dropped_label]
