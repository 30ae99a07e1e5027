"""Correlates each metric's document scores with human ratings."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf, isfinite
from os import PathLike
from pathlib import Path
from statistics import fmean

import numpy as np

from nlpbench.metrics.evaluation import collect_statistics, compute_document_scores
from nlpbench.metrics.rouge import detect_language
from nlpbench.scoring.summaries import build_scoring_options, create_summary_metrics
from nlpbench.stats.bootstrap import Floats
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.options import Format, ReadOptions
from nlpbench_corpora.formats.rows import Row, read_rows
from nlpbench_corpora.scoring import VertOptions

_MIN_RATING_COUNT = 3
_MAX_EXACT_TEST_SIZE = 7


@dataclass(frozen=True, kw_only=True)
class Correlation:
    """The coefficients and p-values are None if the scores or the ratings are constant, or too few."""

    metric: str
    signature: str
    documents: int
    """The number of summaries that were correlated."""
    omitted_documents: int = 0
    """The number of summaries that were left out, because their score is undefined."""
    pearson: float | None = None
    pearson_p: float | None = None
    spearman: float | None = None
    spearman_p: float | None = None


def _parse_row(row: Row, columns: Sequence[str]) -> tuple[list[str], str, float]:
    """Return the references, summary and rating. Columns such as reference2 hold further references."""
    reference_keys, summary_keys, rating_keys = (
        [key for key in row.fields if re.fullmatch(rf"{re.escape(name)}[ _]?\d*", key, re.IGNORECASE)]
        or [name]
        for name in columns
    )
    if len(summary_keys) > 1:
        raise row.create_error(
            f"the columns {', '.join(summary_keys)} all match {columns[1]!r}. Use one row per summary."
        )
    texts = [row.get_text(key) for key in reference_keys if str(row.get_required(key) or "").strip()]
    if not texts:
        raise row.create_error(f"there is no reference in the column {columns[0]!r}.")
    if not (summary := row.get_text(summary_keys[0])).strip():
        raise row.create_error(
            f"there is no summary in the column {columns[1]!r}. If this is a row of totals, remove it."
        )
    return texts, summary, fmean(_parse_rating(row, key) for key in rating_keys)


def _parse_rating(row: Row, key: str) -> float:
    text = str(row.get_required(key))
    with suppress(ValueError):
        if isfinite(number := float(text.replace(",", "."))):
            return number
    raise row.create_error(f"the rating {text!r} is not a number.")


def _compute_coefficients(scores: Floats, ratings: Floats) -> dict[str, float]:
    """Return the coefficient and p-value fields of `Correlation`, or `{}` if they are undefined."""
    from scipy import stats  # slow to import

    if len(scores) < _MIN_RATING_COUNT or not np.ptp(scores) or not np.ptp(ratings):
        return {}
    with warnings.catch_warnings(action="ignore"):
        # On a few ranks, Student's t would give a p-value as low as 0.
        method = stats.PermutationMethod(inf) if len(scores) <= _MAX_EXACT_TEST_SIZE else None
        pearson, pearson_p = map(float, stats.pearsonr(scores, ratings))
        ranks = stats.rankdata(scores), stats.rankdata(ratings)
        spearman, spearman_p = map(float, stats.pearsonr(*ranks, method=method))
    return {"pearson": pearson, "pearson_p": pearson_p, "spearman": spearman, "spearman_p": spearman_p}


def correlate(
    ratings: str | PathLike[str],
    *,
    metrics: Sequence[str] = (),
    columns: tuple[str, str, str] = ("reference", "summary", "rating"),
    stem: bool = False,
    max_bytes: int | None = None,
    language: str | None = None,
    vert: VertOptions | None = None,
    format: Format | None = None,
    encoding: str = "utf-8",
) -> list[Correlation]:
    """Return the Pearson and Spearman correlations of each metric's scores with the file `ratings`.

    `columns` names the reference, summary and rating columns. `score_summaries` describes the metric options.
    """
    rows = [_parse_row(row, columns) for row in read_rows(Path(ratings), ReadOptions(encoding, format))]
    human_ratings = [rating for _, _, rating in rows]
    if len(rows) < _MIN_RATING_COUNT or len(set(human_ratings)) == 1:
        raise InputError(
            f"{ratings}: a correlation needs at least {_MIN_RATING_COUNT} summaries and 2 distinct ratings, "
            f"but the file has {len(rows)} and {len(set(human_ratings))}."
        )
    references = [texts for texts, _, _ in rows]
    language = detect_language(language, (text for texts in references for text in texts))
    options = build_scoring_options(stem=stem, max_bytes=max_bytes, measure="f1", vert=vert)
    metric_names = metrics or ["rouge" if language == "en" else "rouge-raw-full", "vert"]
    samples = [(None, texts, summary) for texts, summary, _ in rows]
    results = []
    for metric in create_summary_metrics(metric_names, references, language=language, options=options):
        statistics = collect_statistics(metric, samples).columns
        for view in metric.views:
            scores = compute_document_scores(metric, statistics, view)
            label = metric.info.label if view == metric.views[0] else f"{metric.name}-{view}"
            is_defined = ~np.isnan(scores)
            results.append(
                Correlation(
                    metric=label,
                    signature=metric.signature,
                    documents=int(is_defined.sum()),
                    omitted_documents=int((~is_defined).sum()),
                    **_compute_coefficients(scores[is_defined], np.array(human_ratings)[is_defined]),
                )
            )
    return results
