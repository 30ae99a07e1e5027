"""Creates and trains a Flair tagger. Avoids Flair's trainer, which counts epochs and cannot resume."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from flair import embeddings as flair_embeddings
from flair.data import Dictionary
from flair.models import SequenceTagger

from nlpbench_adapters.common.legacy_checkpoints import accept_legacy_checkpoints
from nlpbench_adapters.common.vectors import read_vectors
from nlpbench_adapters.ner.dev_score import compute_f_score
from nlpbench_adapters.ner.flair.inference import create_sentence, get_predicted_spans, set_device
from nlpbench_adapters.ner.flair.loss import compute_summed_loss
from nlpbench_adapters.ner.precision import cast_to_float32
from nlpbench_adapters.ner.token_sanitization import sanitize_tokens
from nlpbench_adapters.protocol import Context, TaggedSentences
from nlpbench_adapters.training.torch_learner import TorchLearner, create_autocast, seed_everything
from nlpbench_corpora.tags import encode_bioes

_LABEL_TYPE = "ner"
_DEV_CHUNK_SIZE = 128
_FORBIDDEN_TRANSITION_SCORE = -10_000


def _create_dictionary(items: Iterable[str], add_unk: bool = True) -> Dictionary:
    dictionary = Dictionary(add_unk=add_unk)
    for item in sorted(set(items)):
        dictionary.add_item(item)
    return dictionary


@accept_legacy_checkpoints()
def _create_embedding(kind: str, name: str, *, word_counts: Counter[str], max_vectors: int) -> Any:
    if kind == "chars":
        return flair_embeddings.CharacterEmbeddings(_create_dictionary("".join(word_counts)), 50, 50)
    if kind == "flair":
        return flair_embeddings.FlairEmbeddings(name)
    if kind == "transformer":
        encoder = flair_embeddings.TransformerWordEmbeddings(
            name, layers="all", layer_mean=True, fine_tune=False, use_context=False
        )
        return cast_to_float32(encoder)
    if not name:
        # Words that occur once are excluded, so that the embedding of unknown words is trained too.
        frequent_words = _create_dictionary(word for word, count in word_counts.items() if count > 1)
        return flair_embeddings.OneHotEmbeddings(frequent_words, embedding_length=100)
    if not Path(name).is_file():
        return flair_embeddings.WordEmbeddings(name)
    vocabulary, matrix = read_vectors(name, max_vectors)
    indices = {word: index for index, word in enumerate(vocabulary)}
    embedding = flair_embeddings.WordEmbeddings(
        None, vocab=indices, embedding_length=matrix.shape[1], name="vectors"
    )
    embedding.embedding.weight.data[: len(matrix)] = torch.from_numpy(matrix)
    return embedding


def create_tagger(
    train: TaggedSentences,
    context: Context,
    *,
    embeddings: list[tuple[str, str]],
    max_vectors: int,
    hidden_size: int,
    crf: bool,
) -> SequenceTagger:
    """Return an untrained tagger for the labels of `train`. `embeddings` holds (kind, name) pairs."""
    set_device(context.device)
    seed_everything(context.seed)
    word_counts = Counter(token for tokens, _ in train for token in sanitize_tokens(tokens))
    stack = flair_embeddings.StackedEmbeddings(
        [
            _create_embedding(kind, name, word_counts=word_counts, max_vectors=max_vectors)
            for kind, name in embeddings
        ]
    )
    # List the tags explicitly, since Flair would treat extended CNEC's entity label O as the outside tag.
    labels = {label for _, spans in train for _, _, label in spans}
    tags = _create_dictionary(
        ["O", *(f"{prefix}-{label}" for label in labels for prefix in "BIES")], add_unk=False
    )
    tagger = SequenceTagger(stack, tags, _LABEL_TYPE, hidden_size=hidden_size, use_crf=crf)
    if crf:  # Flair initializes the allowed transitions randomly, which a short training cannot correct
        transitions = tagger.crf.transitions.data
        transitions[transitions > _FORBIDDEN_TRANSITION_SCORE] = 0
    return tagger


def _enable_mixed_precision(embedding: Any) -> None:
    """Patch `embedding.forward` for training. The patch is not saved with the model."""
    forward = create_autocast(embedding.model.device.type)(embedding.forward)
    embedding.forward = lambda **inputs: {name: tensor.float() for name, tensor in forward(**inputs).items()}


class FlairLearner(TorchLearner):
    def __init__(
        self, tagger: SequenceTagger, train: TaggedSentences, dev: TaggedSentences, *, file_name: str
    ) -> None:
        stack: Any = tagger.embeddings
        self._frozen_embeddings = [embedding for embedding in stack.embeddings if embedding.static_embeddings]
        for embedding in self._frozen_embeddings:
            embedding.requires_grad_(False)
            if isinstance(embedding, flair_embeddings.TransformerWordEmbeddings):
                _enable_mixed_precision(embedding)
        super().__init__(
            tagger,
            torch.optim.Adam([parameter for parameter in tagger.parameters() if parameter.requires_grad]),
        )
        self._tagger = tagger
        self._file_name = file_name
        self._trainable_embedding_names = [
            embedding.name for embedding in stack.embeddings if not embedding.static_embeddings
        ]
        self._train = [(create_sentence(tokens), spans) for tokens, spans in train]
        self._dev = [(create_sentence(tokens), spans) for tokens, spans in dev]

    def train_batch(self, examples: list[int]) -> None:
        for embedding in self._frozen_embeddings:
            embedding.eval()
        batch = sorted((self._train[index] for index in examples), key=lambda example: -len(example[0]))
        sentences = [sentence for sentence, _ in batch]
        tags = [tag for sentence, spans in batch for tag in encode_bioes(spans, len(sentence))]
        tagger = self._tagger
        gold = torch.tensor(
            tagger.label_dictionary.get_idx_for_items(tags), device=tagger.linear.weight.device
        )
        self.backward_and_step(compute_summed_loss(tagger, sentences, gold) / len(batch), max_norm=5)
        self._clear_trainable_embeddings(sentences)

    def compute_dev_score(self) -> float:
        sentences = [sentence for sentence, _ in self._dev]
        self._tagger.eval()
        # Predict in chunks, since Flair iterates over all sentences of a call after each mini-batch.
        for start in range(0, len(sentences), _DEV_CHUNK_SIZE):
            self._tagger.predict(sentences[start : start + _DEV_CHUNK_SIZE], embedding_storage_mode="cpu")
        self._clear_trainable_embeddings(sentences)
        return compute_f_score(
            (gold, get_predicted_spans(sentence, _LABEL_TYPE)) for sentence, gold in self._dev
        )

    def _clear_trainable_embeddings(self, sentences: list[Any]) -> None:
        """Frozen embeddings stay cached on `sentences`, so that they are computed only once."""
        for sentence in sentences:
            sentence.clear_embeddings(self._trainable_embedding_names)
            sentence.to("cpu")

    def save_model(self, directory: Path) -> None:
        self._tagger.save(directory / self._file_name)
