"""The `spacy` adapter: options, training and loading."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from nlpbench_adapters.common.embedding_facts import build_embedding_facts
from nlpbench_adapters.common.option_validation import filter_local_paths, require_files, require_positive
from nlpbench_adapters.ner.spacy.config import SpacyConfig
from nlpbench_adapters.ner.spacy.plugins import find_optional_packages
from nlpbench_adapters.protocol import Context, TaggedSentences
from nlpbench_adapters.training.loop import MODEL_SUBDIRECTORY, Schedule, fit_learner
from nlpbench_corpora.documents import Span


def _find_pipeline_directory(model: str) -> Path | None:
    """Return the directory of `model`, a path or a package name, or None if the package is not installed."""
    directory = Path(model)
    if model.isidentifier() and not directory.exists():
        spec = find_spec(model)
        if not spec or not spec.origin:
            return None
        directory = Path(spec.origin).parent
    config_paths = [*directory.glob("config.cfg"), *directory.glob("*/config.cfg")]
    if not config_paths:
        raise ValueError(f"model is {model}, which is not a spaCy pipeline: it has no config.cfg")
    return config_paths[0].parent


class SpacyTagger:
    """spaCy's entity recognizer or span categorizer, trained on the corpus or loaded.

    model: An installed pipeline's name, or a pipeline's directory. If omitted, a pipeline is trained.
    component: The component to train: "ner", or "spancat", which learns nested entities.
    vectors: A fastText, word2vec or GloVe file of static vectors.
    max_vectors: The maximum number of words to read from `vectors`.
    vectors_from: An encoder's name or directory. Its subword embeddings are used instead of `vectors`.
    dropout: The dropout rate during training.
    width: The size of the token vectors.
    depth: The number of convolutional layers.
    """

    task = "ner"
    devices = ("cpu", "cuda")
    packages: tuple[str, ...] = ("spacy",)
    gpu_packages = ("cupy",)
    extra = "spacy"
    public_options = ("model", "component", "vectors", "vectors_from")
    resumes = True
    recipe_version = "1"

    def __init__(
        self,
        model: str | None = None,
        component: Literal["ner", "spancat"] = "ner",
        vectors: str | None = None,
        max_vectors: int = 200_000,
        vectors_from: str | None = None,
        steps: int = 3000,
        max_epochs: int = 20,
        train_batch_size: int = 32,
        learning_rate: float = 0.002,
        dropout: float = 0.2,
        width: int = 96,
        depth: int = 4,
    ) -> None:
        self._schedule = Schedule(
            steps=steps, max_epochs=max_epochs, batch_size=train_batch_size, learning_rate=learning_rate
        )
        require_positive(width=width, depth=depth, max_vectors=max_vectors)
        require_files(vectors=vectors)
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {dropout}")
        if vectors and vectors_from:
            raise ValueError("set either vectors or vectors_from, not both")
        self._model = model
        self._config = SpacyConfig(
            component=component,
            vectors=vectors,
            vectors_from=vectors_from,
            max_vectors=max_vectors,
            width=width,
            depth=depth,
            dropout=dropout,
        )
        self._pipeline_directory = _find_pipeline_directory(model) if model else None
        config_text = ""
        if self._pipeline_directory:
            config_text = (self._pipeline_directory / "config.cfg").read_text(encoding="utf-8")
        has_span_groups = '"spancat' in config_text or "annotate_ents = false" in config_text
        self.nested = has_span_groups if model else component == "spancat"
        self.trains = model is None
        self.artifacts = filter_local_paths(vectors, vectors_from)
        self._package = model if model and model.isidentifier() and not Path(model).exists() else None
        self.optional_packages = find_optional_packages(config_text, self._package)
        if vectors_from:
            self.packages += ("tokenizers", "safetensors", "huggingface_hub")

    def unavailable(self, device: str) -> str | None:
        if self._model and not self._pipeline_directory:
            return f"The pipeline {self._model} is not installed. Run: python -m spacy download {self._model}"
        if device == "cuda":
            from thinc.compat import has_cupy_gpu

            return (
                None if has_cupy_gpu else "CuPy cannot use the GPU. Install the build for your CUDA version."
            )
        return None

    def train(self, train: TaggedSentences, dev: TaggedSentences, context: Context) -> None:
        from nlpbench_adapters.ner.spacy.learner import SpacyLearner

        learner = SpacyLearner(train, dev, context, config=self._config)
        fit_learner(learner, train, dev, schedule=self._schedule, context=context)

    def load(self, context: Context) -> None:
        from nlpbench_adapters.ner.spacy.pipeline import Pipeline

        if self._package:
            # The import registers the package's custom components and adds its version to the record.
            import_module(self._package)
        self._pipeline = Pipeline.load(
            self._pipeline_directory or context.model_dir / MODEL_SUBDIRECTORY, context.device
        )

    def predict(self, batch: list[list[str]]) -> list[list[Span]]:
        return self._pipeline.predict(batch)

    def facts(self) -> dict[str, str]:
        return build_embedding_facts(
            trains=self.trains, static=[self._config.vectors, self._config.vectors_from]
        )
