"""Computes the same training loss as Flair, with a faster CRF partition function."""

from typing import Any
from unittest.mock import patch

import torch
from flair.data import Sentence
from torch.nn.utils.rnn import pad_sequence

from nlpbench_adapters.ner.crf_partition import compute_log_partition


def compute_summed_loss(tagger: Any, sentences: list[Sentence], gold: torch.Tensor) -> Any:
    """`sentences` must be sorted by descending length. `gold` has the tag indices of all their words."""
    with patch.object(tagger, "use_crf", False):  # makes `forward` return the emission scores
        scores = tagger.forward(*tagger._prepare_tensors(sentences))
    if not tagger.use_crf:
        return tagger.loss_function(scores, gold)
    lengths = list(map(len, sentences))
    gold_paths = list(torch.split(gold, lengths))
    emissions = pad_sequence(list(scores.split(lengths)), batch_first=True)
    padding = pad_sequence(gold_paths, batch_first=True, padding_value=-1) < 0
    transitions = tagger.crf.transitions.T
    start, stop = tagger.loss_function.start_tag, tagger.loss_function.stop_tag
    emissions[:, 0] += transitions[start]
    log_partitions = (
        compute_log_partition(emissions, padding, transitions) + transitions[:, stop]
    ).logsumexp(dim=1)
    paths = [[start, *tags.tolist(), stop] for tags in gold_paths]
    from_tags = [tag for path in paths for tag in path[:-1]]
    to_tags = [tag for path in paths for tag in path[1:]]
    return (
        log_partitions.sum() - scores.gather(1, gold[:, None]).sum() - transitions[from_tags, to_tags].sum()
    )
