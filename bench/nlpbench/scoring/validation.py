"""Validation of gold and predicted inputs that entity and summary scoring share."""

from collections.abc import Sized
from pathlib import Path

from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.options import ReadOptions
from nlpbench_corpora.formats.rows import detect_row_format, read_rows


def validate_document_counts(gold: Sized, predicted: Sized) -> None:
    if len(gold) != len(predicted):
        raise InputError(f"There are {len(gold)} gold documents and {len(predicted)} predicted ones.")


def validate_predicted_field(
    gold_path: Path, predicted_path: Path, options: ReadOptions, *, scored_field: str = ""
) -> None:
    """Raise InputError if another field of `predicted_path` than `scored_field` may hold the predictions.

    Call this if all predictions equal the gold: users often add a field of predictions to the gold rows.
    """

    def read_field_names(path: Path) -> set[str]:
        first_row = next(read_rows(path, options), None) if detect_row_format(path, ReadOptions()) else None
        return {name.lower() for name in first_row.fields} if first_row else set()

    predicted_fields = read_field_names(predicted_path) - {scored_field.lower()}
    gold_fields = read_field_names(gold_path)
    candidates = sorted(
        name
        for name in predicted_fields
        if name.startswith("pred") or (gold_fields and name not in gold_fields)
    )
    if candidates:
        raise InputError(
            f"{predicted_path}: the scored field is identical to the gold, and the file also has "
            f"{', '.join(candidates)}. Select the field of the predictions with --predicted-field."
        )
