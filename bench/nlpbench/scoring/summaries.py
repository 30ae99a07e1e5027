"""Scores predicted summaries against their references, from strings or from files."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, repeat
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from nlpbench.metrics.base import Metric, MetricContext
from nlpbench.metrics.evaluation import Evaluation, collect_statistics, evaluate_metric
from nlpbench.metrics.registry import BUILT_IN_METRICS, create_metrics
from nlpbench.scoring.streams import spool_streams
from nlpbench.scoring.validation import validate_document_counts, validate_predicted_field
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.options import Format, ReadOptions
from nlpbench_corpora.formats.summaries import read_aligned_texts, validate_field_options
from nlpbench_corpora.languages import normalize_language
from nlpbench_corpora.scoring import ScoringOptions, VertOptions

_SEQUENCE_TYPES = (list, tuple)


def _are_valid_documents(references: Sequence[Any], predicted: Sequence[Any]) -> bool:
    texts = chain(predicted, chain.from_iterable(references))
    return all(references) and all(map(isinstance, texts, repeat(str)))


def build_scoring_options(
    *, stem: bool, max_bytes: int | None, measure: Literal["f1", "recall"], vert: VertOptions | None
) -> ScoringOptions:
    """Return the options of a command or an API call. Those that differ from the defaults are explicit."""
    defaults = ScoringOptions(stem=False)
    options = ScoringOptions(stem=stem, max_bytes=max_bytes, measure=measure, vert=vert or VertOptions())
    explicit_options = tuple(name for name, value in vars(options).items() if value != vars(defaults)[name])
    return replace(options, explicit_options=explicit_options)


def create_summary_metrics(
    names: Sequence[str], references: Sequence[Sequence[str]], *, language: str, options: ScoringOptions
) -> list[Metric]:
    """Create the metrics `names` for documents that have `references` but no source text."""
    context = MetricContext(
        language=language,
        options=options,
        reference_count=max(map(len, references), default=1),
        read_references=lambda: chain.from_iterable(references),
    )
    return create_metrics(names, "summarization", context, has_input=False)


def score_summaries(
    references: Sequence[str | Sequence[str]],
    predicted: Sequence[str],
    *,
    metric: str = "rouge-raw-full",
    stem: bool = False,
    max_bytes: int | None = None,
    measure: Literal["f1", "recall"] = "f1",
    language: str | None = None,
    vert: VertOptions | None = None,
    intervals: bool = True,
) -> Evaluation:
    """Score `predicted` with ROUGE-RAW, ROUGE, VERT or a plug-in metric.

    `references` has a string or a list of strings for each document. `stem`, `max_bytes` and `measure` apply
    to ROUGE. `language` selects VERT's default model and stop words, and must be English for ROUGE.
    """
    options = build_scoring_options(stem=stem, max_bytes=max_bytes, measure=measure, vert=vert)
    language = normalize_language(language or "und")
    if isinstance(references, str) or isinstance(predicted, str):
        raise InputError("references and predicted must be lists with one entry per document, not strings.")
    validate_document_counts(references, predicted)
    reference_lists: list[Any] = [
        texts if isinstance(texts, _SEQUENCE_TYPES) else (texts,) for texts in references
    ]
    if not _are_valid_documents(reference_lists, predicted):
        invalid_index = next(
            index
            for index, pair in enumerate(zip(reference_lists, predicted, strict=True))
            if not _are_valid_documents(pair[:1], pair[1:])
        )
        raise InputError(
            f"Document {invalid_index + 1} needs a summary and at least one reference, all of type str."
        )
    (summary_metric,) = create_summary_metrics([metric], reference_lists, language=language, options=options)
    samples = list(zip(repeat(None), reference_lists, predicted))
    return evaluate_metric(summary_metric, [collect_statistics(summary_metric, samples)], intervals)


def score_summary_files(
    references: str | PathLike[str] | Sequence[str | PathLike[str]],
    predicted: str | PathLike[str],
    *,
    field: str | None = None,
    predicted_field: str | None = None,
    encoding: str = "utf-8",
    format: Format | None = None,
    **options: Any,
) -> Evaluation:
    """Score files with one summary per line, as plain text or as `field` of a row.

    `field` defaults to `headline`. `options` are passed to `score_summaries`.
    """
    reference_files = [references] if isinstance(references, str | PathLike) else references
    read_options = ReadOptions(encoding, format, target=field)
    with spool_streams([Path(predicted), *map(Path, reference_files)]) as paths:
        validate_field_options(paths, read_options, predicted_field)
        articles = list(read_aligned_texts(paths, read_options, predicted_field))
        if (
            not predicted_field
            and reference_files
            and all(article.input == article.gold[0] for article in articles)
        ):
            validate_predicted_field(paths[1], paths[0], read_options)
    gold = [article.gold for article in articles]
    summaries = [article.input for article in articles]
    evaluation = score_summaries(gold, summaries, **options)
    metric_class = BUILT_IN_METRICS.get(evaluation.metric)
    if metric_class and (name := metric_class.select_comparison_metric([*chain.from_iterable(gold)])):
        options["metric"] = name
        script_evaluation = score_summaries(gold, summaries, **options)
        if script_evaluation.scores != evaluation.scores:
            return replace(evaluation, rouge_raw=script_evaluation)
    return evaluation
