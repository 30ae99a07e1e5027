"""Writes an HTML page of each system's errors on its test splits."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby, islice
from math import isnan
from pathlib import Path
from typing import Any

from nlpbench.analysis.errors.classification import (
    ERROR_KINDS,
    compute_confusion_matrix,
    match_spans,
    split_into_segments,
)
from nlpbench.console.progress import ProgressReporter
from nlpbench.host.errors import CellError
from nlpbench.host.locks import lock_machine
from nlpbench.metrics.evaluation import compute_document_scores
from nlpbench.reports.formatting import format_score
from nlpbench.reports.render.html import render_template
from nlpbench.runner.cell import Cell
from nlpbench.runner.executor import LocalExecutor
from nlpbench.runner.pipeline import Pipeline
from nlpbench.runner.plan import Plan, PlanOptions
from nlpbench.runner.quality import QualityResult
from nlpbench.suite.loader import Suite
from nlpbench_corpora.cnec import filter_scored_spans
from nlpbench_corpora.documents import Article
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.util.atomic_writes import write_atomically
from nlpbench_corpora.util.directories import get_cache_directory
from nlpbench_corpora.util.hashing import compute_digest


def explore_errors(
    source: str | os.PathLike[str] | None,
    *,
    only: Sequence[str] = (),
    limit: int,
    output_path: Path | None = None,
) -> Path:
    """Write the page for the suite `source` and return its path, which defaults to a file in the cache.

    `only` has globs that select cells. `limit` is the maximum number of documents in each section.
    """
    suite = Suite(source)
    if output_path is None:
        suite_digest = compute_digest(str(suite.directory))[:8]
        output_path = get_cache_directory() / "errors" / suite_digest / f"{suite.name}.html"
    _validate_output_path(output_path)
    reporter = ProgressReporter(quiet=False)
    plan = Plan(suite, PlanOptions(devices=["cpu"], only=only))
    # The first variant of a sweep has the most threads, and a run has cached its predictions.
    specs = [
        next(group) for _, group in groupby(plan.specs, lambda spec: (spec.system.name, spec.corpus_name))
    ]
    pipeline = Pipeline(LocalExecutor(reporter))
    tagger_views = []
    summarizer_results = defaultdict(list)
    with lock_machine(reporter):
        for spec in specs:
            try:
                cell = plan.create_runnable_cell(spec, seed_count=1)
                result = pipeline.score_cell(cell).quality
            except CellError as error:
                reporter.print_message(f"Skipped {spec.title}: {error}")
                continue
            for split in cell.corpus.test_splits:
                if cell.task.has_entities:
                    tagger_views.append(_build_tagger_view(cell, result, split=split, limit=limit))
                else:
                    summarizer_results[cell.corpus.name, split].append((cell, result))
    if not tagger_views and not summarizer_results:
        raise InputError(
            f"No selected system of the suite {suite.name} could be run. See the messages above."
        )
    summary_views = [
        _build_summary_view(results, split=split, limit=limit)
        for (_, split), results in summarizer_results.items()
    ]
    page = render_template(
        "errors.html",
        title="Errors",
        kinds=ERROR_KINDS,
        tagger_views=tagger_views,
        summary_views=summary_views,
    )
    write_atomically(output_path, page)
    return output_path


def _validate_output_path(output_path: Path) -> None:
    for directory in output_path.resolve().parents:
        if any((directory / name).is_file() for name in ("leaderboard.md", "hardware.md")):
            raise InputError(
                f"The page holds corpus text, but {output_path} is inside the results directory {directory}, "
                "which may be published. Set --out to a path outside it."
            )


def _build_tagger_view(cell: Cell, result: QualityResult, *, split: str, limit: int) -> dict[str, Any]:
    all_matches = []
    sentence_views = []
    error_document_count = 0
    rules = cell.corpus.rules
    for sentence, output in zip(cell.corpus.splits[split], result.outputs[split], strict=True):
        assert not isinstance(sentence, Article)
        matches = match_spans(filter_scored_spans(sentence.gold, rules), filter_scored_spans(output, rules))
        all_matches += matches
        kinds = [kind for kind in ERROR_KINDS if any(match.kind == kind for match in matches)]
        if not kinds:
            continue
        error_document_count += 1
        if error_document_count <= limit:
            gold = [(match.gold, match.kind) for match in matches if match.gold]
            predicted = [(match.predicted, match.kind) for match in matches if match.predicted]
            sentence_views.append(
                {
                    "line": sentence.line,
                    "kinds": kinds,
                    "gold": split_into_segments(sentence, gold),
                    "predicted": split_into_segments(sentence, predicted),
                }
            )
    confusion_matrix = compute_confusion_matrix(all_matches)
    return {
        "title": f"{cell.spec.title}, {split}",
        "counts": Counter(match.kind for match in all_matches),
        "confusion": confusion_matrix,
        "labels": [*sorted({label for pair in confusion_matrix for label in pair if label}), None],
        "error_document_count": error_document_count,
        "document_unit": cell.task.document_unit,
        "sentences": sentence_views,
    }


def _build_summary_view(
    results: list[tuple[Cell, QualityResult]], *, split: str, limit: int
) -> dict[str, Any]:
    first_cell, _ = results[0]
    corpus = first_cell.corpus
    metric = first_cell.metrics[0]
    systems = [
        (
            cell.system.name,
            result.outputs[split],
            compute_document_scores(metric, result.splits[split].metrics[0].seeds[0].statistics),
        )
        for cell, result in results
    ]

    def format_document_score(score: float) -> str:
        return format_score(None if isnan(score) else score, max(metric.decimals - 2, 0))

    articles = [
        (
            article,
            [
                (name, outputs[index], format_document_score(scores[index]))
                for name, outputs, scores in systems
            ],
        )
        for index, article in enumerate(islice(corpus.splits[split], limit))
    ]
    return {
        "title": f"{corpus.name}, {split}",
        "metric": metric.name,
        "article_count": len(systems[0][1]),
        "articles": articles,
    }
