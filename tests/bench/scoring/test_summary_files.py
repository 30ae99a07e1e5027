"""Shards, format detection and field options for summaries."""

import json

import pytest

from nlpbench import InputError, score_summary_files
from nlpbench.suite.loader import Suite
from tests.corpora import writers


def write_shard(project, name, headlines):
    rows = [{"text": f"{headline} More follows later.", "headline": headline} for headline in headlines]
    writers.write_rows(project.directory / name, rows)


def open_test_split(project, keys):
    project.write_suite(f"[corpora.news]\n{keys}")
    return Suite("nlpbench.toml").open_corpus("news").splits["test"]


def test_run_concatenates_shards(project):
    write_shard(project, "a.jsonl", ["Rain closed the pass.", "Ferries leave at noon."])
    write_shard(project, "b.jsonl", ["Prices rose in May.", "Shops open on Sunday."])
    write_shard(project, "c.csv", ["Roads are closed.", "Schools stay open."])
    project.write(
        "nlpbench.toml",
        'runs = 1\n[corpora.news]\nlanguage = "en"\ntest = ["a.jsonl", "b.jsonl", "c.csv"]\n'
        '[systems.first]\nadapter = "first"\ncorpora = ["news"]',
    )
    (row,) = project.run().rows
    assert (row.score, row.documents) == (100, 6)
    assert "|refs:1|" in row.signature


@pytest.mark.parametrize("names", [["a.jsonl", "other.jsonl"], ["other.jsonl", "a.jsonl"]])
def test_split_rejects_shard_with_different_field_names(project, names):
    write_shard(project, "a.jsonl", ["Rain fell."])
    writers.write_rows(project.directory / "other.jsonl", [{"text": "Prices rose.", "title": "Prices"}])
    with pytest.raises(InputError, match=r"other\.jsonl, line 1: there is no field 'headline'"):
        list(open_test_split(project, f"test = {json.dumps(names)}"))


def test_split_rejects_empty_shard(project):
    write_shard(project, "a.jsonl", ["Rain fell."])
    project.write("b.jsonl", "")
    with pytest.raises(InputError, match=r"b\.jsonl: the file holds no documents"):
        list(open_test_split(project, 'test = ["a.jsonl", "b.jsonl"]'))


def test_split_aligns_input_rows_with_reference_rows(project):
    writers.write_rows(project.directory / "inputs.jsonl", [{"text": "Rain fell."}])
    writers.write_rows(project.directory / "references.jsonl", [{"headline": "Rain"}])
    split = open_test_split(project, 'test = ["inputs.jsonl", "references.jsonl"]')
    assert list(split) == [("Rain fell.", ["Rain"], 1)]


@pytest.mark.parametrize("suffix", [".jsonlines", ".txt", ".out", ""])
@pytest.mark.parametrize("field", ["headline", None])
def test_score_summary_files_detects_json_lines_with_any_suffix(write, suffix, field):
    reference = write(f"reference{suffix}", '\ufeff{"id": 1, "headline": "Rain fell"}\n')
    predicted = write(f"predicted{suffix}", '{"id": 1, "headline": "Prices fell"}\n')
    assert score_summary_files(reference, predicted, field=field, metric="rouge").headline.f1 == 50


@pytest.mark.parametrize("indent", [None, 2])
def test_score_summary_files_rejects_json_array(write, indent):
    path = write("predicted.out", json.dumps([{"headline": "Rain fell"}], indent=indent))
    with pytest.raises(InputError, match=r"predicted\.out, line 1: .*JSON"):
        score_summary_files(path, path)


def test_score_summary_files_reads_single_json_line_as_plain_text(write):
    predicted = write("predicted.txt", '{"summary": "a"}\nb\nc\n')
    assert score_summary_files(predicted, predicted).documents == 3


@pytest.mark.parametrize("option", ["field", "predicted_field"])
def test_score_summary_files_rejects_field_for_plain_text(write, option):
    path = write("table.dat", "id,title\n1,Rain fell\n")
    with pytest.raises(InputError, match=r"table\.dat: --.*field title does not apply to plain text"):
        score_summary_files(path, path, **{option: "title"})
    assert score_summary_files(path, path, field="title", format="csv").documents == 1


@pytest.mark.parametrize(
    "key", ['target = "title"', "label_column = 2", 'offsets = "utf-16"', 'rules = "cnec2.0"']
)
def test_suite_rejects_inapplicable_keys(project, key):
    project.write("inputs.txt", "Rain fell all day.\n")
    project.write("references.txt", "Rain\n")
    with pytest.raises(InputError, match=rf"corpora\.news: {key.split()[0]} (applies to|is for) "):
        open_test_split(project, f'test = ["inputs.txt", "references.txt"]\n{key}')


def test_score_summary_files_keeps_alignment_with_empty_lines_and_unicode_separators(write):
    references = write("references.txt", "one\ntwo\na\u2028b\x85c\x0cd\nlast\n\n \n")
    predicted = write("predicted.txt", "one\n\na\u2028b\x85c\x0cd\nlast")
    result = score_summary_files(references, predicted)
    assert (result.documents, result.headline.f1) == (4, 75)


def test_score_summary_files_rejects_different_line_counts(write):
    with pytest.raises(InputError, match=r"short\.txt has no text number 2, but .*long\.txt has"):
        score_summary_files(write("long.txt", "a\nb\n"), write("short.txt", "a\n"))
