"""Property tests: documents that are written in each format are read back unchanged."""

import tempfile
from functools import partial
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nlpbench_corpora.corpus import Split
from nlpbench_corpora.documents import sort_outermost_first
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.detection import detect_task
from nlpbench_corpora.formats.options import ReadOptions
from tests.corpora import writers

TOKEN = st.text("aŽ1#&<>\"';,|-O😀", min_size=1, max_size=4)
TEXT = st.text("aŽ \t\n\"',;\\😀\u2028\x85\x0c", max_size=12)
LABEL = st.sampled_from(["PER", "pf", "home-city", "O"])


@st.composite
def generate_nested_spans(draw, start, end, *, depth=2):
    spans = []
    while depth and start < end and draw(st.booleans()):
        span_start = draw(st.integers(start, end - 1))
        start = draw(st.integers(span_start + 1, end))
        spans += [
            (span_start, start, draw(LABEL)),
            *draw(generate_nested_spans(span_start, start, depth=depth - 1)),
        ]
    return sort_outermost_first(spans)


def generate_annotated(inputs):
    return inputs.flatmap(lambda value: st.tuples(st.just(value), generate_nested_spans(0, len(value))))


def strip_span(text, span):
    start, end, label = span
    return end - len(text[start:end].lstrip()), start + len(text[start:end].rstrip()), label


def is_ambiguous_tsv_row(cells):
    """Whether the quoted row has several lines that would each be a valid unquoted row."""
    lines = "\t".join(cells).split("\n")
    return len(lines) > 1 and all(line.count("\t") == len(cells) - 1 for line in lines)


def write_and_read(names, write_files, task, *, file_format=None):
    options = ReadOptions(format=file_format)
    with tempfile.TemporaryDirectory(suffix=" žluťoučký kůň") as directory:
        paths = tuple(Path(directory, name) for name in names)
        write_files(*paths)
        assert detect_task(paths, options) == task
        return [document[:2] for document in Split(task, paths, options)]


@pytest.mark.parametrize("name", writers.SENTENCE_WRITERS)
@settings(max_examples=40)
@given(st.lists(generate_annotated(st.lists(TOKEN, min_size=1, max_size=6)), max_size=4))
def test_round_trip_preserves_sentences(name, sentences):
    sentences = [(["Ann", "left"], [(0, 1, "PER")]), *sentences]
    assert (
        write_and_read([name], lambda path: writers.SENTENCE_WRITERS[name](path, sentences), "ner")
        == sentences
    )


@pytest.mark.parametrize(
    ("field", "keys"),
    [
        ("label", None),
        ("spans", ("start", "end", "label")),
        ("entities", ("start_offset", "end_offset", "label")),
    ],
)
@settings(max_examples=40)
@given(st.lists(generate_annotated(TEXT), min_size=1, max_size=4))
def test_round_trip_preserves_raw_texts(field, keys, texts):
    rows = [
        {"text": text, field: [dict(zip(keys, span, strict=True)) if keys else span for span in spans]}
        for text, spans in texts
    ]
    expected = [
        (
            text,
            sort_outermost_first(strip_span(text, span) for span in spans if text[span[0] : span[1]].strip()),
        )
        for text, spans in texts
    ]
    assert write_and_read(["a.jsonl"], lambda path: writers.write_rows(path, rows), "ner") == expected


@pytest.mark.parametrize(
    ("name", "delimiter"), [("a.jsonl", ""), ("a.parquet", ""), ("a.csv", ","), ("a.csv", ";"), ("a.tsv", "")]
)
@settings(max_examples=40)
@given(st.lists(st.tuples(TEXT.map("x{}".format), TEXT.map(str.lstrip)), min_size=1, max_size=4))
@example([("x\t\n", "")])
def test_round_trip_preserves_articles(name, delimiter, articles):
    rows = [{"Text": text, "HEADLINE": headline} for text, headline in articles]
    write_files = partial(writers.write_rows, rows=rows, delimiter=delimiter)
    file_format = None
    if name == "a.tsv" and any(map(is_ambiguous_tsv_row, articles)):
        with pytest.raises(InputError, match="a quotation mark opens a field"):
            write_and_read([name], write_files, "summarization")
        file_format = "csv"
    documents = write_and_read([name], write_files, "summarization", file_format=file_format)
    assert documents == [(text, [headline]) for text, headline in articles]


@given(st.lists(st.tuples(*[TEXT.map(lambda text: text.replace("\n", ""))] * 3), max_size=4))
def test_round_trip_preserves_line_aligned_text(articles):
    articles = [
        *(article if "".join(article).strip() else ("", "", "") for article in articles),
        ("last", "", ""),
    ]

    def write_files(*paths):
        for index, path in enumerate(paths):
            path.write_text("".join(f"{article[index]}\n" for article in articles), encoding="utf-8")

    assert write_and_read("abc", write_files, "summarization") == [(text, gold) for text, *gold in articles]
