"""Detects predicted labels that the corpus lacks, which would otherwise appear only as a low score."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from nlpbench.metrics.span_f import ConcatenatedSpans

# The span matches needed to suggest a rename to a gold label that the system also predicts.
_MIN_MATCH_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class LabelMismatch:
    predicted: list[str]
    gold: list[str]
    unknown: list[str]
    renames: dict[str, str]
    """Maps an unknown label to the gold label of at least half of its spans, if there is one."""

    def format_description(self) -> str:
        return (
            f"The system predicts labels that the corpus lacks: {', '.join(self.unknown)}. "
            f"System: {', '.join(self.predicted)}. Corpus: {', '.join(self.gold) or 'none'}."
        )

    def format_suite_advice(self) -> str:
        entries = ", ".join(
            f"{json.dumps(label)} = {json.dumps(self.renames.get(label, ''))}" for label in self.unknown
        )
        return f'Map them in the system\'s table, with "" to drop one: label_map = {{ {entries} }}'

    def format_option_advice(self) -> str:
        options = " ".join(f"--map {label}={self.renames.get(label, '')}" for label in self.unknown)
        return f"Map them, with nothing after = to drop one: {options}"


def get_identity_labels(label_map: Mapping[str, str]) -> list[str]:
    """Return the labels that `label_map` maps to themselves, to count them as errors without a warning."""
    return [label for label, target in label_map.items() if label == target]


def find_label_mismatch(spans: ConcatenatedSpans, allowed_labels: Collection[str]) -> LabelMismatch | None:
    """Find the predicted labels that are neither in `spans.gold` nor in `allowed_labels`."""
    gold_labels = {span[2] for span in spans.gold}
    predicted_counts = Counter([span[2] for span in spans.predicted])
    unknown = sorted(predicted_counts.keys() - gold_labels - set(allowed_labels))
    if not unknown:
        return None
    gold_labels_by_range: defaultdict[tuple[int, int], list[str]] = defaultdict(list)
    for start, end, label in spans.gold:
        gold_labels_by_range[start, end].append(label)
    match_counts: dict[str, Counter[str]] = {label: Counter() for label in unknown}
    for start, end, label in spans.predicted:
        if label in match_counts:
            match_counts[label].update(gold_labels_by_range[start, end])
    renames = {
        label: gold_label
        for label, counts in match_counts.items()
        for gold_label, count in counts.most_common(1)
        if count * 2 >= predicted_counts[label]
        and (count >= _MIN_MATCH_COUNT or gold_label not in predicted_counts)
    }
    return LabelMismatch(
        predicted=sorted(predicted_counts), gold=sorted(gold_labels), unknown=unknown, renames=renames
    )
