"""Loads and validates the metrics of the entry point group `nlpbench.metrics`."""

from collections.abc import Callable
from math import isnan
from numbers import Real
from typing import Any, get_args

from nlpbench.metrics.base import Metric, MetricError, isolate_metric_call
from nlpbench.metrics.code_digest import compute_code_digest
from nlpbench.metrics.evaluation import RESERVED_VIEW_NAMES
from nlpbench.metrics.scores import Measure
from nlpbench_corpora.documents import TaskName

ENTRY_POINT_GROUP = "nlpbench.metrics"


def _is_name_sequence(value: Any) -> bool:
    return (
        isinstance(value, tuple | list)
        and all(isinstance(name, str) and name for name in value)
        and len(set(value)) == len(value)
    )


def _is_bound(value: Any) -> bool:
    return value is None or (isinstance(value, Real) and not isnan(value))


# Maps each class attribute to a description of its valid values, and a predicate for them.
_ATTRIBUTE_RULES: dict[str, tuple[str, Callable[[Any], object]]] = {
    "tasks": (
        f"a tuple with one or more of {get_args(TaskName)}",
        lambda value: _is_name_sequence(value) and value and set(value) <= set(get_args(TaskName)),
    ),
    "views": (
        f"a tuple of one or more distinct names other than {RESERVED_VIEW_NAMES}",
        lambda value: _is_name_sequence(value) and value and set(value).isdisjoint(RESERVED_VIEW_NAMES),
    ),
    "option_names": ("a tuple of distinct names", _is_name_sequence),
    "reads_input": ("True or False", lambda value: isinstance(value, bool)),
    "higher_is_better": ("True or False", lambda value: isinstance(value, bool)),
    "minimum": ("a number or None", _is_bound),
    "maximum": ("a number or None", _is_bound),
    "decimals": ("a non-negative integer", lambda value: type(value) is int and value >= 0),
}


def list_plugin_names() -> list[str]:
    from importlib.metadata import entry_points  # slow to import

    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def load_plugin(name: str) -> tuple[type[Metric], str] | None:
    """Return the class of the plug-in `name` and the signature of its code, or None if there is none."""
    from importlib.metadata import entry_points  # slow to import

    matches = {entry.value: entry for entry in entry_points(group=ENTRY_POINT_GROUP, name=name)}
    if not matches:
        return None
    if len(matches) > 1:
        raise MetricError(name, f"has several entry points: {', '.join(sorted(matches))}. Uninstall one.")
    (entry_point,) = matches.values()
    with isolate_metric_call(name, is_plugin=True):
        metric_class = entry_point.load()
        if not (isinstance(metric_class, type) and issubclass(metric_class, Metric)):
            raise MetricError(name, f"must subclass nlpbench.Metric, but {entry_point.value} does not.")
        if getattr(metric_class, "name", None) != name:
            raise MetricError(
                name, f"must set name = {name!r} in {entry_point.value}, as its entry point does."
            )
        _validate_class(metric_class)
        package = f"{entry_point.dist.name}-{entry_point.dist.version}" if entry_point.dist else "unknown"
        return metric_class, f"package:{package}|code:{compute_code_digest(metric_class)[:8]}"


def _validate_class(metric_class: type[Metric]) -> None:
    name = metric_class.name
    for attribute, (description, is_valid) in _ATTRIBUTE_RULES.items():
        if not is_valid(value := getattr(metric_class, attribute)):
            raise MetricError(name, f"must set {attribute} to {description}, not {value!r}.")
    minimum, maximum = metric_class.get_range()
    if minimum >= maximum:
        raise MetricError(name, f"must have minimum < maximum, but its range is [{minimum}, {maximum}].")


def validate_instance(metric: Metric) -> None:
    """Raise MetricError if the `__init__` of a plug-in left `metric` in an invalid state."""
    name = type(metric).name
    if not (hasattr(metric, "context") and hasattr(metric, "signature")):
        raise MetricError(name, "must call super().__init__(context) in its __init__.")
    for attribute in ("name", "version", *_ATTRIBUTE_RULES):
        if getattr(metric, attribute) != getattr(type(metric), attribute):
            raise MetricError(name, f"must set {attribute} in its class body, not on the instance.")
    if metric.measure not in get_args(Measure):
        raise MetricError(name, f"must set measure to one of {get_args(Measure)}, not {metric.measure!r}.")
