"""The base class of torch learners: seeding, optimizer steps and checkpoint state."""

import random
from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np
import torch

from nlpbench_adapters.common.hardware import has_precision

_STATE_FILE = "state.pt"


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def create_autocast(device: str) -> torch.autocast:
    """Return a context manager or decorator that enables bf16 mixed precision if `device` supports it."""
    return torch.autocast(device, torch.bfloat16, has_precision("bf16", device))


class TorchLearner(ABC):
    """A partial `Learner`. Subclasses add `train_batch`, `compute_dev_score` and `save_model`.

    A parameter group of `optimizer` may have the key `scale`, which multiplies its learning rate.
    """

    def __init__(self, module: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self.module = module
        self.optimizer = optimizer

    @abstractmethod
    def train_batch(self, indices: list[int]) -> None:
        """Compute the gradients for the training examples with these `indices`, and step the optimizer."""

    def set_seed(self, seed: int) -> None:
        seed_everything(seed)

    def update_weights(self, indices: list[int], learning_rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate * group.get("scale", 1)
        self.module.train()
        self.train_batch(indices)

    def backward_and_step(self, loss: torch.Tensor, max_norm: float) -> None:
        torch.autograd.backward(loss)
        self.apply_gradients(max_norm)

    def apply_gradients(self, max_norm: float) -> None:
        """Clip the gradient norm to `max_norm`, step the optimizer and reset the gradients."""
        torch.nn.utils.clip_grad_norm_(self.module.parameters(), max_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def _get_optimized_parameters(self) -> list[torch.Tensor]:
        return [parameter for group in self.optimizer.param_groups for parameter in group["params"]]

    def save_state(self, directory: Path) -> None:
        weights = [parameter.data for parameter in self._get_optimized_parameters()]
        torch.save((weights, self.optimizer.state_dict()), directory / _STATE_FILE)

    def load_state(self, directory: Path) -> None:
        weights, optimizer_state = torch.load(directory / _STATE_FILE, map_location="cpu")
        for parameter, values in zip(self._get_optimized_parameters(), weights, strict=True):
            parameter.data.copy_(values)
        self.optimizer.load_state_dict(optimizer_state)
