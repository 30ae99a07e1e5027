"""The log partition function of a linear-chain CRF, for training Flair and Stanza.

Both frameworks build a (tags, tags) matrix for every word, which with CNEC's 185 tags costs more than
the LSTM. This module computes the same value with one matrix multiplication per position.
"""

import torch
from torch import Tensor


def compute_log_partition(emissions: Tensor, padding: Tensor, transitions: Tensor) -> Tensor:
    """Return, for each sentence and final tag, the log-sum-exp of the scores of all tag sequences.

    `emissions` has the shape (sentences, words, tags). `padding` is true after the end of a sentence.
    `transitions` is indexed [from, to].
    """
    # In float64, a path underflows only if its score is 700 below the maximum.
    weights = transitions.double().exp()
    scores, *later_emissions = emissions.double().unbind(dim=1)
    for emission, is_padding in zip(later_emissions, padding[:, 1:, None].unbind(dim=1), strict=True):
        max_score = scores.detach().amax(dim=1, keepdim=True)
        path_weights = ((scores - max_score).exp() @ weights).clamp(min=torch.finfo(torch.float64).tiny)
        scores = torch.where(is_padding, scores, path_weights.log() + max_score + emission)
    return scores.to(emissions.dtype)
