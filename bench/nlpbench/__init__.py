"""Quality, speed and memory benchmarks for named entity recognizers and summarizers."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nlpbench.analysis.correlation import correlate
    from nlpbench.api import RunResult, run
    from nlpbench.gate.api import calibrate, check
    from nlpbench.metrics.base import MeanMetric, Metric, MetricContext, Statistics
    from nlpbench.metrics.evaluation import Evaluation
    from nlpbench.metrics.scores import Score
    from nlpbench.scoring.entities import score_ner_files, score_spans, score_tags
    from nlpbench.scoring.summaries import score_summaries, score_summary_files
    from nlpbench_corpora.errors import InputError
    from nlpbench_corpora.scoring import VertOptions

__all__ = [
    "Evaluation",
    "InputError",
    "MeanMetric",
    "Metric",
    "MetricContext",
    "RunResult",
    "Score",
    "Statistics",
    "VertOptions",
    "calibrate",
    "check",
    "correlate",
    "run",
    "score_ner_files",
    "score_spans",
    "score_summaries",
    "score_summary_files",
    "score_tags",
]

_MODULE_NAMES = {
    "Evaluation": "nlpbench.metrics.evaluation",
    "InputError": "nlpbench_corpora.errors",
    "RunResult": "nlpbench.api",
    "Score": "nlpbench.metrics.scores",
    "calibrate": "nlpbench.gate.api",
    "check": "nlpbench.gate.api",
    "correlate": "nlpbench.analysis.correlation",
    "run": "nlpbench.api",
    "VertOptions": "nlpbench_corpora.scoring",
    **dict.fromkeys(("MeanMetric", "Metric", "MetricContext", "Statistics"), "nlpbench.metrics.base"),
    **dict.fromkeys(("score_ner_files", "score_spans", "score_tags"), "nlpbench.scoring.entities"),
    **dict.fromkeys(("score_summaries", "score_summary_files"), "nlpbench.scoring.summaries"),
}


def __getattr__(name: str) -> object:
    # Lazy, because every worker imports this package, and NumPy would count toward its measured memory.
    if name not in __all__:
        raise AttributeError(f"module 'nlpbench' has no attribute {name!r}")
    return getattr(import_module(_MODULE_NAMES[name]), name)
