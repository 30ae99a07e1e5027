"""Fine-tunes a Hugging Face model on summaries."""

from pathlib import Path

import torch

from nlpbench_adapters.summarization.example_store import Example
from nlpbench_adapters.summarization.learner import EncodedSplits, SummaryLearner
from nlpbench_adapters.summarization.pretrained.generator import Generator
from nlpbench_adapters.training.loop import Schedule

_IGNORE_INDEX = -100


class GeneratorLearner(SummaryLearner):
    def __init__(
        self, generator: Generator, splits: EncodedSplits, *, schedule: Schedule, accumulation_steps: int
    ) -> None:
        super().__init__(generator.model, splits, schedule=schedule, accumulation_steps=accumulation_steps)
        self._generator = generator

    def compute_total_loss(self, examples: list[Example]) -> torch.Tensor:
        generator = self._generator
        if generator.is_causal:  # the summary follows the prompt, and the loss ignores the prompt
            rows = [[*example.source, *example.target] for example in examples]
            labels = [[_IGNORE_INDEX] * len(example.source) + list(example.target) for example in examples]
        else:
            rows = [list(example.source) for example in examples]
            labels = [list(example.target) for example in examples]
        mean_loss: torch.Tensor = generator.model(
            **generator.build_inputs(rows), labels=generator.pad_rows(labels, _IGNORE_INDEX)
        ).loss
        return mean_loss * sum(len(example.target) for example in examples)

    def save_model(self, directory: Path) -> None:
        self._generator.model.save_pretrained(directory)
        self._generator.tokenizer.save_pretrained(directory)
