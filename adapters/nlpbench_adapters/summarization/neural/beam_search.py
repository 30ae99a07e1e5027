"""Batched beam search. A beam size of 1 is greedy search."""

from dataclasses import dataclass

import torch
from torch import Tensor

from nlpbench_adapters.common.batching import build_padded_batches
from nlpbench_adapters.summarization.neural.network import DecoderState, Network
from nlpbench_adapters.summarization.neural.text_codec import EncodedSource
from nlpbench_adapters.summarization.neural.vocabulary import END, START, UNKNOWN

# `call_cost` and `max_tokens` of `build_padded_batches`, in source tokens.
_BATCH_LIMITS = {"cpu": (2048, 8192), "cuda": (32_768, 65_536)}
# The number of vocabulary scores to compute at a time, so that they stay in the device's cache.
_SCORE_CHUNK_SIZE = {"cpu": 1 << 21, "cuda": 1 << 27}
_TOP_K_BLOCK_SIZE = 64


def find_top_k(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return `values.topk(count)`, faster, by searching only the `count` blocks with the highest maxima."""
    size = values.shape[-1]
    block_count = size // _TOP_K_BLOCK_SIZE
    if block_count <= 2 * count:
        return values.topk(min(count, size))
    tail_start = block_count * _TOP_K_BLOCK_SIZE
    maxima = torch.unflatten(values[..., :tail_start], -1, (block_count, _TOP_K_BLOCK_SIZE)).amax(-1)
    offsets = torch.arange(_TOP_K_BLOCK_SIZE, device=values.device)
    block_indices = (maxima.topk(count).indices[..., None] * _TOP_K_BLOCK_SIZE + offsets).flatten(-2)
    tail_indices = (tail_start + offsets[: size - tail_start]).expand(*values.shape[:-1], -1)
    candidate_indices = torch.cat([block_indices, tail_indices], dim=-1)
    top_values, top_candidates = values.gather(-1, candidate_indices).topk(count)
    return top_values, candidate_indices.gather(-1, top_candidates)


@dataclass(frozen=True, kw_only=True)
class BeamSearch:
    network: Network
    beam_size: int
    length_penalty: float
    max_tokens: int
    max_words: float
    word_starts: Tensor
    """For each vocabulary symbol, whether it counts toward `max_words`."""

    @torch.inference_mode()
    def generate_summaries(self, sources: list[EncodedSource]) -> list[list[int]]:
        """Return the symbol IDs of each source's summary. Sources of similar length are decoded together."""
        summaries: dict[int, list[int]] = {}
        lengths = [len(source.ids) for source in sources]
        for indices in build_padded_batches(lengths, *_BATCH_LIMITS[self.network.device.type]):
            state = self.network.encode_batch(
                [sources[index].ids for index in indices], [sources[index].tags for index in indices]
            )
            summaries.update(zip(indices, self.search_batch(state), strict=True))
        return [summaries[index] for index in range(len(sources))]

    def _compute_length_divisor(self, length: int) -> float:
        """The length normalization of Wu et al. (2016), which Tensor2Tensor uses."""
        return float(((5 + length) / 6) ** self.length_penalty)

    def _predict_candidates(self, state: DecoderState, last_ids: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities and the IDs of the most probable next symbols of each hypothesis."""
        # The special symbols are never emitted, except END after the first step: no summary is empty.
        first_allowed_id = END + 1 if state.position == 0 else END
        symbol_count = self.network.symbol_count
        features, attention = self.network.decode(state, last_ids[..., None])
        scores_per_article = last_ids.shape[1] * symbol_count
        articles_per_chunk = max(1, _SCORE_CHUNK_SIZE[last_ids.device.type] // scores_per_article)
        chunks = (torch.split(tensor, articles_per_chunk) for tensor in (features, attention, state.source))
        top_chunks = []
        id_chunks = []
        for chunk in zip(*chunks, strict=True):
            probabilities = self.network.compute_probabilities(*chunk)
            probabilities[..., :first_allowed_id] = -1
            top_probabilities, ids = find_top_k(probabilities, min(self.beam_size, symbol_count))
            top_chunks.append(top_probabilities)
            id_chunks.append(ids)
        probabilities = torch.cat(top_chunks)
        log_probabilities = probabilities.clamp(min=1e-37).log().masked_fill(probabilities < 0, -torch.inf)
        return log_probabilities, torch.cat(id_chunks)

    def search_batch(self, state: DecoderState) -> list[list[int]]:
        """Return the symbol IDs of the highest-scoring summary of each article in the initial `state`."""
        article_count = len(state.source)
        device = state.source.device
        summaries: list[list[int]] = [[] for _ in range(article_count)]
        article_indices = torch.arange(article_count, device=device)
        best_scores = torch.full((article_count,), -torch.inf, device=device)
        scores = torch.zeros(article_count, 1, device=device)
        word_counts = torch.zeros(article_count, 1, device=device)
        sequences = torch.full((article_count, 1, 1), START, device=device)
        for length in range(1, self.max_tokens + 1):
            log_probabilities, candidate_ids = self._predict_candidates(state, sequences[..., -1])
            candidate_scores = (scores[..., None] + log_probabilities).flatten(1)
            scores, selected = candidate_scores.topk(min(self.beam_size, candidate_scores.shape[1]))
            parents = selected // log_probabilities.shape[-1]
            symbols = candidate_ids.flatten(1).gather(1, selected)
            rows = torch.arange(len(article_indices), device=device)[:, None]
            sequences = torch.cat([sequences[rows, parents], symbols[..., None]], dim=-1)
            starts_word = self.word_starts[symbols.where(symbols < self.network.symbol_count, UNKNOWN)]
            word_counts = word_counts[rows, parents] + starts_word

            # A hypothesis that exceeds `max_words` ends before the symbol that starts the excess word.
            drops_last_symbol = (symbols == END) | (word_counts > self.max_words)
            is_finished = drops_last_symbol | (length == self.max_tokens)
            finished_scores = scores.masked_fill(~is_finished, -torch.inf)
            top_scores, top_columns = finished_scores.div(self._compute_length_divisor(length)).max(1)
            for row in (top_scores > best_scores).nonzero()[:, 0].tolist():
                column = top_columns[row]
                end = length if drops_last_symbol[row, column] else length + 1
                summaries[article_indices[row]] = sequences[row, column, 1:end].tolist()
            best_scores = best_scores.maximum(top_scores)
            scores = scores.masked_fill(is_finished, -torch.inf)

            can_improve = scores.amax(1) / self._compute_length_divisor(self.max_tokens) > best_scores
            if not can_improve.any():
                break
            state.reorder_hypotheses(parents)
            if not can_improve.all():
                state = state.select_articles(can_improve)
                article_indices, best_scores, scores, word_counts, sequences = (
                    tensor[can_improve]
                    for tensor in (article_indices, best_scores, scores, word_counts, sequences)
                )
        return summaries
