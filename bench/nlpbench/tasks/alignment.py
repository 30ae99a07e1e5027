"""Counts the gold entities of raw text that are off token boundaries, which no token tagger can predict."""

from collections.abc import Iterable, Iterator
from importlib import metadata
from typing import NamedTuple

from nlpbench_adapters.ner.raw_text import Segmenter
from nlpbench_corpora.corpus import TEST_SPLITS, Corpus
from nlpbench_corpora.documents import RawText
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.util.file_cache import get_or_compute

_MIN_ENTITY_COUNT = 10


def is_mostly_misaligned(misaligned_count: int, entity_count: int) -> bool:
    """Whether so many entities are off the boundaries that their offsets must be wrong."""
    return 2 * misaligned_count > entity_count >= _MIN_ENTITY_COUNT


class UnreachableEntities(NamedTuple):
    entities: int
    first_line: int | None


def count_unreachable_entities(corpus: Corpus, split_name: str) -> UnreachableEntities:
    split = corpus.splits[split_name]
    if not split.content.is_raw:
        return UnreachableEntities(0, None)

    def count_entities() -> UnreachableEntities:
        segmenter = Segmenter(corpus.language)
        entity_count = 0
        first_line = None
        for document in split:
            if isinstance(document, RawText) and document.gold:
                entity_count += len(segmenter.align(document.input, document.gold).unreachable)
                first_line = first_line or (document.line if entity_count else None)
        return UnreachableEntities(entity_count, first_line)

    cache_key = [
        "unreachable",
        split.content.fingerprint,
        corpus.language,
        metadata.version("ufal.morphodita"),
    ]
    return UnreachableEntities(*get_or_compute(cache_key, split.files, count_entities))


def generate_alignment_warnings(corpus: Corpus, splits: Iterable[str]) -> Iterator[str]:
    """Yield warnings about `splits`. Raise InputError if most entities of a split are misaligned."""
    for name in splits:
        if count := corpus.splits[name].content.unannotated_document_count:
            yield f"Documents with missing annotation, left out of {corpus.name} ({name}): {count:,}."
        entity_count, first_line = count_unreachable_entities(corpus, name)
        total = sum(corpus.splits[name].content.label_counts.values())
        description = (
            f"{entity_count:,} of the {total:,} entities in the {name} split of {corpus.name} do not "
            f"fall on the token boundaries of one sentence, the first at line {first_line}."
        )
        if is_mostly_misaligned(entity_count, total):
            raise InputError(
                f"{corpus.splits[name].files[0]}: {description} Offsets must count Unicode characters "
                "from 0, with an exclusive end. For other conventions, set offsets in the corpus table, for "
                "example to 'utf-16'. For a script without spaces, give tokens and tags."
            )
        if entity_count:
            consequence = (
                "They count as missed." if name in TEST_SPLITS else "Training left out their sentences."
            )
            hint = " Setting the corpus's language may help." if corpus.language == "und" else ""
            yield f"{description} {consequence}{hint}"
