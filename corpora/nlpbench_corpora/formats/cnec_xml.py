"""Reads CNEC's two XML formats: inline `<ne>` elements, and TectoMT trees."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, XMLPullParser
from xml.parsers import expat

from nlpbench_corpora.documents import Sentence, sort_outermost_first
from nlpbench_corpora.errors import InputError, create_line_error
from nlpbench_corpora.formats.sentence_builder import SentenceBuilder
from nlpbench_corpora.formats.text_files import read_numbered_lines
from nlpbench_corpora.limits import MAX_XML_DEPTH


def _create_syntax_error(path: Path, line: int, code: int) -> InputError:
    return create_line_error(path, line, f"this is not well-formed XML: {expat.ErrorString(code)}.")


def read_simple_xml(path: Path, encoding: str) -> Iterator[Sentence]:
    line_number = 0
    builder = SentenceBuilder(path, 1)

    def handle_start_element(name: str, attributes: dict[str, str]) -> None:
        if name == "ne" and attributes.get("type"):
            builder.open_entity(attributes["type"])
        elif name != "doc":
            raise create_line_error(
                path, line_number, f'expected <doc> or <ne type="...">, found <{name:.80}>.'
            )

    def reject_entity_declaration(*_: object) -> None:
        raise create_line_error(
            path, line_number, "the DTD declares an entity, which may expand without limit. Inline its text."
        )

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = reject_entity_declaration
    # Without buffering, expat reports an escape as a separate text event, which would split its token.
    parser.buffer_text = True
    parser.buffer_size = 1 << 22
    parser.StartElementHandler = handle_start_element
    parser.EndElementHandler = lambda name: builder.close_entity() if name == "ne" else None
    parser.CharacterDataHandler = lambda text: builder.tokens.extend(text.split())
    try:
        for line_number, line in read_numbered_lines(path, encoding):
            parser.Parse(line + "\n", False)
            if builder.open_entities:
                raise create_line_error(
                    path, line_number, "an <ne> is still open at the end of the sentence."
                )
            if builder.tokens:
                yield builder.build_sentence()
            builder = SentenceBuilder(path, line_number + 1)
        parser.Parse("", True)
    except expat.ExpatError as error:
        raise _create_syntax_error(path, error.lineno, error.code) from None


def read_tectomt(path: Path, encoding: str) -> Iterator[Sentence]:
    parser: XMLPullParser[Element] = XMLPullParser(["start", "end"])
    ancestors: list[str] = []
    first_line = 0
    try:
        for line_number, line in read_numbered_lines(path, encoding):
            parser.feed(line + "\n")
            for event, element in parser.read_events():  # type: ignore[misc]
                assert isinstance(element, Element)
                if event == "start":
                    if ancestors[-1:] == ["bundles"]:
                        first_line = line_number
                    if len(ancestors) == MAX_XML_DEPTH:
                        raise create_line_error(
                            path, line_number, f"elements are nested more than {MAX_XML_DEPTH:,} deep."
                        )
                    ancestors.append(element.tag.rpartition("}")[2])
                    continue
                ancestors.pop()
                if ancestors[-1:] == ["bundles"]:
                    yield _parse_bundle(element, path, first_line)
                    element.clear()
        parser.close()
    except ParseError as error:
        raise _create_syntax_error(path, error.position[0], error.code) from None


def _parse_bundle(bundle: Element, path: Path, line: int) -> Sentence:
    words = bundle.findall(".//{*}SCzechM//{*}form/..")
    if not words:
        raise create_line_error(path, line, "this sentence has no tokens under SCzechM.")
    indices_by_id = {word.get("id"): index for index, word in enumerate(words)}
    spans = []
    for entity in bundle.findall(".//{*}SCzechN//{*}ne_type/.."):
        label = entity.findtext("{*}ne_type", "").strip()
        if not label:
            raise create_line_error(path, line, "an entity of this sentence has an empty ne_type.")
        token_ids = [
            token_id
            for references in entity.findall("{*}m.rf")
            for token_id in " ".join(references.itertext()).split()
        ]
        if unknown_ids := [token_id for token_id in token_ids if token_id not in indices_by_id]:
            raise create_line_error(
                path, line, f"a {label} entity refers to {unknown_ids[0]}, which is not in this sentence."
            )
        if token_indices := [indices_by_id[token_id] for token_id in token_ids]:
            spans.append((min(token_indices), max(token_indices) + 1, label))
    return Sentence([word.findtext("{*}form", "") for word in words], sort_outermost_first(spans), line)
