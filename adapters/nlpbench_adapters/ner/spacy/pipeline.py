"""Loads a spaCy pipeline and runs it on gold tokens."""

import sys
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Self

import spacy
from spacy.language import Language
from spacy.pipeline import SpanCategorizer, SpanRuler
from spacy.tokens import Doc
from thinc.api import require_gpu

from nlpbench_adapters.ner.spacy.config import PIECE_VECTORS
from nlpbench_adapters.ner.spacy.plugins import (
    ENCODER_FACTORIES,
    FACTORY_GROUP,
    OTHER_TASK_FACTORIES,
    find_factory_names,
)
from nlpbench_adapters.ner.token_sanitization import sanitize_tokens
from nlpbench_corpora.documents import Span

# Otherwise each new Language imports every installed plug-in, with its frameworks, whether it is used or not.
spacy.util.registry._entry_point_factories.entry_points = False


def create_doc(nlp: Language, tokens: list[str]) -> Doc:
    return Doc(nlp.vocab, words=sanitize_tokens(tokens))


def set_device(device: str) -> None:
    if device == "cuda":
        require_gpu()


def register_piece_vectors() -> None:
    """Call this only for a pipeline that uses `PieceVectors`, since they require spaCy 3.7 or later."""
    import_module("nlpbench_adapters.ner.spacy.piece_vectors")


def _find_unused_components(directory: Path) -> list[str]:
    """Return the components that NER does not depend on, so that their time and memory are not measured."""
    components = spacy.util.load_config(directory / "config.cfg")["components"]
    factories = {name: component.get("factory") for name, component in components.items()}
    entity_components = [
        name for name, factory in factories.items() if factory not in ENCODER_FACTORIES | OTHER_TASK_FACTORIES
    ]
    if not entity_components:
        raise ValueError(f"the pipeline has no component that finds entities, only {list(components)}")
    if "span_finder" in factories.values() or any(
        factories[name] not in ("ner", "spancat") for name in entity_components
    ):
        return []  # rules and custom components may read any annotation
    has_listener = any("Listener" in str(components[name]) for name in entity_components)
    unused_factories = OTHER_TASK_FACTORIES if has_listener else OTHER_TASK_FACTORIES | ENCODER_FACTORIES
    return [name for name, factory in factories.items() if factory in unused_factories]


def _load_plugins(factory_names: set[str], language: type[Language]) -> None:
    """Import plug-ins until `factory_names` are registered, starting with those that list one of them."""
    if all(map(language.has_factory, factory_names)):
        return
    plugins = sorted(entry_points(group=FACTORY_GROUP), key=lambda entry: entry.name not in factory_names)
    for plugin in plugins:
        try:
            plugin.load()
        except ImportError as error:
            if plugin.name in factory_names:
                raise
            print(f"Skipped the spaCy plug-in {plugin.value}: {error}", file=sys.stderr)
        if all(map(language.has_factory, factory_names)):
            return


def _find_span_keys(nlp: Language) -> list[str]:
    """Return the keys of the span groups that hold predictions, and not a suggester's candidates."""
    candidate_keys = {
        nlp.get_pipe_config(name).get("suggester", {}).get("spans_key") for name in nlp.pipe_names
    }
    keys = []
    for _, component in nlp.pipeline:
        if isinstance(component, SpanCategorizer):
            keys.append(component.key)
        elif isinstance(component, SpanRuler) and component.key and not component.annotate_ents:
            keys += {component.key} - candidate_keys
    return list(dict.fromkeys(keys))


class Pipeline:
    def __init__(self, nlp: Language) -> None:
        self._nlp = nlp
        self._span_keys = _find_span_keys(nlp)

    @classmethod
    def load(cls, directory: Path, device: str) -> Self:
        set_device(device)
        config = (directory / "config.cfg").read_text(encoding="utf-8")
        if PIECE_VECTORS in config:
            register_piece_vectors()
        Language()  # registers spaCy's own factories
        language = spacy.util.get_lang_class(spacy.util.load_config(directory / "config.cfg")["nlp"]["lang"])
        _load_plugins(find_factory_names(config), language)
        return cls(spacy.load(directory, exclude=_find_unused_components(directory)))

    def predict(self, batch: list[list[str]]) -> list[list[Span]]:
        docs = self._nlp.pipe([create_doc(self._nlp, tokens) for tokens in batch], batch_size=len(batch))
        return list(map(self._read_spans, docs))

    def _read_spans(self, doc: Doc) -> list[Span]:
        keys = self._span_keys
        if not keys and doc.spans and not doc.has_annotation("ENT_IOB"):
            keys = list(doc.spans)  # a custom component that writes only span groups
        spans = [*doc.ents, *(span for key in keys for span in doc.spans.get(key, ()) if span.label_)]
        return [(span.start, span.end, span.label_) for span in spans]
