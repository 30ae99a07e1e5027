"""The readers of the column, bracket and XML formats, and of articles in JSON Lines."""

import bz2
import gzip
import lzma

import pytest

from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.entities import read_gold_documents
from nlpbench_corpora.formats.options import ReadOptions
from nlpbench_corpora.formats.summaries import read_articles

CONLL_TEXT = "Ann\tB-PER\nSuba\tI-PER\nleft\tO\n\nBrno\tB-LOC\n"
EXPECTED_SENTENCES = [(["Ann", "Suba", "left"], [(0, 2, "PER")]), (["Brno"], [(0, 1, "LOC")])]


def read_sentences(path, **options):
    return [(sentence.input, sentence.gold) for sentence in read_gold_documents(path, ReadOptions(**options))]


@pytest.mark.parametrize(
    "text",
    [
        CONLL_TEXT,
        CONLL_TEXT.rstrip(),
        CONLL_TEXT.replace("\n\n", "\n\t\n"),
        CONLL_TEXT.replace("\n", "\r\n"),
        "\ufeff" + CONLL_TEXT,
        CONLL_TEXT.replace("\t", " "),
        CONLL_TEXT.replace("\t", "   ").replace("\n\n", "\n\t\n\n\n"),
        CONLL_TEXT.replace("\n", " \n"),
        CONLL_TEXT.replace("\n", "\t\n"),
        "-DOCSTART- -X- -X- O\n\n" + CONLL_TEXT.replace("\t", " NNP I-NP "),
        CONLL_TEXT.replace("\n\n", "\n\n-DOCSTART-\tO\n\n"),
        "# sent_id = 1\n# text = Ann\tSuba left\n" + CONLL_TEXT,
        "1\tAnn\tB-PER\t-\tnote\n2\tSuba\tI-PER\t-\tnote\n3\tleft\tO\t-\t-\n\n1\tBrno\tB-LOC\t-\tnote\n",
        "<PER Ann Suba> left\n\n<LOC Brno>",
    ],
)
def test_reader_accepts_whitespace_comment_and_layout_variants(write, text):
    assert read_sentences(write("test.txt", text)) == EXPECTED_SENTENCES


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("xz", lzma), ("bz2", bz2)])
def test_reader_decompresses_files_and_rejects_truncated_ones(write, suffix, module):
    compressed = module.compress(CONLL_TEXT.encode())
    assert read_sentences(write(f"test.conll.{suffix}", compressed)) == EXPECTED_SENTENCES
    with pytest.raises(InputError, match="cannot be read"):
        read_sentences(write(f"truncated.conll.{suffix}", compressed[:-12]))


def test_column_reader_distinguishes_hash_tokens_from_comments(write):
    assert read_sentences(write("a.conll", "# sent_id = 1\n#Brno\tB-LOC\n#\tO\n")) == [
        (["#Brno", "#"], [(0, 1, "LOC")])
    ]
    assert read_sentences(write("b.conll", "# O\n# note\nx O\n")) == [(["#", "x"], [])]


def test_column_reader_splits_only_at_delimiter(write):
    assert read_sentences(write("a.conll", "12 500\tO\n\xa0\tO\n \tO\n"))[0][0] == ["12 500", "\xa0", " "]
    assert read_sentences(write("b.conll", "12\xa0500 O\n\xa0 O\n"))[0][0] == ["12\xa0500", "\xa0"]


def test_column_reader_uses_explicit_columns(write):
    path = write("a.conll", "x Ann B-PER B-NP\n")
    assert read_sentences(path, token_column=2, label_column=3) == [(["Ann"], [(0, 1, "PER")])]


def test_readers_return_same_nested_spans_for_all_formats(write):
    expected = [
        (["Ann", "Suba", "A&B", "3"], [(0, 2, "P"), (0, 1, "pf"), (1, 2, "ps"), (3, 4, "oa"), (3, 4, "n_")])
    ]
    plain = "<P<pf Ann>\xa0<ps Suba>> <s > A&amp;B<oa<n_ 3>>"
    xml = (
        '<doc>\n<ne type="P"><ne type="pf">Ann</ne> <ne type="ps">Suba</ne></ne> <ne type="s"/> '
        'A&amp;B<ne type="oa"><ne type="n_">3</ne></ne>\n</doc>\n'
    )
    columns = "Ann\tB-P|B-pf\nSuba\tI-P|B-ps\nA&B\tO\n3\tB-oa|B-n_\n"
    words = "".join(
        f"<LM id='w{index}'><form>{word}</form></LM>"
        for index, word in enumerate(["Ann", "Suba", "A&amp;B", "3"])
    )
    entities = "".join(
        f"<LM><ne_type>{label}</ne_type><m.rf>{ids}</m.rf></LM>"
        for label, ids in [
            ("P", "<LM>w0</LM><LM>w1</LM>"),
            ("pf", "w0"),
            ("ps", "w1"),
            ("oa", "w3"),
            ("n_", "w3"),
        ]
    )
    tmt = (
        f"<tmt_document xmlns='urn:pml'><bundles><LM><trees><SCzechM><children>{words}</children></SCzechM>"
        f"<SCzechN><children>{entities}</children></SCzechN></trees></LM></bundles></tmt_document>"
    )
    for name, text in {"a.txt": plain, "a.xml": xml, "a.conll": columns, "a.tmt": tmt}.items():
        assert read_sentences(write(name, text)) == expected, name


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conll", "a\tO\nb\tO\nc\tPER\n", "line 3: column 2: 'PER' is not a tag"),
        ("a.conll", "a B-NP PER\nb I-NP O\n", "line 1: column 3: 'PER' is not a tag"),
        ("a.conll", "a\tO\nb\tO\nc\n", "line 3: expected 2 columns"),
        ("a.tsv", "1\tAnn\tB-PER\n1\tmet\tO\n2\tBob\tB-PER\n2\tleft\tO\n", "column 1 holds only numbers"),
        ("a.tsv", "token\ttag\nAnn\tB-PER\n", "line 1: .* is a header, remove it"),
        ("a.conll", "a;O\nb;O\n", "one column"),
        ("a.conll", "\n\n", "holds no sentences"),
        ("a.conll", "a\tO\n" * 5000 + "káva\tO\n", "line 5001: this is not utf-8"),
        ("a.txt", "a;O\nb;B-PER\n", "neither tags nor marked entities"),
        ("a.txt", "fine\n<P<pf Ann> Suba\n", "line 2: '<P' is never closed"),
        ("a.txt", "a > b\n", "line 1: '>' closes no entity"),
        ("a.xml", "<doc>\nfine\nA & B\n</doc>", "line 3: this is not well-formed"),
        ("a.xml", '<doc>\n<ne type="P">a\nb</ne></doc>', "line 2: an <ne> is still open"),
        ("a.conll", "9" * 5000 + " a B-X\n2 b\n1 c O\n", "line 2: expected 3 columns"),
        ("a.jsonl", '{"tokens": ["a"], "tags": ["B-\\ud800"]}', "line 1: token 1: .* is not a tag"),
        (
            "a.tmt",
            "<a><bundles><LM><SCzechM><w><form/></w></SCzechM>"
            "<SCzechN><e><ne_type/></e></SCzechN></LM></bundles></a>",
            "line 1: .* empty ne_type",
        ),
        ("a.tmt", "<a>\n<bundles>\n</a>", "line 3: this is not well-formed"),
    ],
    ids=lambda value: value[:30],
)
def test_reader_reports_error_location_and_cause(write, name, content, message):
    with pytest.raises(InputError, match=message) as error_info:
        read_sentences(write(name, content.encode("cp1250")))
    assert name in str(error_info.value)


def test_reader_uses_explicit_encoding(write):
    assert read_sentences(write("a.conll", "Žofie\tB-PER\n".encode("cp1250")), encoding="cp1250")[0][0] == [
        "Žofie"
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"text": "a", "headlines": "b"}', "line 2: there is no field 'headline'. Did you mean 'headlines'"),
        ('{"text": "a", "headline": null}', "line 2: the field 'headline' must be a string"),
        ('{"text": "a",', "line 2: column 14 is not valid JSON"),
        ("[1]", "line 2: expected a JSON object"),
    ],
)
def test_read_articles_streams_until_invalid_line(write, line, message):
    articles = iter(
        read_articles([write("a.jsonl", f'{{"text": "t", "headline": "h"}}\n{line}')], ReadOptions())
    )
    assert next(articles) == ("t", ["h"], 1)
    with pytest.raises(InputError, match=message):
        next(articles)
