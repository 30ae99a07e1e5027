"""The task of named entity recognition, on tokenized sentences or on raw text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from nlpbench.metrics.base import Metric, MetricContext, Sample
from nlpbench.metrics.labels import find_label_mismatch, get_identity_labels
from nlpbench.metrics.registry import create_metrics
from nlpbench.metrics.span_f import ConcatenatedSpans, SpanF
from nlpbench.tasks.base import LabelMismatchError, OutputError, Task, get_type_name
from nlpbench_adapters.ner.flat import flatten_spans
from nlpbench_adapters.ner.raw_text import Segmenter
from nlpbench_corpora.cnec import (
    CONTAINER_PARTS,
    CONTAINERS,
    SCORED_TAGS,
    filter_scored_spans,
    validate_cnec_tags,
)
from nlpbench_corpora.corpus import Corpus, Split
from nlpbench_corpora.documents import Document, RawText, Sentence, Span, get_document_text, map_labels
from nlpbench_corpora.errors import InputError

# A run of letters, a run of digits, or a symbol. No word tokenizer splits these further.
_MINIMAL_TOKEN = re.compile(r"[^\W\d_]+|\d+|\S")


class Ner(Task):
    name = "ner"
    default_metrics = (SpanF.name,)
    has_entities = True
    accepts_label_map = True

    def __init__(self, corpus: Corpus) -> None:
        super().__init__(corpus)
        for name, split in corpus.splits.items():
            # The dev split is timed, so it must have the document unit of the test split.
            if name != "train" and split.content.is_raw != corpus.is_raw:
                raise InputError(
                    f"Of {split.files[0]} and {corpus.splits['test'].files[0]}, one is raw text and the "
                    "other is tokenized. Only the train split may differ from the test split in this."
                )

    @property
    def container_parts(self) -> Mapping[str, str]:
        return CONTAINER_PARTS if self.corpus.rules else {}

    @property
    def metric_names(self) -> Sequence[str]:
        return list(dict.fromkeys([*self.default_metrics, *self.corpus.scoring.metrics]))

    def _create_metrics(self) -> list[Metric]:
        corpus = self.corpus
        if corpus.rules:
            validate_cnec_tags(corpus.splits["test"].content.label_counts, "The test split")
        for name in corpus.test_splits:
            split = corpus.splits[name]
            if not split.content.label_counts:
                raise InputError(
                    f"{split.files[0]}: the {name} split has no entities, so every system would score 0. If "
                    "they are in another column or field, set label_column or target in the corpus table."
                )
        context = MetricContext(
            language=corpus.language, options=corpus.scoring, rules=corpus.rules, is_raw_text=corpus.is_raw
        )
        return create_metrics(self.metric_names, self.name, context)

    def generate_examples(self, split: Split, nested: bool) -> Iterator[tuple[Any, Any]]:
        rules = self.corpus.rules
        for tokens, gold in self._generate_sentences(split):
            spans = filter_scored_spans(gold, rules)
            yield tokens, spans if nested else flatten_spans(spans, CONTAINERS if rules else ())

    def _generate_sentences(self, split: Split) -> Iterator[tuple[list[str], list[Span]]]:
        segmenter = Segmenter(self.corpus.language) if split.content.is_raw else None
        for document in split:
            if isinstance(document, Sentence):
                yield document.input, document.gold
            else:
                assert segmenter
                assert isinstance(document, RawText)
                yield from segmenter.align(document.input, document.gold).examples

    def validate_output(self, input: Any, output: Any) -> list[Span]:
        if not isinstance(output, list):
            raise OutputError(f"expected a list of (start, end, label), got {get_type_name(output)}")
        for span in output:
            if not isinstance(span, list) or list(map(type, span)) != [int, int, str] or not span[2]:
                is_list = isinstance(span, list)
                types = f"({', '.join(map(get_type_name, span))})" if is_list else get_type_name(span)
                raise OutputError(
                    f"a span must be (start, end, label) with a label that is not empty, got {types}"
                )
            if not 0 <= span[0] < span[1] <= len(input):
                raise OutputError(
                    f"the span ({span[0]}, {span[1]}) does not fit a sentence of {len(input)} tokens; "
                    "spans count tokens from 0, and the end is exclusive"
                )
        return sorted({(start, end, label) for start, end, label in output})

    def format_output(self, document: Document, output: Any) -> str:
        entities = [f"{get_document_text(document, start, end)} ({label})" for start, end, label in output]
        return ", ".join(entities) or "none"

    def format_gold(self, document: Document) -> str:
        return self.format_output(document, document.gold)

    def apply_label_map(self, outputs: list[Any], label_map: Mapping[str, str]) -> list[Any]:
        return [map_labels(spans, label_map) for spans in outputs] if label_map else outputs

    def validate_predicted_labels(
        self,
        split_name: str,
        samples: Sequence[Sample],
        *,
        label_map: Mapping[str, str],
        used_splits: Iterable[str],
    ) -> list[str]:
        splits = self.corpus.splits
        allowed_labels = {label for name in used_splits for label in splits[name].content.label_counts}
        allowed_labels.update(SCORED_TAGS.get(self.corpus.rules or "", ()), get_identity_labels(label_map))
        spans = ConcatenatedSpans.from_pairs([sample[1:] for sample in samples])
        mismatch = find_label_mismatch(spans, allowed_labels)
        if mismatch is None:
            return []
        words = {
            word
            for document in splits[split_name]
            for word in _MINIMAL_TOKEN.findall(get_document_text(document))
        }
        quoted = [label for label in mismatch.unknown if words.issuperset(_MINIMAL_TOKEN.findall(label))]
        if len(quoted) > max(2, len(mismatch.unknown) / 2):  # corpus text must not be written to a record
            raise OutputError("predict gave words of the text as labels. A span is (start, end, label)")
        message = f"{mismatch.format_description()} {mismatch.format_suite_advice()}"
        if mismatch.renames:
            raise LabelMismatchError(message)
        return [message]
