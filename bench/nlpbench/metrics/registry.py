"""Looks up metrics by name: the built-in ones first, then those of installed plug-ins."""

from collections.abc import Sequence

from nlpbench.metrics import plugins
from nlpbench.metrics.base import Metric, MetricContext, isolate_metric_call
from nlpbench.metrics.rouge import Rouge
from nlpbench.metrics.rouge_raw import RougeRaw, RougeRawFull
from nlpbench.metrics.span_f import SpanF
from nlpbench.metrics.vert.metric import Vert
from nlpbench_corpora.documents import TaskName
from nlpbench_corpora.errors import InputError, format_suggestion

_BUILT_IN_CLASSES: tuple[type[Metric], ...] = (
    SpanF,
    RougeRawFull,
    RougeRaw,
    Rouge,
    Vert,
)
BUILT_IN_METRICS = {metric_class.name: metric_class for metric_class in _BUILT_IN_CLASSES}


def get_built_in_metric_class(name: str) -> type[Metric]:
    """Return the class of the metric `name`, which a record holds without a description."""
    if name not in BUILT_IN_METRICS:
        raise InputError(f"A record has scores of the unknown metric {name!r}. Upgrade nlpbench to read it.")
    return BUILT_IN_METRICS[name]


def _resolve_metric(name: str) -> tuple[type[Metric], str | None]:
    """Return the metric's class and, for a plug-in, the signature of its code."""
    if name in BUILT_IN_METRICS:  # scanning the entry points would slow down every command
        return BUILT_IN_METRICS[name], None
    if plugin := plugins.load_plugin(name):
        return plugin
    names = [*BUILT_IN_METRICS, *plugins.list_plugin_names()]
    raise InputError(f"There is no metric {name!r}. {format_suggestion(name, names)}")


def _validate_options(metric_classes: Sequence[type[Metric]], option_names: Sequence[str]) -> None:
    for option in option_names:
        if not any(option in metric_class.option_names for metric_class in metric_classes):
            owners = [name for name, owner in BUILT_IN_METRICS.items() if option in owner.option_names]
            selected = ", ".join(metric_class.name for metric_class in metric_classes)
            raise InputError(
                f"The option {option} is for the metric {' or '.join(owners)}, not for {selected}. "
                "Remove the option, or select that metric."
            )


def create_metrics(
    names: Sequence[str], task: TaskName, context: MetricContext, *, has_input: bool = True
) -> list[Metric]:
    """Instantiate the metrics `names`. `has_input` tells whether the samples will hold their `input`.

    Raise InputError if a name is unknown, a metric does not apply, or no metric reads an explicit option.
    """
    resolved = list(map(_resolve_metric, names))
    _validate_options([metric_class for metric_class, _ in resolved], context.options.explicit_options)
    metrics = []
    for metric_class, code_signature in resolved:
        name = metric_class.name
        if task not in metric_class.tasks:
            raise InputError(f"The metric {name!r} is for {' and '.join(metric_class.tasks)}, not {task}.")
        if metric_class.reads_input and not has_input:
            raise InputError(
                f"The metric {name!r} needs the source text, which only `nlpbench run` supplies. List it in "
                "the `metrics` of a corpus. If it ignores the source, set reads_input = False in its class."
            )
        with isolate_metric_call(name, is_plugin=bool(code_signature)):
            metric = metric_class(context)
            if code_signature:
                plugins.validate_instance(metric)
                metric.is_plugin = True
                metric.signature += f"|{code_signature}"
        metrics.append(metric)
    return metrics
