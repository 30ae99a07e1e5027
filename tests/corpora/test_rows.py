"""The readers of JSON Lines, CSV, TSV, Parquet and DocBin files."""

import json

import pyarrow.parquet
import pytest

from nlpbench import InputError, score_ner_files, score_summary_files
from nlpbench_corpora.corpus import Split
from nlpbench_corpora.formats.detection import detect_task
from nlpbench_corpora.formats.options import ReadOptions
from nlpbench_corpora.locate import open_corpus
from tests.corpora import writers

CSV_TEXT = 'text,headline\n"Prší, a dost.",Déšť\nSněží.,Sníh\n'


def read_documents(path, **options):
    options = ReadOptions(**options)
    return [document[:2] for document in Split(detect_task([path], options), (path,), options)]


@pytest.mark.parametrize(
    "text",
    [
        CSV_TEXT.replace("\n", "\r\n"),
        "\ufeff" + CSV_TEXT.rstrip(),
        "\n" + CSV_TEXT.replace("\n", "\n\n") + ",\n",
        "Text;HEADLINE\nPrší, a dost.;Déšť\nSněží.;Sníh\n;\n",
        ',headline, text,\n0,Déšť, "Prší, a dost.",\n1,Sníh, Sněží.,\n',
        "text\theadline\nPrší, a dost.\tDéšť\nSněží.\tSníh\n",
    ],
)
def test_table_reader_accepts_delimiter_and_whitespace_variants(write, text):
    assert read_documents(write("zprávy z tisku.CSV", text)) == [
        ("Prší, a dost.", ["Déšť"]),
        ("Sněží.", ["Sníh"]),
    ]


def test_detect_task_distinguishes_tsv_table_from_conll_columns(write):
    assert read_documents(write("a.tsv", "text\tO\nBrno\tB-LOC\n")) == [(["text", "Brno"], [(1, 2, "LOC")])]
    path = write("b.tsv", 'body\ttitle\n"No," he said\tNo\n')
    with pytest.raises(InputError, match=r"line 2: a quoted field is malformed.*unquoted-tsv"):
        read_documents(path, source="body", target="title")
    assert read_documents(path, source="body", target="title", format="unquoted-tsv") == [
        ('"No," he said', ["No"])
    ]


def test_table_reader_keeps_empty_rows_of_single_column_table(write):
    references = write("references.txt", "one\ntwo\nthree\nfour\n")
    assert score_summary_files(references, write("a.csv", 'headline\none\n""\n\nfour\n\n')).headline.f1 == 50


def test_table_reader_rejects_quote_that_merges_tsv_rows(write):
    path = write("a.tsv", 'text\theadline\n"We win\th1\nsecond\th2\nIt is 12"\th3\n')
    with pytest.raises(InputError, match="line 2: a quotation mark opens a field"):
        read_documents(path)
    assert [len(read_documents(path, format=name)) for name in ("unquoted-tsv", "csv")] == [3, 1]
    assert score_summary_files(path, write("a.txt", "h1\nh2\nno\n"), format="unquoted-tsv").documents == 3


def test_aligned_reader_ignores_trailing_blank_lines(write):
    result = score_summary_files(write("a.txt", "a\n\nb\nc\n\n"), write("b.txt", "a\n\nb\nc\n \n"))
    assert (result.documents, result.headline.f1) == (4, 75)


def test_scoring_requires_predicted_field_if_predictions_include_gold(write):
    tags = '"tokens": ["Ann"], "ner_tags": ["B-PER"]'
    for score_files, gold, predicted, field in (
        (
            score_summary_files,
            write("a.csv", "headline\nyes\n"),
            write("b.csv", "headline,t5\nyes,no\n"),
            "t5",
        ),
        (
            score_ner_files,
            write("a.jsonl", f"{{{tags}}}"),
            write("b.jsonl", f'{{{tags}, "tags": ["O"]}}'),
            "tags",
        ),
    ):
        with pytest.raises(InputError, match=f"also has {field}.*--predicted-field"):
            score_files(gold, predicted)
        assert score_files(gold, predicted, predicted_field=field).headline.f1 == 0
        assert score_files(gold, gold).headline.f1 == 100


def test_aligned_reader_rejects_mismatched_ids(write):
    with pytest.raises(InputError, match=r"Text number 1 has the id 2 in .* and 1 in"):
        score_summary_files(
            write("a.csv", "id,headline\n1,a\n2,b\n"), write("b.csv", "ID,headline\n2,b\n1,a\n")
        )


def test_row_reader_ignores_unrelated_fields(write, tmp_path):
    assert read_documents(write("a.jsonl", '{"text": "t", "headline": "h", "labels": ["sport"]}')) == [
        ("t", ["h"])
    ]
    spans = '[[0, 1, "A"], {"start": 1, "end": 2, "label": "B", "answer": "reject"}]'
    assert read_documents(write("b.jsonl", f'{{"text": "ab", "spans": [], "Label": {spans}}}')) == [
        ("ab", [(0, 1, "A")])
    ]
    times = pyarrow.array([2**62], pyarrow.timestamp("us"))
    pyarrow.parquet.write_table(
        pyarrow.table({"text": ["t"], "headline": ["h"], "at": times}), tmp_path / "a.parquet"
    )
    assert read_documents(tmp_path / "a.parquet") == [("t", ["h"])]


def test_row_reader_maps_integer_tags_by_options_or_parquet_metadata(tmp_path):
    rows = [{"id": "0", "tokens": ["to", "Brno"], "pos_tags": [7, 8], "ner_tags": [0, 1]}]
    names = ["O", "B-LOC"]
    metadata = {"info": {"features": {"ner_tags": {"feature": {"names": names, "_type": "ClassLabel"}}}}}
    writers.write_rows(tmp_path / "a.jsonl", rows)
    writers.write_rows(tmp_path / "a.parquet", rows, metadata={"huggingface": json.dumps(metadata)})
    expected = [(["to", "Brno"], [(1, 2, "LOC")])]
    assert (
        read_documents(tmp_path / "a.jsonl", tag_names=names)
        == read_documents(tmp_path / "a.parquet")
        == expected
    )
    with pytest.raises(InputError, match="row 1: the tag 1 has no name"):
        read_documents(tmp_path / "a.parquet", tag_names=["O"])


def test_row_reader_skips_rejected_token_rows(write):
    rows = (
        f'{{"tokens": ["{answer}"], "tags": ["O"], "answer": "{answer}"}}' for answer in ("reject", "accept")
    )
    assert read_documents(write("a.jsonl", "\n".join(rows))) == [(["accept"], [])]


def test_row_reader_keeps_only_accepted_prodigy_rows(data_directory):
    span = {"start": 0, "end": 4, "token_start": 0, "token_end": 0, "label": "LOC", "text": "Brno"}
    rows = [
        {"text": "Nothing.", "answer": "accept"},
        {"text": "Brno", "tokens": [{"text": "Brno", "id": 0}], "spans": [span], "answer": "accept"},
        {"text": "Brno?", "spans": [span], "answer": "reject"},
    ]
    (data_directory / "mine").mkdir()
    writers.write_rows(data_directory / "mine" / "test.jsonl", rows)
    assert list(open_corpus("mine", options=ReadOptions(target="spans")).splits["test"]) == [
        ("Nothing.", [], 1),
        ("Brno", [(0, 4, "LOC")], 2),
    ]


def test_docbin_reader_returns_tokens_or_raw_text(tmp_path):
    from spacy.tokens import Doc, DocBin
    from spacy.vocab import Vocab

    words = ["St", ".", "Ann", "!", "Go"]
    tags = ["B-PER", "I-PER", "I-PER", "O", "O"]
    document = Doc(Vocab(), words, [0, 1, 0, 1, 0], ents=tags, sent_starts=[1, 0, 1, 0, 1])
    DocBin(docs=[document]).to_disk(path := tmp_path / "a.spacy")
    assert read_documents(path) == [(words[:4], [(0, 3, "PER")]), (["Go"], [])]
    assert read_documents(path, raw_text=True) == [("St. Ann! Go", [(0, 7, "PER")])]
    unsegmented = Doc(Vocab(), words, [0, 1, 0, 1, 0], ents=tags)
    DocBin(docs=[unsegmented]).to_disk(tmp_path / "b.spacy")
    assert score_ner_files(path, tmp_path / "b.spacy").headline.f1 == 100


def test_score_ner_files_compares_raw_texts_by_character_offsets(write):
    gold = write("gold.jsonl", '{"text": "Ann in Brno", "label": [[0, 3, "PER"], [7, 11, "LOC"]]}')
    predicted = write("predicted.jsonl", '{"text": "Ann in Brno", "labels": [[0, 3, "PER"], [7, 10, "LOC"]]}')
    result = score_ner_files(gold, predicted)
    assert (result.headline.f1, "unit:character" in result.signature) == (50, True)
    with pytest.raises(InputError, match="differ at character 4 of text 1"):
        score_ner_files(gold, write("other.jsonl", '{"text": "Anna in Brno", "label": []}'))
    with pytest.raises(
        InputError, match=r"gold\.jsonl has character spans, but .*other\.conll has token spans"
    ):
        score_ner_files(gold, write("other.conll", "Ann\tB-PER\n"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,headline\na,b,c\n", "line 2: found 3 fields, but the header.* needs quotes"),
        ("a.csv", 'text,headline\na,b\n"c,d\ne,f\n', "line 3: a quoted field is malformed"),
        ("a.csv", "My export\ntext,headline\n", "line 2: .*first line must name the columns"),
        ("a.csv", "text,text\n", "line 1: two columns are named 'text'"),
        ("a.csv", "Text,TEXT,headline\na,b,c\n", "line 2: both 'Text' and 'TEXT'"),
        ("a.csv", "text,title\na,b\n", "line 2: there is no field 'headline'.*text, title"),
        ("a.parquet", "text,headline\n", "cannot be read as Parquet"),
        ("a.spacy", "text,headline\n", "cannot be read as spaCy's DocBin"),
        ("a.json", '[{"text": "a"}]', "line 1: expected a JSON object"),
        ("a.jsonl", '{"tokens": ["a"], "tags": [0]}', "line 1: the tags are numbers.*tag_names"),
        ("a.jsonl", '{"tokens": ["a"], "tags": []}', "line 1: there are 1 tokens and 0 tags"),
        ("a.jsonl", '{"tokens": ["a"], "tags": ["PER"]}', "line 1: token 1: 'PER' is not a tag"),
        ("a.jsonl", '{"tokens": ["a"], "tags": [["O"]]}', "line 1: 'tags' must list strings"),
        (
            "a.jsonl",
            '{"tokens": ["a", 1], "tags": ["O", "O"]}',
            "line 1: 'tokens' must list one string or more",
        ),
        ("a.jsonl", '{"text": "😀 a", "label": [[3, 4, "X"]]}', "line 1: the span .* does not fit.*UTF-16"),
        ("a.jsonl", '{"text": "a", "label": ["positive"]}', "line 1: a span needs a start, an end"),
        ("a.jsonl", '{"text": "a", "label": []}\n{"text": "b"}', "line 2: there is no field 'label'"),
        (
            "a.jsonl",
            '{"text": "ab", "spans": [{"start": 0, "end": 1, "label": "X", "text": "ab"}]}',
            "but covers",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_row_reader_reports_error_location_and_cause(write, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_documents(write(name, content))
