"""Saves and loads the weights and the training metadata of a `seq2seq` or `transformer` model."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import torch

from nlpbench_adapters.summarization.neural.network import Network

_WEIGHTS_FILE = "weights.pt"
_METADATA_FILE = "learned.json"


@dataclass(frozen=True)
class TrainingMetadata:
    """Values derived from the training data. The field names are the keys of the stored file."""

    labels: list[str]
    """The entity labels, in the order of their tag IDs."""
    summary_tokens: int
    """The 99th percentile of the token counts of the training summaries."""
    cut_inputs: int
    """The number of train and dev inputs that were truncated to `max_input_tokens`."""

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(**json.loads((directory / _METADATA_FILE).read_bytes()))

    def save(self, directory: Path) -> None:
        (directory / _METADATA_FILE).write_text(json.dumps(asdict(self)), encoding="utf-8")


def save_weights(network: Network, directory: Path) -> None:
    torch.save(network.state_dict(), directory / _WEIGHTS_FILE)


def load_weights(network: Network, directory: Path, device: str) -> None:
    network.load_state_dict(torch.load(directory / _WEIGHTS_FILE, map_location=device), assign=True)
    network.eval()
