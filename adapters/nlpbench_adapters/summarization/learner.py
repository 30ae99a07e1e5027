"""The base learner of the neural summarizers: token-count batches, and early stopping on the dev loss."""

from abc import abstractmethod
from collections.abc import Iterable
from math import ceil
from pathlib import Path

import torch

from nlpbench_adapters.protocol import Context
from nlpbench_adapters.summarization.example_store import Example, ExampleStore
from nlpbench_adapters.training.loop import Schedule, fit_batches
from nlpbench_adapters.training.torch_learner import TorchLearner


class EncodedSplits:
    """The train and dev examples, stored in `context.model_dir` until training ends."""

    def __init__(self, train: Iterable[Example], dev: Iterable[Example], context: Context) -> None:
        self.train = ExampleStore(context.model_dir / "train.sqlite", train)
        self.dev = ExampleStore(context.model_dir / "dev.sqlite", dev)


class SummaryLearner(TorchLearner):
    def __init__(
        self, module: torch.nn.Module, splits: EncodedSplits, *, schedule: Schedule, accumulation_steps: int
    ) -> None:
        """`schedule.batch_size` is in tokens. An optimizer step accumulates `accumulation_steps` batches."""
        super().__init__(module, torch.optim.Adam(module.parameters(), betas=(0.9, 0.98), fused=True))
        self._splits = splits
        self._schedule = schedule
        self._accumulation_steps = accumulation_steps

    @abstractmethod
    def compute_total_loss(self, examples: list[Example]) -> torch.Tensor:
        """Return the negative log-likelihood summed over all target tokens of `examples`."""

    @abstractmethod
    def save_model(self, directory: Path) -> None:
        """Write the files that the adapter's `load` reads to `directory`."""

    def fit(self, context: Context, patience: int) -> None:
        train, dev = self._splits.train, self._splits.dev
        tokens_per_step = self._schedule.batch_size * self._accumulation_steps
        batches_per_epoch = sum(1 for _ in train.iter_epoch_batches(tokens_per_step, context.seed))
        fit_batches(
            self,
            train.cycle_batches(tokens_per_step, context.seed),
            step_count=self._schedule.count_steps(batches_per_epoch),
            schedule=self._schedule,
            context=context,
            has_dev=dev.size > 0,
            patience=patience,
        )
        train.remove_database()
        dev.remove_database()

    def train_batch(self, indices: list[int]) -> None:
        batch = self._splits.train.read_examples(indices)
        micro_batch_size = ceil(len(batch) / self._accumulation_steps)
        for start in range(0, len(batch), micro_batch_size):
            loss = self.compute_total_loss(batch[start : start + micro_batch_size])
            torch.autograd.backward(loss / _count_target_tokens(batch))
        self.apply_gradients(max_norm=1)

    def compute_dev_score(self) -> float:
        """Return the mean log-likelihood per target token."""
        self.module.eval()
        dev = self._splits.dev
        total_loss = 0.0
        token_count = 0
        with torch.no_grad():
            for batch in map(dev.read_examples, dev.iter_epoch_batches(self._schedule.batch_size, 0)):
                total_loss += self.compute_total_loss(batch).item()
                token_count += _count_target_tokens(batch)
        return -total_loss / token_count


def _count_target_tokens(batch: list[Example]) -> int:
    return sum(len(example.target) for example in batch)
