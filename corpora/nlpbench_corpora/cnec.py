"""The entity tags that are scored in each version of the Czech Named Entity Corpus (CNEC)."""

from collections.abc import Collection, Iterable

from nlpbench_corpora.documents import Span
from nlpbench_corpora.errors import InputError

CONTAINERS = frozenset("ACPT")

CONTAINER_PARTS = {"P": "p", "T": "t"}
"""Maps each container that wraps adjacent entities to the first letter of those entities' tags."""

_COMMON_TAGS = CONTAINERS | {
    *("ah", "at", "az"),
    *("g_", "gc", "gh", "gl", "gq", "gr", "gs", "gt", "gu"),
    *("i_", "ia", "ic", "if", "io"),
    "mn",
    *("o_", "oa", "oe", "om", "op", "or"),
    *("p_", "pc", "pd", "pf", "pm", "pp", "ps"),
    *("td", "tf", "th", "tm", "ty"),
}

SCORED_TAGS = {
    "cnec1.0": _COMMON_TAGS | {"gp", "mr", "mt", "oc", "pb", "ti"},
    "cnec2.0": _COMMON_TAGS | {"me", "mi", "ms", "n_", "na", "nb", "nc", "ni", "no", "ns"},
}


def filter_scored_spans(spans: Iterable[Span], rules: str | None) -> list[Span]:
    """Return the `spans` whose label is in `SCORED_TAGS[rules]`, or all of them if `rules` is None."""
    return [span for span in spans if span[2] in SCORED_TAGS[rules]] if rules else list(spans)


def validate_cnec_tags(labels: Collection[str], subject: str) -> None:
    """Raise InputError if `labels` belong to another tag set, most of which CNEC's rules silently drop.

    `subject` names the source of `labels` at the start of the message.
    """
    non_cnec_labels = sorted(label for label in labels if label[0].isupper() and label not in CONTAINERS)
    if non_cnec_labels and all(tags.isdisjoint(set(labels) - CONTAINERS) for tags in SCORED_TAGS.values()):
        raise InputError(
            f"{subject} has the labels {', '.join(non_cnec_labels)}, which CNEC's rules would drop. "
            "The rules apply to two-letter tags such as pf and gu; extended CNEC is scored without them."
        )
