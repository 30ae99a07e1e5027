"""Runs Stanza's trainer in the shared training loop, so that training can resume."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from stanza.models.common.vocab import VOCAB_PREFIX
from stanza.models.ner.trainer import Trainer
from stanza.models.ner_tagger import parse_args
from torch import Tensor

from nlpbench_adapters.common.legacy_checkpoints import accept_legacy_checkpoints
from nlpbench_adapters.ner.crf_partition import compute_log_partition
from nlpbench_adapters.ner.dev_score import compute_dev_f_score
from nlpbench_adapters.ner.precision import cast_to_float32
from nlpbench_adapters.ner.stanza.encoder_cache import EncoderCache
from nlpbench_adapters.ner.stanza.inference import SentenceLoader, predict_spans
from nlpbench_adapters.ner.token_sanitization import sanitize_tokens
from nlpbench_adapters.protocol import Context, TaggedSentences
from nlpbench_adapters.training.torch_learner import TorchLearner, seed_everything
from nlpbench_corpora.tags import encode_bioes


def compute_log_norm(crf: Any, emissions: Tensor, padding: Tensor, _: Tensor) -> Tensor:
    """A faster replacement for Stanza's `CRFLoss.crf_log_norm`."""
    return compute_log_partition(emissions, padding, crf._transitions).logsumexp(dim=1)


class StanzaLearner(TorchLearner):
    @accept_legacy_checkpoints()
    def __init__(
        self,
        train: TaggedSentences,
        dev: TaggedSentences,
        context: Context,
        *,
        overrides: Mapping[str, object],
        pretrain: Any,
        file_name: str,
    ) -> None:
        seed_everything(context.seed)
        # Stanza's default, plain SGD, is meant for tens of thousands of steps.
        arguments = parse_args(["--shorthand", f"{context.language}_corpus", "--optim", "adam"]) | overrides
        if pretrain:
            arguments["word_emb_dim"] = pretrain.emb.shape[1]
            # By default Stanza looks words up in lower case, and would miss the names in cased vectors.
            arguments["lowercase"] = all(
                word == word.lower() for word in pretrain.vocab if word not in VOCAB_PREFIX
            )
        sentences = [
            [
                (word, (tag,))
                for word, tag in zip(sanitize_tokens(tokens), encode_bioes(spans, len(tokens)), strict=True)
            ]
            for tokens, spans in train
        ]
        self._loader = SentenceLoader(sentences, 1, arguments, pretrain)
        self._examples = self._loader.preprocess(sentences, self._loader.vocab, arguments)
        self._trainer = Trainer(
            args=arguments, vocab=self._loader.vocab, pretrain=pretrain, device=context.device
        )
        cast_to_float32(self._trainer.model)
        super().__init__(self._trainer.model, self._trainer.optimizer)
        for group in self.optimizer.param_groups:
            group["fused"] = True  # the unfused update is equivalent, but takes a fifth of a step's time
        for crf in self._trainer.model.crits:
            crf.crf_log_norm = partial(compute_log_norm, crf)
        self._dev = dev
        self._file_name = file_name
        self._encoder_cache = EncoderCache()

    def train_batch(self, examples: list[int]) -> None:
        self._loader.data = [[self._examples[index] for index in examples]]
        with self._encoder_cache.patch_stanza():
            self._trainer.update(self._loader[0])

    def compute_dev_score(self) -> float:
        with self._encoder_cache.patch_stanza():
            return compute_dev_f_score(partial(predict_spans, [self._trainer]), self._dev)

    def save_model(self, directory: Path) -> None:
        path = directory / self._file_name
        self._trainer.save(str(path))
        if not path.exists():  # Stanza only logs a warning
            raise OSError(f"Stanza could not save the model to {path}")
