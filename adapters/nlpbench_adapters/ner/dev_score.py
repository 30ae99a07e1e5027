"""The span F-score on the dev split, by which the taggers select a checkpoint."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from nlpbench_adapters.protocol import TaggedSentences
from nlpbench_corpora.documents import Span

_BATCH_SIZE = 256


def compute_f_score(pairs: Iterable[tuple[list[Span], list[Span]]]) -> float:
    """Return the micro-averaged F1, in percent, of `pairs` of gold and predicted spans."""
    correct_count = span_count = 0
    for gold, predicted in pairs:
        correct_count += len(set(gold) & set(predicted))
        span_count += len(set(gold)) + len(set(predicted))
    return 200 * correct_count / span_count if span_count else 0.0


def compute_dev_f_score(
    predict: Callable[[list[list[str]]], Iterable[list[Span]]], dev: TaggedSentences
) -> float:
    def generate_pairs() -> Iterator[tuple[list[Span], list[Span]]]:
        examples = iter(dev)
        while batch := list(islice(examples, _BATCH_SIZE)):
            yield from zip((gold for _, gold in batch), predict([tokens for tokens, _ in batch]), strict=True)

    return compute_f_score(generate_pairs())
