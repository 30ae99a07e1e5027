"""Beam search over tag stacks for the `nested` adapter, in NumPy so that int8 inference needs no torch."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nlpbench_adapters.ner.encoder.word_vectors import Ids, Vectors
from nlpbench_corpora.documents import Span
from nlpbench_corpora.tags import decode_stacks

END_OF_WORD = 0
_DECODER_FILE = "decoder.npz"
_BEAM_SIZE = 4
# In log-probability below the best hypothesis. A larger margin or beam did not improve CNEC 2.0 dev F.
_PRUNING_MARGIN = 4


def _sigmoid(values: Vectors) -> Any:
    return 0.5 + 0.5 * np.tanh(0.5 * values)


def _log_softmax(scores: Vectors) -> Any:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def _select_best_rows(sentences: Ids, scores: NDArray[np.float64]) -> Any:
    """Return the indices of each sentence's `_BEAM_SIZE` best rows, by sentence and descending score."""
    order = np.lexsort((-scores, sentences))
    sorted_sentences = sentences[order]
    return order[np.arange(len(order)) - sorted_sentences.searchsorted(sorted_sentences) < _BEAM_SIZE]


class _Beam(NamedTuple):
    """The hypotheses of all sentences of a batch up to the current word, one per row."""

    sentence: Ids
    score: NDArray[np.float64]
    """The log-probability. float32 would lose precision when summing over a long text."""
    state: Vectors
    cell_state: Vectors
    stack: Ids
    """The current word's tags, padded with END_OF_WORD."""
    parent: Ids
    """The row of the hypothesis's prefix in the previous word's beam."""

    def select_rows(self, rows: Any) -> "_Beam":
        return _Beam._make(column[rows] for column in self)


@dataclass(frozen=True, kw_only=True)
class StackDecoder:
    """An LSTM whose weight matrices are split by input, so that each word vector is projected only once.

    The field names are the array names in decoder.npz.
    """

    tags: NDArray[np.str_]
    depth: NDArray[np.int64]
    word_gates: Vectors
    tag_gates: Vectors
    state_gates: Vectors
    word_scores: Vectors
    state_scores: Vectors
    score_bias: Vectors

    @classmethod
    def load(cls, directory: Path) -> Self:
        if not (directory / _DECODER_FILE).is_file():
            raise ValueError(
                f"the model has no {_DECODER_FILE}. Set model to one that the nested adapter trained"
            )
        with np.load(directory / _DECODER_FILE) as arrays:
            return cls(**arrays)

    def save(self, directory: Path) -> None:
        np.savez(
            directory / _DECODER_FILE, **{field.name: getattr(self, field.name) for field in fields(self)}
        )

    def __call__(self, vectors: Vectors, lengths: list[int]) -> list[list[Span]]:
        word_gates = vectors @ self.word_gates
        word_scores = vectors @ self.word_scores + self.score_bias
        sentence_count = len(lengths)
        length_array = np.array(lengths)
        sentence_starts = np.cumsum([0, *lengths])
        state = np.zeros((sentence_count, len(self.state_gates)), dtype=np.float32)
        beam = _Beam(
            sentence=np.arange(sentence_count),
            score=np.zeros(sentence_count),
            state=state,
            cell_state=state,
            stack=np.full((sentence_count, int(self.depth)), END_OF_WORD),
            parent=np.arange(sentence_count),
        )
        history = []
        for position in range(max(lengths, default=0)):
            active_rows = np.flatnonzero(length_array[beam.sentence] > position)
            word_indices = np.minimum(sentence_starts[:-1] + position, len(vectors) - 1)
            beam = self._decode_word(
                beam, active_rows, word_gates=word_gates[word_indices], word_scores=word_scores[word_indices]
            )
            history.append((beam.sentence, beam.stack.tolist(), beam.parent.tolist()))
        tags = self.tags.tolist()
        spans_by_sentence = []
        for sentence, length in enumerate(lengths):
            stacks = []
            row = history[length - 1][0].searchsorted(sentence) if length else 0
            for _, beam_stacks, parents in reversed(history[:length]):
                stacks.append([tags[tag] for tag in beam_stacks[row] if tag != END_OF_WORD])
                row = parents[row]
            spans_by_sentence.append(decode_stacks(stacks[::-1]))
        return spans_by_sentence

    def _decode_word(
        self, previous_beam: _Beam, active_rows: Ids, *, word_gates: Vectors, word_scores: Vectors
    ) -> _Beam:
        """Extend the `active_rows` of `previous_beam` by the tag stack of one word.

        `word_gates` and `word_scores` have one row for each sentence.
        """
        beam = previous_beam.select_rows(active_rows)._replace(parent=active_rows)
        beam.stack[:] = END_OF_WORD
        previous_tags = np.full(len(active_rows), END_OF_WORD)
        finished_beams = []
        min_scores = np.full(len(word_gates), -np.inf)
        is_begin_tag = self._is_begin_tag
        for depth in range(int(self.depth) + 1):
            beam = self._advance_lstm(beam, word_gates[beam.sentence] + self.tag_gates[previous_tags])
            scores = _log_softmax(word_scores[beam.sentence] + beam.state @ self.state_scores)
            scores = scores + beam.score[:, None]
            finished_beams.append(beam._replace(score=scores[:, END_OF_WORD]))
            np.maximum.at(min_scores, beam.sentence, scores[:, END_OF_WORD] - _PRUNING_MARGIN)
            if depth == self.depth:
                break
            rows, tags = np.nonzero(scores > min_scores[beam.sentence, None])
            # I-X must continue the previous word's entity at this depth, inside an entity that continues too.
            inside_tags = self._inside_tag_indices[previous_beam.stack[beam.parent[rows], depth]]
            is_continuation = (tags == inside_tags) & ~is_begin_tag[previous_tags[rows]]
            valid_indices = np.flatnonzero((tags != END_OF_WORD) & (is_begin_tag[tags] | is_continuation))
            if not len(valid_indices):
                break
            candidate_scores = scores[rows, tags]
            best_indices = _select_best_rows(
                beam.sentence[rows[valid_indices]], candidate_scores[valid_indices]
            )
            selected = valid_indices[best_indices]
            beam = beam.select_rows(rows[selected])._replace(score=candidate_scores[selected])
            previous_tags = tags[selected]
            beam.stack[:, depth] = previous_tags
        beam = _Beam._make(map(np.concatenate, zip(*finished_beams, strict=True)))
        best_rows = _select_best_rows(beam.sentence, beam.score)
        # The comparison is false for NaN, so every sentence keeps a hypothesis.
        is_pruned = beam.score[best_rows] < min_scores[beam.sentence[best_rows]]
        return beam.select_rows(best_rows[~is_pruned])

    def _advance_lstm(self, beam: _Beam, input_gates: Vectors) -> _Beam:
        gates = (input_gates + beam.state @ self.state_gates).reshape(len(input_gates), 4, -1)
        activations = _sigmoid(gates)  # torch's order: input, forget, candidate, output
        cell_state = activations[:, 1] * beam.cell_state + activations[:, 0] * np.tanh(gates[:, 2])
        return beam._replace(state=activations[:, 3] * np.tanh(cell_state), cell_state=cell_state)

    @cached_property
    def _inside_tag_indices(self) -> Ids:
        """Maps the index of B-X or I-X to the index of I-X, and END_OF_WORD to itself."""
        tags = self.tags.tolist()
        return np.array([END_OF_WORD, *(tags.index(f"I{tag[1:]}") for tag in tags[1:])])

    @cached_property
    def _is_begin_tag(self) -> NDArray[np.bool_]:
        return np.array([tag.startswith("B-") for tag in self.tags.tolist()])
