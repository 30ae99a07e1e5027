"""Trains the network of `seq2seq` or `transformer`."""

from pathlib import Path

import torch

from nlpbench_adapters.summarization.example_store import Example
from nlpbench_adapters.summarization.learner import EncodedSplits, SummaryLearner
from nlpbench_adapters.summarization.neural.model_files import TrainingMetadata, save_weights
from nlpbench_adapters.summarization.neural.network import Network
from nlpbench_adapters.summarization.neural.vocabulary import Vocabulary
from nlpbench_adapters.training.loop import Schedule


class NetworkLearner(SummaryLearner):
    def __init__(
        self,
        network: Network,
        splits: EncodedSplits,
        *,
        vocabulary: Vocabulary,
        metadata: TrainingMetadata,
        schedule: Schedule,
        accumulation_steps: int,
    ) -> None:
        super().__init__(network, splits, schedule=schedule, accumulation_steps=accumulation_steps)
        self._network = network
        self._vocabulary = vocabulary
        self._metadata = metadata

    def compute_total_loss(self, examples: list[Example]) -> torch.Tensor:
        return self._network.compute_total_loss(examples)

    def save_model(self, directory: Path) -> None:
        save_weights(self._network, directory)
        self._vocabulary.save(directory)
        self._metadata.save(directory)
