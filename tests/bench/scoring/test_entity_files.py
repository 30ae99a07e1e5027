"""Column selection, character offsets and incomplete annotation, in `score ner` and `run`."""

import json

import pytest

from nlpbench import InputError, score_ner_files
from nlpbench.suite.loader import Suite
from nlpbench_corpora.split_statistics import describe_corpus
from tests.support import run_cli

TWO_LAYER_CONLL = (
    "1\tHarbour\tB-ORG\tO\n2\tOslo\tI-ORG\tB-LOC\n3\topened\tO\tO\n\n1\tLima\tB-LOC\tO\n2\tgrew\tO\tO\n"
)
TEXT = "Ferries leave Lima for Oslo today."
CAPITAL_CITY_PREDICT = """
def predict(self, batch):
    return [
        [(index, index + 1, "LOC") for index, token in enumerate(tokens) if token in ("Lima", "Oslo")]
        for tokens in batch
    ]
"""


@pytest.fixture
def write_rows(write):
    return lambda name, rows: write(name, "".join(f"{json.dumps(row)}\n" for row in rows))


@pytest.fixture
def write_spans(write_rows):
    def write_spans(name, text, ranges, row_count=1):
        return write_rows(name, [{"text": text, "label": [[*pair, "LOC"] for pair in ranges]}] * row_count)

    return write_spans


def configure_corpus(project, keys):
    project.write_adapter(CAPITAL_CITY_PREDICT)
    project.write(
        "nlpbench.toml",
        f"runs = 1\n[corpora.custom]\n{keys}\n"
        '[systems.mine]\nadapter = "mine.py:Tagger"\ncorpora = ["custom"]',
    )


def test_score_ner_files_applies_column_options_to_predictions_with_same_layout(write):
    gold = write("gold.conll", TWO_LAYER_CONLL)
    assert score_ner_files(gold, gold, label_column=3).headline.f1 == 100
    predicted = write("predicted.conll", TWO_LAYER_CONLL.replace("Lima\tB-LOC", "Lima\tO"))
    assert score_ner_files(gold, predicted, label_column=3).headline.recall == 50
    lemmas = write("lemmas.conll", "lima Lima B-LOC\ngrow grew O\n")
    assert score_ner_files(lemmas, lemmas, token_column=2).headline.f1 == 100
    appended = write("appended.conll", "lima Lima B-LOC B-LOC\ngrow grew O B-LOC\n")
    assert score_ner_files(lemmas, appended, token_column=2).headline.precision == 50


@pytest.mark.parametrize(
    ("predicted", "f1"),
    [
        ("Lima B-LOC B-LOC\nOslo B-LOC O\n", 66.67),
        ("Lima B-LOC O\nOslo B-LOC O\n", 0),
        ("Lima B-NP O\nOslo B-NP O\n", 0),
        ("Lima B-NP B-LOC\nOslo B-NP B-LOC\n", 100),
        ("Lima B-LOC _ O _\nOslo O _ O _\n", 66.67),
        ("Lima B-LOC B-LOC O\nOslo B-LOC O O\n", 66.67),
    ],
)
def test_score_ner_files_detects_predicted_column_in_different_layout(write, predicted, f1):
    result = score_ner_files(write("gold.conll", "Lima B-LOC\nOslo B-LOC\n"), write("a.conll", predicted))
    assert result.headline.f1 == pytest.approx(f1, abs=0.01)


@pytest.mark.parametrize(
    ("gold", "predicted", "column"),
    [
        ("Lima B-LOC\nOslo B-LOC\n", "Lima B-LOC B-LOC\nOslo O B-LOC\n", 2),
        ("Lima B-LOC\nOslo B-LOC\n", "Lima B-LOC O\nOslo O B-LOC\n", 2),
        ("Lima B-LOC O\nOslo B-LOC O\n", "Lima B-LOC B-LOC\nOslo B-LOC O\n", 3),
    ],
)
def test_score_ner_files_rejects_ambiguous_predicted_column(write, gold, predicted, column):
    files = write("gold.conll", gold), write("predicted.conll", predicted)
    with pytest.raises(InputError, match=r"predicted\.conll: columns 2 and 3 .*--predicted-label-column"):
        score_ner_files(*files)
    assert score_ner_files(*files, predicted_label_column=column).headline.recall == 50


def test_score_ner_files_rejects_same_gold_and_predicted_column(write):
    with pytest.raises(InputError, match="column 4 is selected as both"):
        score_ner_files(write("both.conll", TWO_LAYER_CONLL), label_column=4)


def test_score_ner_files_skips_all_o_column_as_gold(write):
    path = write("test.conll", "Lima\tB-loc\t_\tO\t_\ngrew\tO\t_\tO\t_\n")
    result = score_ner_files(path, path)
    assert (result.headline.f1, result.labels["loc"].gold) == (100, 1)


def test_score_ner_files_selects_column_with_late_first_entity(write):
    path = write("test.conll", "rain B-noun O\n\n" * 2100 + "Lima B-noun B-LOC\n")
    assert list(score_ner_files(path, path).labels) == ["LOC"]


@pytest.mark.parametrize("text", ["rain O\nfell O\n", "rain B-NP O\nfell B-VP O\n"])
def test_score_and_run_reject_gold_without_entities(project, text):
    path = project.write("test.conll", text)
    with pytest.raises(InputError, match="has no entities"):
        score_ner_files(path, path)
    with pytest.raises(InputError, match=r"test\.conll: the test split has no entities"):
        project.run()


def test_score_and_run_trim_whitespace_from_spans(write_spans, project):
    gold = write_spans("gold.jsonl", TEXT, [(14, 19), (23, 27)], 10)
    predicted = write_spans("predicted.jsonl", TEXT, [(14, 18), (22, 27), (7, 8)], 10)
    assert score_ner_files(gold, predicted).headline.f1 == 100
    configure_corpus(project, 'test = "gold.jsonl"')
    row = project.measure_row()
    assert (row.score, row.warnings) == (100, None)


OFFSET_CASES = [
    ("inclusive", TEXT, [(14, 17), (23, 26)], [(14, 18), (23, 27)]),
    ("utf-16", "🚢🚢 Ferries leave Lima today.", [(19, 23)], [(17, 21)]),
    ("utf-16-inclusive", f"🚢🚢🚢 {TEXT}", [(21, 24), (30, 33)], [(18, 22), (27, 31)]),
]


@pytest.mark.parametrize(("offsets", "text", "stored", "expected"), OFFSET_CASES)
def test_score_ner_files_rejects_undeclared_and_converts_declared_offsets(
    write_spans, offsets, text, stored, expected
):
    shifted, plain = write_spans("shifted.jsonl", text, stored), write_spans("plain.jsonl", text, expected)
    for files in ((shifted, plain), (plain, shifted), (shifted, shifted)):
        with pytest.raises(InputError, match=rf"shifted\.jsonl: .*--offsets {offsets},"):
            score_ner_files(*files)
        assert score_ner_files(*files, offsets=offsets).headline.f1 == 100
    assert score_ner_files(shifted, plain, offsets="code-points").headline.f1 == 0


@pytest.mark.parametrize(("offsets", "text", "stored"), [case[:3] for case in OFFSET_CASES[:2]])
def test_run_rejects_undeclared_and_converts_declared_offsets(project, write_spans, offsets, text, stored):
    write_spans("test.jsonl", text, stored)
    configure_corpus(project, 'test = "test.jsonl"')
    with pytest.raises(InputError, match=f'offsets = "{offsets}"'):
        project.run()
    configure_corpus(project, f'test = "test.jsonl"\noffsets = "{offsets}"')
    assert project.measure_row().score == 100


def test_score_ner_files_detects_utf16_offsets_in_last_row(write_rows):
    rows = [{"text": TEXT, "label": [[14, 18, "LOC"]]}] * 1500
    path = write_rows("gold.jsonl", [*rows, {"text": f"🚢 {TEXT}", "label": [[17, 21, "LOC"]]}])
    with pytest.raises(InputError, match="UTF-16"):
        score_ner_files(path, path)


def test_score_ner_files_detects_inclusive_offsets_in_unspaced_script(write_spans):
    text = "他从北京去上海了"
    gold = write_spans("gold.jsonl", text, [(2, 3), (5, 6)], 2)
    predicted = write_spans("predicted.jsonl", text, [(2, 4), (5, 7)], 2)
    options = ["--offsets", "inclusive", "--predicted-offsets", "code-points"]
    with pytest.raises(InputError, match=rf"gold\.jsonl: 4 spans .*{' '.join(options)}"):
        score_ner_files(gold, predicted)
    assert json.loads(run_cli("score", "ner", gold, predicted, *options, "--json").stdout)["f1"] == 100


def write_docbin(path, documents):
    from spacy.tokens import Doc, DocBin
    from spacy.vocab import Vocab

    DocBin(docs=[Doc(Vocab(), words, ents=tags) for words, tags in documents]).to_disk(path)
    return path


def test_score_and_run_exclude_and_count_missing_annotation(project):
    words = [["Lima", "grew"], ["Oslo", "froze"], ["Lima", "and", "Oslo", "grew"]]
    gold_tags = [["B-LOC", "O"], None, ["B-LOC", "O", None, "O"]]
    predicted_tags = [["B-LOC", "O"], ["B-LOC", "O"], ["B-LOC", "O", "B-LOC", "B-LOC"]]
    gold = write_docbin(project.directory / "gold.spacy", zip(words, gold_tags, strict=True))
    predicted = write_docbin(project.directory / "predicted.spacy", zip(words, predicted_tags, strict=True))
    result = score_ner_files(gold, predicted)
    assert (result.documents, result.labels["LOC"].predicted, result.labels["LOC"].correct) == (2, 3, 2)
    assert "2 of the 3 gold documents have missing annotation" in result.warnings[0]
    assert score_ner_files(predicted, gold).headline.recall == 40

    configure_corpus(project, 'test = "gold.spacy"')
    row = project.measure_row()
    assert (row.score, row.documents) == (100, 1)
    assert "missing annotation, left out of custom (test): 2." in row.warnings
    assert describe_corpus(Suite("nlpbench.toml").open_corpus("custom"))["test"].unannotated_documents == 2


def test_score_ner_files_trims_whitespace_tokens_in_docbin(tmp_path):
    gold = write_docbin(tmp_path / "gold.spacy", [(["Lima", "\n", "grew"], ["B-LOC", "I-LOC", "O"])])
    predicted = write_docbin(tmp_path / "predicted.spacy", [(["Lima", "\n", "grew"], ["B-LOC", "O", "O"])])
    assert score_ner_files(gold, predicted).headline.f1 == 100


def test_score_ner_files_merges_prodigy_rows_of_one_text(write_rows, write_spans):
    def create_row(text, start, end, answer):
        return {"text": text, "spans": [{"start": start, "end": end, "label": "LOC"}], "answer": answer}

    rows = [
        create_row(TEXT, 14, 18, "Accept"),
        create_row("Rain fell.", 0, 4, "reject"),
        create_row(TEXT, 0, 7, "REJECT "),
        create_row(TEXT, 23, 27, "accept"),
    ]
    gold = write_rows("gold.jsonl", rows)
    for row_count in (1, 3):
        result = score_ner_files(gold, write_spans("a.jsonl", TEXT, [(14, 18), (23, 27)], row_count))
        assert (result.documents, result.headline.f1) == (1, 100)


@pytest.mark.parametrize(
    ("suffix", "options", "message"),
    [
        ("jsonl", {"label_column": 2}, "label_column applies to entities in columns"),
        ("jsonl", {"tag_names": ["O"]}, "tag_names applies to rows of tokens"),
        ("jsonl", {"predicted_label_column": 2}, "--predicted-label-column does not apply"),
        ("jsonl", {"offsets": "bytes"}, "Unknown offsets 'bytes'"),
        ("conll", {"target": "tags"}, "target applies to rows"),
        ("conll", {"offsets": "utf-16"}, "offsets applies to rows of text"),
        ("conll", {"predicted_field": "tags"}, "--predicted-field does not apply"),
    ],
)
def test_score_ner_files_rejects_inapplicable_options(write, suffix, options, message):
    content = {"conll": "Lima B-LOC\n", "jsonl": '{"text": "Lima", "label": [[0, 4, "LOC"]]}'}
    path = write(f"gold.{suffix}", content[suffix])
    with pytest.raises(InputError, match=message):
        score_ner_files(path, path, **options)


def test_open_corpus_reads_column_files_as_ner_shards(project):
    configure_corpus(project, 'test = ["dev.conll", "test.conll"]')
    corpus = Suite("nlpbench.toml").open_corpus("custom")
    assert (corpus.task, corpus.splits["test"].content.document_count) == ("ner", 75)


def create_prodigy_row(ranges, **fields):
    return {"text": TEXT, "spans": [[*pair, "LOC"] for pair in ranges], "answer": "accept", **fields}


@pytest.mark.parametrize(
    ("first", "second", "fields"),
    [
        ([(14, 18)], [(23, 27)], {"_view_id": "ner_manual"}),
        ([(14, 18)], [], {"_view_id": "ner_manual"}),
        ([(14, 18)], [(23, 27)], {"_annotator_id": "a"}),
        ([(14, 18), (23, 27)], [(0, 7)], {}),
        ([(14, 18)], [(14, 27)], {}),
    ],
)
def test_score_ner_files_rejects_conflicting_prodigy_rows(write_rows, first, second, fields):
    path = write_rows("gold.jsonl", [create_prodigy_row(ranges, **fields) for ranges in (first, second)])
    with pytest.raises(InputError, match=r"gold\.jsonl, line 2: .* conflict .* at line 1"):
        score_ner_files(path, path)


@pytest.mark.parametrize(
    ("view", "rows"), [("ner_manual", [[(14, 18), (23, 27)]] * 2), ("ner", [[(14, 18)], [(23, 27)]])]
)
def test_score_ner_files_merges_equal_or_binary_prodigy_rows(write_rows, write_spans, view, rows):
    gold = write_rows("gold.jsonl", [create_prodigy_row(ranges, _view_id=view) for ranges in rows])
    result = score_ner_files(gold, write_spans("predicted.jsonl", TEXT, [(14, 18), (23, 27)]))
    assert (result.documents, result.headline.f1) == (1, 100)


def test_open_corpus_reads_bracket_files_as_ner_shards(project):
    project.write("a.txt", "<PER Ann Suba> left\nRain fell\n")
    project.write("b.txt", "Rain fell\nin <LOC<ORG Oslo> Harbour>\n")
    configure_corpus(project, 'test = ["a.txt", "b.txt"]')
    corpus = Suite("nlpbench.toml").open_corpus("custom")
    assert (corpus.task, corpus.splits["test"].content.document_count) == ("ner", 4)


@pytest.mark.parametrize(
    ("article", "reference"),
    [
        ("<Acme Corp> rose today", "Acme rose"),
        ("<unk> rose today", "<t> <unk> rose </t>"),
        ("<a href=x>Acme</a> rose today", "<a href=x>Acme</a> rose"),
    ],
)
def test_open_corpus_detects_summarization_despite_angle_brackets(project, article, reference):
    project.write("a.txt", article)
    project.write("b.txt", reference)
    configure_corpus(project, 'test = ["a.txt", "b.txt"]')
    assert Suite("nlpbench.toml").open_corpus("custom").task == "summarization"


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        ("a O\nb O\n", r"gold.conll, line 4: sentence 2 starts here"),
        ("a O\nb O\n\nc O\n\nd O\n", r"predicted.conll, line 6: sentence 3 starts here"),
        ("a O\n\nc O\n", r"token 2 of sentence 1.*has 'b'.*the end of the sentence"),
        ("b O\n\nc O\n", r"token 1 of sentence 1.*has 'a'.*has 'b'"),
    ],
)
def test_score_ner_files_rejects_misaligned_files(write, predicted, message):
    with pytest.raises(InputError, match=message):
        score_ner_files(write("gold.conll", "a B-X\nb O\n\nc O\n"), write("predicted.conll", predicted))


def test_score_ner_files_rejects_ambiguous_gold_column(write):
    path = write("three.conll", "Ann B-PER B-PER\nBrno B-LOC O\n")
    with pytest.raises(InputError, match="columns 2 and 3"):
        score_ner_files(path, path)
    assert score_ner_files(path, path, label_column=2, predicted_label_column=3).headline.recall == 50
