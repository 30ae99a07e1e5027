"""The resumable training loop of the neural adapters: batching, learning rate and checkpoint selection."""

import json
import random
import shutil
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from itertools import chain, islice
from math import ceil, inf, isnan
from pathlib import Path
from typing import Any, Protocol

from nlpbench_adapters.common.batching import build_token_batches
from nlpbench_adapters.common.option_validation import require_positive
from nlpbench_adapters.protocol import Context, Examples
from nlpbench_corpora.util.atomic_writes import write_atomically

_BATCHES_PER_SORTING_POOL = 50
MODEL_SUBDIRECTORY = "model"
"""The subdirectory of `Context.model_dir` that receives the selected checkpoint."""


class Learner(Protocol):
    """A model and its optimizer, as the training loop uses them."""

    def set_seed(self, seed: int) -> None:
        """Seed the framework's random number generators with `seed`."""

    def update_weights(self, indices: list[int], learning_rate: float) -> None:
        """Take one optimizer step at `learning_rate` on the training examples with these `indices`."""

    def compute_dev_score(self) -> float:
        """Return the score on the dev split. Higher is better."""

    def save_model(self, directory: Path) -> None:
        """Write the files that the adapter's `load` reads to the empty `directory`."""

    def save_state(self, directory: Path) -> None:
        """Write the weights and the optimizer state to the empty `directory`."""

    def load_state(self, directory: Path) -> None:
        """Restore the state that `save_state` wrote to `directory`."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The training schedule. `nlpbench systems` prints these descriptions of the adapters' options.

    steps: The number of optimizer steps.
    max_epochs: The maximum number of epochs. It can end training before `steps`.
    train_batch_size: The number of documents per optimizer step.
    learning_rate: The peak learning rate.
    checkpoints: The number of times to evaluate on the dev split and save a checkpoint.
    """

    steps: int
    max_epochs: int
    batch_size: int
    learning_rate: float
    checkpoints: int = 10

    def __post_init__(self) -> None:
        require_positive(
            steps=self.steps,
            max_epochs=self.max_epochs,
            train_batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            checkpoints=self.checkpoints,
        )

    def count_steps(self, batches_per_epoch: int) -> int:
        return min(self.steps, self.max_epochs * batches_per_epoch)

    def compute_learning_rate(self, step: int, step_count: int) -> float:
        """Linear warm-up over the first 5% of `step_count`, then linear decay to zero."""
        return self.learning_rate * min((step + 1) / max(step_count / 20, 1), 1 - step / step_count)


def iter_shuffled_epochs(
    lengths: Sequence[int], batch_size: int, seed: int, *, in_tokens: bool = False
) -> Iterator[list[list[int]]]:
    """Yield epochs indefinitely, each a list of batches of indices into `lengths`.

    A batch has examples of similar length, to limit padding. `batch_size` counts examples, or tokens
    including padding if `in_tokens` is true.
    """
    generator = random.Random(seed)
    sizes = lengths if in_tokens else [1] * len(lengths)
    examples_per_batch = ceil(batch_size * len(sizes) / max(sum(sizes), 1))
    pool_size = _BATCHES_PER_SORTING_POOL * max(examples_per_batch, 1)
    while True:
        order = generator.sample(range(len(lengths)), len(lengths))
        batches = []
        for start in range(0, len(order), pool_size):
            pool = sorted(order[start : start + pool_size], key=lengths.__getitem__)
            batches += build_token_batches(((sizes[index], 0, index) for index in pool), batch_size)
        generator.shuffle(batches)
        yield batches


def fit_learner(
    learner: Learner,
    train: Examples[Sized, Any],
    dev: Sized,
    *,
    schedule: Schedule,
    context: Context,
    lengths: Sequence[int] = (),
    in_tokens: bool = False,
) -> None:
    """Call `fit_batches` with shuffled batches of `train`.

    `lengths` has the length of each training example, and defaults to the lengths of the inputs. If
    `in_tokens` is true, `schedule.batch_size` counts tokens instead of examples.
    """
    lengths = lengths or [len(tokens) for tokens, _ in train]
    epochs = iter_shuffled_epochs(lengths, schedule.batch_size, context.seed, in_tokens=in_tokens)
    first_epoch = next(epochs)
    fit_batches(
        learner,
        chain(first_epoch, chain.from_iterable(epochs)),
        step_count=schedule.count_steps(len(first_epoch)),
        schedule=schedule,
        context=context,
        has_dev=len(dev) > 0,
    )


def fit_batches(
    learner: Learner,
    batches: Iterator[list[int]],
    *,
    step_count: int,
    schedule: Schedule,
    context: Context,
    has_dev: bool,
    patience: float = inf,
) -> None:
    """Train on `step_count` batches, and copy the selected checkpoint to `MODEL_SUBDIRECTORY`.

    The selected checkpoint has the best dev score, or is the last if `has_dev` is false. Training stops
    early after `patience` consecutive checkpoints with a dev score below the best.
    """
    checkpoint_directory = context.model_dir / "checkpoints"
    journal_path = checkpoint_directory / "journal.json"
    completed_steps = best_step = 0
    best_score = -inf
    if journal_path.exists():
        completed_steps, best_step, best_score = json.loads(journal_path.read_text(encoding="utf-8"))
        learner.load_state(checkpoint_directory / f"state-{completed_steps}")
        print(f"Resuming at step {completed_steps}")

    batches = islice(batches, completed_steps, None)
    checkpoint_steps = {
        ceil(step_count * number / schedule.checkpoints) for number in range(1, schedule.checkpoints + 1)
    }
    for checkpoint_step in sorted(step for step in checkpoint_steps if step > completed_steps):
        if sum(best_step < step <= completed_steps for step in checkpoint_steps) >= patience:
            print(f"Stopping early. Step {best_step} had the best dev score.")
            break
        # Reseed at each checkpoint, so that a resumed run takes the same steps as an uninterrupted one.
        learner.set_seed(context.seed * 1_000_003 + completed_steps)
        for step in range(completed_steps, checkpoint_step):
            learner.update_weights(next(batches), schedule.compute_learning_rate(step, step_count))
            context.progress(step + 1, step_count)
        completed_steps = checkpoint_step
        score = learner.compute_dev_score() if has_dev else 0.0
        print(f"Step {completed_steps} of {step_count}" + (f": dev score {score:.2f}" if has_dev else ""))
        if isnan(score):
            raise RuntimeError(
                f"training diverged: the dev score at step {completed_steps} is NaN. "
                f"Set learning_rate below {schedule.learning_rate}"
            )
        if score >= best_score:
            best_step = completed_steps
            best_score = score
            learner.save_model(_recreate_directory(checkpoint_directory / f"model-{best_step}"))
        learner.save_state(_recreate_directory(checkpoint_directory / f"state-{completed_steps}"))
        write_atomically(journal_path, json.dumps([completed_steps, best_step, best_score]))
        retained_names = (f"model-{best_step}", f"state-{completed_steps}")
        _remove_directories(
            path for path in checkpoint_directory.glob("*-*") if path.name not in retained_names
        )

    model_directory = _recreate_directory(context.model_dir / MODEL_SUBDIRECTORY)
    shutil.copytree(checkpoint_directory / f"model-{best_step}", model_directory, dirs_exist_ok=True)
    journal_path.unlink()
    shutil.rmtree(checkpoint_directory)


def _recreate_directory(directory: Path) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    return directory


def _remove_directories(directories: Iterable[Path]) -> None:
    for directory in list(directories):
        shutil.rmtree(directory)
