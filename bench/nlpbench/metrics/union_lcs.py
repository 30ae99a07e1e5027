"""The hits of summary-level ROUGE-L (Lin 2004, section 3.2), by a bit-parallel longest common subsequence.

Each reference token is one bit of an integer. A zero bit between sentences absorbs the carry of the
addition, so one pass over a predicted sentence fills the LCS tables of all the reference sentences.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

Sentences = Sequence[Sequence[str]]


def count_union_lcs_hits(predicted: Sentences, reference: Sentences) -> int:
    """Count the `reference` tokens on an LCS with any `predicted` sentence, clipped to their count there."""
    token_masks: dict[str, int] = {}
    sentence_masks = []
    bit = 1
    for sentence in reference:
        first_bit = bit
        for token in sentence:
            token_masks[token] = token_masks.get(token, 0) | bit
            bit <<= 1
        sentence_masks.append(bit - first_bit)
        bit <<= 1
    reference_mask = sum(sentence_masks)

    union = 0
    for sentence in predicted:
        columns = _compute_columns(sentence, token_masks, reference_mask)
        for sentence_mask in sentence_masks:
            union |= _backtrack_lcs(columns, sentence_mask)
    shared_counts = Counter(filter(token_masks.__contains__, chain.from_iterable(predicted)))
    return sum(
        [min(count, (union & token_masks[token]).bit_count()) for token, count in shared_counts.items()]
    )


def _compute_columns(
    sentence: Sequence[str], token_masks: Mapping[str, int], reference_mask: int
) -> list[tuple[int, int]]:
    """Return `(matches, stops)` for each column of the LCS table, the last column first.

    `stops` has the rows at which backtracking leaves the column: those that match its token, and those
    where the LCS length increases. Consecutive tokens without a match share one column.
    """
    columns = []
    unchanged_rows = reference_mask
    previous_matches = None
    for matches in map(token_masks.get, sentence):
        if matches:
            candidates = unchanged_rows & matches
            unchanged_rows = ((unchanged_rows + candidates) | (unchanged_rows - candidates)) & reference_mask
            columns.append((matches, matches | (reference_mask ^ unchanged_rows)))
        elif previous_matches:
            columns.append((0, reference_mask ^ unchanged_rows))
        previous_matches = matches
    return columns[::-1]


def _backtrack_lcs(columns: Sequence[tuple[int, int]], remaining_rows: int) -> int:
    """Return the rows of one LCS. Ties drop the reference token, as in ROUGE-1.5.5."""
    lcs_rows = 0
    for matches, stops in columns:
        row_number = (stops & remaining_rows).bit_length()
        if not row_number:
            break
        bit = 1 << (row_number - 1)
        remaining_rows &= bit - 1
        if matches & bit:
            lcs_rows |= bit
        else:
            remaining_rows |= bit
    return lcs_rows
