"""Ambiguous columns and pipes as inputs of `score`."""

import os
from contextlib import ExitStack

import pytest

from nlpbench import InputError, score_ner_files, score_summary_files


@pytest.mark.parametrize(
    ("gold", "predicted", "label_column", "predicted_column"),
    [
        ("Ann B-PER B-NP\nRome B-LOC B-NP\n", "Ann B-NP B-PER\nRome B-NP O\n", 2, 3),
        ("Ann B-NP B-PER\nRome B-NP B-LOC\n", "Ann B-PER O\nRome O O\n", None, 2),
    ],
)
def test_score_ner_files_rejects_shared_column_without_gold_labels(
    write, gold, predicted, label_column, predicted_column
):
    files = write("gold.conll", gold), write("predicted.conll", predicted)
    with pytest.raises(InputError, match=r"predicted\.conll: columns 2 and 3 .*--predicted-label-column"):
        score_ner_files(*files, label_column=label_column)
    result = score_ner_files(*files, label_column=label_column, predicted_label_column=predicted_column)
    assert result.headline.f1 == pytest.approx(200 / 3)


def test_score_ner_files_rejects_chunk_column_after_perfect_predictions(write):
    with pytest.raises(InputError, match="columns 2 and 3"):
        score_ner_files(write("gold.conll", "Ann B-PER\n"), write("predicted.conll", "Ann B-PER B-NP\n"))


def test_score_ner_files_scores_empty_predictions_after_copied_layer_as_zero(write):
    files = write("gold.conll", "Ann B-PER B-PER\n"), write("predicted.conll", "Ann B-PER O\n")
    assert score_ner_files(*files, label_column=3).headline.f1 == 0


@pytest.mark.parametrize("head_tags", ["B-PER O", "O B-PER", "B-LOC B-ORG"])
def test_score_ner_files_rejects_gold_columns_sharing_label_late_in_file(write, head_tags):
    path = write("gold.conll", f"Ann {head_tags}\n\n" * 2100 + "Ann B-PER B-PER\n")
    with pytest.raises(InputError, match="columns 2 and 3 hold the same kind of tags"):
        score_ner_files(path, path)


@pytest.fixture
def create_pipe():
    with ExitStack() as stack:

        def create_pipe(text):
            read_descriptor, write_descriptor = os.pipe()
            stack.callback(os.close, read_descriptor)
            with os.fdopen(write_descriptor, "w") as file:
                file.write(text)
            return f"/dev/fd/{read_descriptor}"

        yield create_pipe


@pytest.mark.parametrize("format", [None, "jsonl"])
def test_score_summary_files_reads_json_lines_from_pipe(write, create_pipe, format):
    reference = write("reference.jsonl", '{"headline": "Rain fell"}\n')
    predicted = create_pipe('{"headline": "Prices fell"}\n')
    assert score_summary_files(reference, predicted, format=format).headline.f1 == 50


def test_score_ner_files_reads_pipes(create_pipe):
    gold, predicted = create_pipe("Ann B-PER\nRome B-LOC\n"), create_pipe("Ann B-PER\nRome O\n")
    assert score_ner_files(gold, predicted).headline.recall == 50
    assert score_ner_files(create_pipe("Ann B-PER B-PER\nRome B-LOC O\n")).headline.recall == 50


def test_error_names_the_pipe_instead_of_its_copy(write, create_pipe):
    predicted = create_pipe('{"title": "Rain"}\n')
    with pytest.raises(InputError, match=f"^{predicted}, line 1: there is no field 'headline'"):
        score_summary_files(write("reference.txt", "Rain\n"), predicted)
