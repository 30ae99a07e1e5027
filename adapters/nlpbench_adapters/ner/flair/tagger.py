"""The `flair` adapter: options, training and loading."""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from nlpbench_adapters.common.embedding_facts import build_embedding_facts
from nlpbench_adapters.common.hardware import get_torch_unavailable_reason, require_on_device
from nlpbench_adapters.common.option_validation import filter_local_paths, require_files, require_positive
from nlpbench_adapters.ner.flair.compatibility import import_flair
from nlpbench_adapters.protocol import Context, TaggedSentences
from nlpbench_adapters.training.loop import MODEL_SUBDIRECTORY, Schedule, fit_learner
from nlpbench_corpora.documents import Span

_MODEL_FILE = "tagger.pt"
_EMBEDDING_FORMS = ("word", "chars", "word:NAME", "flair:NAME", "transformer:NAME")
_VECTORS_NAME = re.compile(r"[\w-]+")


class FlairTagger:
    """Flair's BiLSTM tagger over a stack of embeddings, trained on the corpus or loaded.

    model: A Flair model's name or path. If omitted, a model is trained.
    embeddings: Any of "word" and "chars", which are trained, and "word:NAME", "flair:NAME" and
        "transformer:NAME", which stay frozen. NAME is a path or a name that Flair knows.
    crf: Whether a CRF decodes the tags.
    hidden_size: The LSTM's hidden size per direction.
    max_vectors: The maximum number of words to read from a vector file.
    """

    task = "ner"
    devices = ("cpu", "cuda")
    packages: tuple[str, ...] = ("flair", "torch", "transformers", "sklearn", "scipy", "matplotlib", "PIL")
    extra = "flair"
    public_options = ("model", "embeddings")
    nested = False
    resumes = True
    recipe_version = "3"

    def __init__(
        self,
        model: str | None = None,
        embeddings: Sequence[str] = ("word", "chars"),
        crf: bool = True,
        hidden_size: int = 256,
        max_vectors: int = 200_000,
        steps: int = 2000,
        max_epochs: int = 30,
        train_batch_size: int = 32,
        learning_rate: float = 0.005,
    ) -> None:
        self._schedule = Schedule(
            steps=steps, max_epochs=max_epochs, batch_size=train_batch_size, learning_rate=learning_rate
        )
        require_positive(hidden_size=hidden_size, max_vectors=max_vectors)
        self._embeddings = [embedding.partition(":")[::2] for embedding in embeddings]
        forms = [f"{kind}:NAME" if name else kind for kind, name in self._embeddings]
        if not forms or not set(forms) <= set(_EMBEDDING_FORMS):
            raise ValueError(
                f"embeddings takes one or more of {', '.join(_EMBEDDING_FORMS)}, not {list(embeddings)}"
            )
        self._model = model
        self._crf = crf
        self._hidden_size = hidden_size
        self._max_vectors = max_vectors
        self.trains = model is None
        self.artifacts = filter_local_paths(*(name for _, name in self._embeddings))
        self._named_vectors = [
            name for kind, name in self._embeddings if kind == "word" and name and not Path(name).is_file()
        ]
        for name in self._named_vectors:
            if not _VECTORS_NAME.fullmatch(name):
                require_files(embeddings=name)
        # Older pretrained models contain pickled gensim objects.
        self.optional_packages = ("gensim",) if model or self._named_vectors else ()

    def unavailable(self, device: str) -> str | None:
        if self._named_vectors and not find_spec("gensim"):
            return (
                f"word:{self._named_vectors[0]} is not a file, and Flair loads vectors by name with gensim, "
                "which needs Python 3.13 or earlier. Give the path of a fastText, word2vec or GloVe file, "
                'or set python = "python3.13" and requirements = ["flair[word-embeddings]"] for this system.'
            )
        return get_torch_unavailable_reason(device)

    def train(self, train: TaggedSentences, dev: TaggedSentences, context: Context) -> None:
        import_flair()
        from nlpbench_adapters.ner.flair.learner import FlairLearner, create_tagger

        tagger = create_tagger(
            train,
            context,
            embeddings=self._embeddings,
            max_vectors=self._max_vectors,
            hidden_size=self._hidden_size,
            crf=self._crf,
        )
        learner = FlairLearner(tagger, train, dev, file_name=_MODEL_FILE)
        fit_learner(learner, train, dev, schedule=self._schedule, context=context)

    def prepare(self, context: Context) -> None:
        if self._model and not Path(self._model).exists():
            self.load(context)  # downloads the model

    def load(self, context: Context) -> None:
        import_flair()
        from nlpbench_adapters.ner.flair.inference import load_tagger, predict_spans

        self._tagger = load_tagger(
            self._model or str(context.model_dir / MODEL_SUBDIRECTORY / _MODEL_FILE), context.device
        )
        require_on_device(self._tagger, context.device)
        self._predict_spans = predict_spans

    def predict(self, batch: list[list[str]]) -> list[list[Span]]:
        return self._predict_spans(self._tagger, batch)

    def facts(self) -> dict[str, str]:
        static = [name for kind, name in self._embeddings if kind == "word"]
        frozen = [name for kind, name in self._embeddings if kind != "word"]
        return build_embedding_facts(trains=self.trains, static=static, frozen=frozen)
