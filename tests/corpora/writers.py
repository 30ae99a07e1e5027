"""Writes documents in each corpus format, independently of the readers under test."""

import csv
import json
from xml.sax.saxutils import escape, quoteattr

from nlpbench_corpora.tags import encode_stacks


def encode_tags(tokens, spans):
    return ["|".join(stack) or "O" for stack in encode_stacks(spans, len(tokens))]


def _format_inline_markup(sentence, format_opening_tag, closing_tag):
    tokens, spans = sentence
    return " ".join(
        "".join(format_opening_tag(label) for start, _, label in spans if start == index)
        + escape(token)
        + closing_tag * sum(end == index + 1 for _, end, _ in spans)
        for index, token in enumerate(tokens)
    )


def _write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_columns(path, sentences):
    rows = (zip(tokens, encode_tags(tokens, spans), strict=True) for tokens, spans in sentences)
    _write_lines(
        path, ("".join(f"{token}\t{tag}\n" for token, tag in sentence_rows) for sentence_rows in rows)
    )


def write_brackets(path, sentences):
    _write_lines(path, (_format_inline_markup(sentence, "<{} ".format, ">") for sentence in sentences))


def write_xml(path, sentences):
    lines = (
        _format_inline_markup(sentence, lambda label: f"<ne type={quoteattr(label)}>", "</ne>")
        for sentence in sentences
    )
    _write_lines(path, ["<doc>", *lines, "</doc>"])


def write_tectomt(path, sentences):
    def format_bundle(tokens, spans):
        words = "".join(
            f"<LM id='w{index}'><form>{escape(word)}</form></LM>" for index, word in enumerate(tokens)
        )
        entities = "".join(
            f"<LM><ne_type>{label}</ne_type>"
            f"<m.rf>{' '.join(f'w{index}' for index in range(start, end))}</m.rf></LM>"
            for start, end, label in spans
        )
        return f"<LM><trees><SCzechM>{words}</SCzechM><SCzechN>{entities}</SCzechN></trees></LM>"

    _write_lines(
        path,
        [
            "<tmt_document><bundles>",
            *(format_bundle(*sentence) for sentence in sentences),
            "</bundles></tmt_document>",
        ],
    )


def write_docbin(path, sentences):
    """Write all `sentences` as one document, as `spacy convert` does."""
    from spacy.tokens import Doc, DocBin, Span
    from spacy.vocab import Vocab

    words = []
    is_sentence_start = []
    entities = []
    for tokens, spans in sentences:
        entities += [(len(words) + start, len(words) + end, label) for start, end, label in spans]
        is_sentence_start += [index == 0 for index in range(len(tokens))]
        words += tokens
    document = Doc(Vocab(), words, sent_starts=is_sentence_start)
    document.spans["sc"] = [Span(document, *entity) for entity in entities]
    DocBin(docs=[document]).to_disk(path)


def write_rows(path, rows, *, delimiter=",", metadata=None):
    if path.suffix == ".jsonl":
        _write_lines(path, (json.dumps(row, ensure_ascii=False) for row in rows))
    elif path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, metadata=metadata), path)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter="\t" if path.suffix == ".tsv" else delimiter)
            writer.writeheader()
            writer.writerows(rows)


def write_hugging_face_rows(path, sentences):
    write_rows(
        path, [{"tokens": tokens, "ner_tags": encode_tags(tokens, spans)} for tokens, spans in sentences]
    )


SENTENCE_WRITERS = {
    "a.conll": write_columns,
    "a.txt": write_brackets,
    "a.xml": write_xml,
    "a.tmt": write_tectomt,
    "a.spacy": write_docbin,
    "a.jsonl": write_hugging_face_rows,
    "a.parquet": write_hugging_face_rows,
}
