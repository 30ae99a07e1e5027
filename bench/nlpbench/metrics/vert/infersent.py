"""InferSent (Conneau et al., 2017): a BiLSTM over GloVe vectors, max-pooled."""

import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from nltk.tokenize import NLTKWordTokenizer
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence

from nlpbench_adapters.common.legacy_checkpoints import accept_legacy_checkpoints
from nlpbench_corpora.errors import InputError

_WEIGHT_PREFIX = "enc_lstm."
_BATCH_SIZE = 64


class InferSent:
    @accept_legacy_checkpoints()
    def __init__(self, weights_file: str, glove: Mapping[str, Any]) -> None:
        try:
            state_dict = torch.load(weights_file, map_location="cpu", weights_only=True)
            weights = {
                name.removeprefix(_WEIGHT_PREFIX): tensor
                for name, tensor in state_dict.items()
                if name.startswith(_WEIGHT_PREFIX)
            }
            gate_size, input_size = weights["weight_ih_l0"].shape
        except pickle.UnpicklingError, RuntimeError, KeyError, AttributeError, EOFError:
            raise InputError(f"encoder {weights_file!r} is not a checkpoint of InferSent weights.") from None
        if input_size != (glove_size := len(next(iter(glove.values())))):
            raise InputError(
                f"encoder {weights_file!r} expects {input_size} dimensions, but glove has {glove_size}."
            )
        self._lstm = torch.nn.LSTM(input_size, gate_size // 4, bidirectional=True)
        self._lstm.load_state_dict(weights)
        self._glove = glove
        self._tokenize = NLTKWordTokenizer().tokenize
        self._zero_vector = np.zeros(input_size, np.float32)

    def _embed_words(self, text: str) -> torch.Tensor:
        words = ["<s>", *self._tokenize(text), "</s>"]
        return torch.from_numpy(
            np.array([self._glove[word] for word in words if word in self._glove] or [self._zero_vector])
        )

    @torch.inference_mode()
    def __call__(self, texts: list[str]) -> Any:
        pooled = []
        for start in range(0, len(texts), _BATCH_SIZE):
            inputs = pack_sequence(
                list(map(self._embed_words, texts[start : start + _BATCH_SIZE])), enforce_sorted=False
            )
            pooled.append(pad_packed_sequence(self._lstm(inputs)[0], padding_value=-torch.inf)[0].amax(0))
        return torch.cat(pooled).numpy()
