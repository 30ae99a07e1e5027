"""The `stanza` adapter: options, training and loading."""

import re
from pathlib import Path

from nlpbench_adapters.common.embedding_facts import build_embedding_facts
from nlpbench_adapters.common.hardware import get_torch_unavailable_reason, require_on_device
from nlpbench_adapters.common.option_validation import filter_local_paths, require_files, require_positive
from nlpbench_adapters.protocol import Context, TaggedSentences
from nlpbench_adapters.training.loop import MODEL_SUBDIRECTORY, Schedule, fit_learner
from nlpbench_corpora.documents import Span

_MODEL_FILE = "tagger.pt"
_VECTORS_FILE = "vectors.pt"
_PACKAGE_NAME = re.compile(r"[a-z][\w-]*(:[\w-]+)?")


class StanzaTagger:
    """Stanza's BiLSTM-CRF, trained on the corpus or loaded.

    model: A language, as in "en"; a language and package, as in "en:conll03_charlm"; or the path of a
        model. If omitted, a model is trained.
    vectors: A fastText, word2vec or GloVe file, or a Stanza pretrain (.pt). If `model` is a path, this
        must be the file that it was trained with.
    forward_charlm: The path of a forward Stanza character language model. If `model` is a path, this must be
        the file that it was trained with.
    backward_charlm: The path of the backward model that matches `forward_charlm`.
    transformer: The name or path of an encoder, whose weights stay frozen.
    hidden_size: The LSTM's hidden size per direction.
    max_vectors: The maximum number of words to read from `vectors`.
    """

    task = "ner"
    devices = ("cpu", "cuda")
    packages: tuple[str, ...] = ("stanza", "torch")
    extra = "stanza"
    public_options = ("model", "vectors", "forward_charlm", "backward_charlm", "transformer")
    nested = False
    resumes = True
    options_with_model = ("vectors", "max_vectors", "forward_charlm", "backward_charlm")
    recipe_version = "3"
    unavailable = staticmethod(get_torch_unavailable_reason)

    def __init__(
        self,
        model: str | None = None,
        vectors: str | None = None,
        forward_charlm: str | None = None,
        backward_charlm: str | None = None,
        transformer: str | None = None,
        hidden_size: int = 256,
        max_vectors: int = 200_000,
        steps: int = 2000,
        max_epochs: int = 30,
        train_batch_size: int = 32,
        learning_rate: float = 0.003,
    ) -> None:
        self._schedule = Schedule(
            steps=steps, max_epochs=max_epochs, batch_size=train_batch_size, learning_rate=learning_rate
        )
        require_positive(hidden_size=hidden_size, max_vectors=max_vectors)
        self._is_package = bool(model and _PACKAGE_NAME.fullmatch(model) and not Path(model).is_file())
        require_files(model=None if self._is_package else model, vectors=vectors)
        require_files(forward_charlm=forward_charlm, backward_charlm=backward_charlm)
        if self._is_package and (vectors or forward_charlm):
            raise ValueError(
                f"model is the package {model}, which includes vectors and character language models. "
                "Remove the options vectors, forward_charlm and backward_charlm"
            )
        if bool(forward_charlm) != bool(backward_charlm):
            raise ValueError("set both forward_charlm and backward_charlm, or neither")
        self._model = model
        self._vectors = vectors
        self._max_vectors = max_vectors
        self._charlms = {"charlm_forward_file": forward_charlm, "charlm_backward_file": backward_charlm}
        self._transformer = transformer
        self._architecture = {"hidden_dim": hidden_size, "charlm": bool(forward_charlm)}
        self.trains = model is None
        self.artifacts = filter_local_paths(vectors, forward_charlm, backward_charlm, transformer)
        if transformer:
            self.packages += ("transformers",)
        self.optional_packages = ("transformers", "accelerate") if model else ()

    def train(self, train: TaggedSentences, dev: TaggedSentences, context: Context) -> None:
        from nlpbench_adapters.ner.stanza.inference import load_vectors
        from nlpbench_adapters.ner.stanza.learner import StanzaLearner

        pretrain = load_vectors(self._vectors, self._max_vectors)
        if pretrain:
            pretrain.save(str(context.model_dir / _VECTORS_FILE))
        overrides = {**self._architecture, **self._charlms, "bert_model": self._transformer}
        learner = StanzaLearner(
            train, dev, context, overrides=overrides, pretrain=pretrain, file_name=_MODEL_FILE
        )
        fit_learner(learner, train, dev, schedule=self._schedule, context=context)

    def prepare(self, context: Context) -> None:
        if self._transformer and not Path(self._transformer).exists():
            from nlpbench_adapters.ner.stanza.inference import download_encoder

            download_encoder(self._transformer)  # a model from another machine does not include the encoder
        if self._model and self._is_package:
            from nlpbench_adapters.ner.stanza.inference import load_package

            load_package(self._model, "cpu", download=True)
        elif self._model and self._vectors and not self._vectors.endswith(".pt"):
            from nlpbench_adapters.ner.stanza.inference import load_vectors

            load_vectors(self._vectors, self._max_vectors).save(str(context.model_dir / _VECTORS_FILE))

    def load(self, context: Context) -> None:
        from nlpbench_adapters.ner.stanza.inference import (
            load_model_file,
            load_package,
            load_vectors,
            predict_spans,
        )

        if self._model and self._is_package:
            self._trainers = load_package(self._model, context.device, download=False)
        else:
            model_path = self._model or str(context.model_dir / MODEL_SUBDIRECTORY / _MODEL_FILE)
            is_converted = self._vectors and not (self._model and self._vectors.endswith(".pt"))
            vectors_path = str(context.model_dir / _VECTORS_FILE) if is_converted else self._vectors
            pretrain = load_vectors(vectors_path, self._max_vectors)
            self._trainers = [
                load_model_file(model_path, pretrain=pretrain, charlms=self._charlms, device=context.device)
            ]
        for trainer in self._trainers:
            require_on_device(trainer.model, context.device)
        self._predict_spans = predict_spans

    def predict(self, batch: list[list[str]]) -> list[list[Span]]:
        return self._predict_spans(self._trainers, batch)

    def facts(self) -> dict[str, str]:
        frozen = [*self._charlms.values(), self._transformer]
        return build_embedding_facts(trains=self.trains, static=[self._vectors], frozen=frozen)
