"""Loads a Stanza model and runs it on gold tokens."""

from collections.abc import Mapping
from typing import Any

import stanza
import torch
from stanza.models.common.foundation_cache import load_bert
from stanza.models.common.pretrain import Pretrain, PretrainedWordVocab
from stanza.models.common.vocab import VOCAB_PREFIX
from stanza.models.ner.data import DataLoader
from stanza.models.ner.trainer import Trainer
from stanza.models.ner.utils import merge_tags

from nlpbench_adapters.common.legacy_checkpoints import accept_legacy_checkpoints
from nlpbench_adapters.common.vectors import read_vectors
from nlpbench_adapters.ner.precision import cast_to_float32
from nlpbench_adapters.ner.token_sanitization import sanitize_tokens
from nlpbench_corpora.documents import Span
from nlpbench_corpora.tags import decode_tags

_CPU_BATCH_SIZE = 32


class SentenceLoader(DataLoader):  # type: ignore[misc]
    """Takes lists of `(word, (tag,))`, the format to which Stanza would convert a Document."""

    def _load_doc(self, doc: Any, scheme: Any) -> Any:
        return doc


@accept_legacy_checkpoints()
def download_encoder(name: str) -> None:
    load_bert(name)


@accept_legacy_checkpoints()
def load_vectors(path: str | None, max_vectors: int) -> Any:
    if path is None:
        return None
    if path.endswith(".pt"):
        pretrain = Pretrain(path)
        pretrain.load()  # Stanza would defer loading until first use
        return pretrain
    words, matrix = read_vectors(path, max_vectors)
    special_rows = torch.zeros(len(VOCAB_PREFIX), matrix.shape[1])
    return Pretrain(vocab=PretrainedWordVocab(words), emb=torch.cat([special_rows, torch.from_numpy(matrix)]))


@accept_legacy_checkpoints()
def load_model_file(path: str, *, pretrain: Any, charlms: Mapping[str, object], device: str) -> Any:
    trainer = Trainer(args=dict(charlms), model_file=path, pretrain=pretrain, device=device)
    if pretrain is None and "word_emb" in trainer.model.unsaved_modules:
        # Stanza would continue with random vectors.
        raise ValueError("the model was trained with word vectors. Set the option vectors to their file")
    cast_to_float32(trainer.model)
    return trainer


@accept_legacy_checkpoints()
def load_package(name: str, device: str, download: bool) -> list[Any]:
    language, _, package = name.partition(":")
    pipeline = stanza.Pipeline(
        language,
        processors="tokenize,ner",
        package={"ner": package} if package else "default",
        tokenize_pretokenized=True,
        device=device,
        download_method="reuse_resources" if download else None,
    )
    trainers = list(pipeline.processors["ner"].trainers)
    for trainer in trainers:
        cast_to_float32(trainer.model)
    return trainers


def _predict_tags(trainer: Any, sentences: list[list[str]]) -> list[list[str]]:
    outside_tags = ("O",) * trainer.model.num_output_layers
    is_on_cpu = next(trainer.model.parameters()).device.type == "cpu"
    loader = SentenceLoader(
        [[(word, outside_tags) for word in words] for words in sentences],
        _CPU_BATCH_SIZE if is_on_cpu else len(sentences),
        trainer.args,
        vocab=trainer.vocab,
        evaluation=True,
        bert_tokenizer=trainer.model.bert_tokenizer,
    )
    if loader.num_examples < len(sentences):
        raise ValueError(f"Stanza drops sentences that are too long for {trainer.args['bert_model']}")
    return [tags for batch in loader for tags in trainer.predict(batch)]


def predict_spans(trainers: list[Any], batch: list[list[str]]) -> list[list[Span]]:
    order = sorted(range(len(batch)), key=lambda index: len(batch[index]))
    sentences = [sanitize_tokens(batch[index]) for index in order]
    with torch.inference_mode():
        tags_by_model = [_predict_tags(trainer, sentences) for trainer in trainers]
    tags = {
        index: merge_tags(*model_tags) if len(model_tags) > 1 else model_tags[0]
        for index, *model_tags in zip(order, *tags_by_model, strict=True)
    }
    return [decode_tags(tags[index]) for index in range(len(batch))]
