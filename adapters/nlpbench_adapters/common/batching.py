"""Groups sequences of similar length into batches, to limit padding."""

from collections.abc import Iterable, Sequence


def build_padded_batches(lengths: Sequence[int], call_cost: int, max_tokens: int) -> list[list[int]]:
    """Return inference batches of indices into `lengths`, longest sequence first.

    A batch ends when its padding would exceed `call_cost`, the fixed cost of a model call in tokens, or its
    padded size would exceed `max_tokens`.
    """
    batches: list[list[int]] = []
    width = padding = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        padding += width - lengths[index]
        if batches and padding <= call_cost and (len(batches[-1]) + 1) * width <= max_tokens:
            batches[-1].append(index)
        else:
            batches.append([index])
            width = lengths[index]
            padding = 0
    return batches


def build_token_batches(examples: Iterable[tuple[int, int, int]], max_tokens: int) -> list[list[int]]:
    """Return training batches of keys, each with a padded size of at most `max_tokens`.

    `examples` are `(source_length, target_length, key)` tuples in ascending order of `source_length`. An
    example that exceeds `max_tokens` forms a batch by itself.
    """
    batches: list[list[int]] = []
    max_target_length = 0
    for source_length, target_length, key in examples:
        max_target_length = max(max_target_length, target_length)
        if batches and (len(batches[-1]) + 1) * (source_length + max_target_length) <= max_tokens:
            batches[-1].append(key)
        else:
            batches.append([key])
            max_target_length = target_length
    return batches
