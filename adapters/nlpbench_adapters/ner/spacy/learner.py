"""Creates and trains a spaCy pipeline."""

import pickle
from pathlib import Path
from typing import Any, cast

import spacy
from spacy.language import Language
from spacy.tokens import Span as SpacySpan
from spacy.training import Example
from spacy.vectors import Vectors
from thinc.api import fix_random_seed, get_current_ops

from nlpbench_adapters.common.vectors import read_vectors
from nlpbench_adapters.ner.dev_score import compute_dev_f_score
from nlpbench_adapters.ner.spacy.config import PIECE_VECTORS, SpacyConfig
from nlpbench_adapters.ner.spacy.pipeline import Pipeline, create_doc, register_piece_vectors, set_device
from nlpbench_adapters.protocol import Context, TaggedSentences
from nlpbench_corpora.documents import Span

_STATE_FILE = "state.pickle"


def _create_blank_pipeline(language: str, config: SpacyConfig) -> Language:
    # The input is already tokenized, so omit the word segmenters that some languages depend on.
    overrides = {"nlp": {"tokenizer": {"@tokenizers": "spacy.Tokenizer.v1"}}}
    if config.vectors_from:
        register_piece_vectors()
        overrides["nlp"]["vectors"] = {"@vectors": PIECE_VECTORS}
    try:
        return spacy.blank(language, config=overrides)
    except ImportError:
        return spacy.blank("xx", config=overrides)


def _build_tok2vec_config(config: SpacyConfig) -> dict[str, Any]:
    """Return the tok2vec architecture of spaCy's `efficiency` template."""
    return {
        "@architectures": "spacy.Tok2Vec.v2",
        "embed": {
            "@architectures": "spacy.MultiHashEmbed.v2",
            "width": config.width,
            "attrs": ["NORM", "PREFIX", "SUFFIX", "SHAPE"],
            "rows": [5000, 1000, 2500, 2500],
            "include_static_vectors": bool(config.vectors or config.vectors_from),
        },
        "encode": {
            "@architectures": "spacy.MaxoutWindowEncoder.v2",
            "width": config.width,
            "depth": config.depth,
            "window_size": 1,
            "maxout_pieces": 3,
        },
    }


class SpacyLearner:
    def __init__(
        self, train: TaggedSentences, dev: TaggedSentences, context: Context, *, config: SpacyConfig
    ) -> None:
        set_device(context.device)
        self.set_seed(context.seed)
        self._dev = dev
        self._config = config
        self._nlp = _create_blank_pipeline(context.language, config)
        if config.vectors_from:
            self._nlp.vocab.vectors.distill_embeddings(
                config.vectors_from, (word for tokens, _ in train for word in tokens)
            )
        if config.vectors:
            words, matrix = read_vectors(config.vectors, config.max_vectors)
            self._nlp.vocab.vectors = Vectors(
                strings=self._nlp.vocab.strings,
                data=get_current_ops().asarray(cast(Any, matrix)),
                keys=words,
                name="vectors",
            )
        component_config: dict[str, Any] = {"model": {"tok2vec": _build_tok2vec_config(config)}}
        if config.component == "spancat":
            # By default only spans of up to three tokens would be proposed.
            max_span_length = max((end - start for _, spans in train for start, end, _ in spans), default=1)
            component_config["suggester"] = {
                "@misc": "spacy.ngram_suggester.v1",
                "sizes": list(range(1, max_span_length + 1)),
            }
        self._component = cast(Any, self._nlp.add_pipe(config.component, config=component_config))
        self._examples = [self._create_example(tokens, spans) for tokens, spans in train]
        self._optimizer = self._nlp.initialize(lambda: self._examples)
        self._parameters = [
            (node, name) for node in self._component.model.walk() for name in node.param_names
        ]

    def _create_example(self, tokens: list[str], spans: list[Span]) -> Example:
        reference = create_doc(self._nlp, tokens)
        entities = [SpacySpan(reference, *span) for span in spans]
        if self._config.component == "spancat":
            reference.spans[self._component.key] = entities
        else:
            reference.set_ents(entities)
        return Example(create_doc(self._nlp, tokens), reference)

    def set_seed(self, seed: int) -> None:
        fix_random_seed(seed)

    def update_weights(self, examples: list[int], learning_rate: float) -> None:
        self._optimizer.learn_rate = learning_rate
        self._nlp.update(
            [self._examples[index] for index in examples], drop=self._config.dropout, sgd=self._optimizer
        )

    def compute_dev_score(self) -> float:
        return compute_dev_f_score(Pipeline(self._nlp).predict, self._dev)

    def save_model(self, directory: Path) -> None:
        self._nlp.to_disk(directory)

    def _get_moment_tables(self) -> list[dict[Any, Any]]:
        return [self._optimizer.mom1, self._optimizer.mom2]

    def save_state(self, directory: Path) -> None:
        """Save NumPy arrays, so that training can resume on a different device."""
        state = []
        for node, name in self._parameters:
            key = node.id, name
            arrays = [
                node.get_param(name),
                *(table[key] for table in self._get_moment_tables() if key in table),
            ]
            state.append((self._optimizer.nr_update[key], [node.ops.to_numpy(array) for array in arrays]))
        (directory / _STATE_FILE).write_bytes(pickle.dumps(state))

    def load_state(self, directory: Path) -> None:
        state = pickle.loads((directory / _STATE_FILE).read_bytes())
        for (node, name), (update_count, arrays) in zip(self._parameters, state, strict=True):
            weights, *moments = map(node.ops.asarray, arrays)
            node.set_param(name, weights)
            self._optimizer.nr_update[node.id, name] = update_count
            for table, moment in zip(self._get_moment_tables(), moments, strict=False):
                table[node.id, name] = moment
