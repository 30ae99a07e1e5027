"""The base class of the `transformers` and `nested` adapters: options, fine-tuning and model loading."""

import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nlpbench_adapters.common.embedding_facts import build_embedding_facts
from nlpbench_adapters.common.hardware import (
    can_int8_overflow,
    get_torch_unavailable_reason,
    has_precision,
    require_on_device,
)
from nlpbench_adapters.common.option_validation import filter_local_paths, require_positive
from nlpbench_adapters.ner.encoder.config import Decoder, EncoderConfig, Precision
from nlpbench_adapters.protocol import Context, TaggedSentences
from nlpbench_adapters.training.loop import MODEL_SUBDIRECTORY, Schedule, fit_learner
from nlpbench_corpora.documents import Span
from nlpbench_corpora.util.atomic_writes import write_atomically
from nlpbench_corpora.util.file_cache import get_file_state
from nlpbench_corpora.util.hashing import compute_digest, compute_source_digest

if TYPE_CHECKING:
    from nlpbench_adapters.ner.encoder.heads import Head
    from nlpbench_adapters.ner.encoder.word_vectors import Ids, Vectors

DEFAULT_ENCODER = "FacebookAI/xlm-roberta-base"
_SOURCE_METADATA_FILE = "source.json"
_ONNX_FILE = "int8.onnx"


class EncoderTagger(ABC):
    """A tagger on a transformer encoder. A subclass supplies the training head and the decoder.

    encoder: The name or directory of the encoder to fine-tune. Default: FacebookAI/xlm-roberta-base.
    precision: fp32, bf16 or fp16 with torch, or int8 with ONNX Runtime. All share one trained model.
    layers: Keep only this many of the encoder's lowest layers. Time decreases proportionally.
    frozen_layers: Freeze this many of the lowest layers.
    rank: Train LoRA updates of this rank instead of the encoder's matrices. 0 trains the matrices.
    freeze_embeddings: Freeze the subword embedding matrix, which saves much time and memory.
    batch_tokens: Subword tokens per update, including padding. Overrides `train_batch_size`.
    """

    task = "ner"
    devices = ("cpu", "cuda")
    packages: tuple[str, ...] = ("transformers", "torch")
    extra = "transformers"
    public_options = ("model", "encoder", "precision")
    resumes = True
    options_with_model = ("precision",)
    recipe_version = "3"
    training_options = (
        *("model", "encoder", "layers", "frozen_layers", "rank", "freeze_embeddings"),
        *("steps", "max_epochs", "train_batch_size", "batch_tokens", "learning_rate", "checkpoints"),
    )

    def __init__(
        self,
        model: str | None = None,
        encoder: str | None = None,
        precision: Precision = "fp32",
        layers: int | None = None,
        frozen_layers: int = 0,
        rank: int = 0,
        freeze_embeddings: bool = True,
        steps: int = 2000,
        max_epochs: int = 20,
        train_batch_size: int = 16,
        batch_tokens: int | None = None,
        learning_rate: float = 1e-4,
        checkpoints: int = 10,
    ) -> None:
        require_positive(layers=layers, train_batch_size=train_batch_size, batch_tokens=batch_tokens)
        self._schedule = Schedule(
            steps=steps,
            max_epochs=max_epochs,
            batch_size=batch_tokens or train_batch_size,
            learning_rate=learning_rate,
            checkpoints=checkpoints,
        )
        self._is_batch_size_in_tokens = batch_tokens is not None
        for name, value in (("rank", rank), ("frozen_layers", frozen_layers)):
            if value < 0:
                raise ValueError(f"{name} must be 0 or more, not {value}")
        self._model = model
        self._precision = precision
        self._config = EncoderConfig(
            encoder=encoder or DEFAULT_ENCODER,
            layers=layers,
            frozen_layers=frozen_layers,
            rank=rank,
            freeze_embeddings=freeze_embeddings,
        )
        self.trains = model is None
        self.artifacts = filter_local_paths(encoder)
        if precision == "int8":
            self.packages += ("onnx", "onnxruntime")

    @abstractmethod
    def _create_head(self, train: TaggedSentences) -> "Head":
        """Return an untrained head for the labels in `train`."""

    @abstractmethod
    def _load_decoder(self, model_directory: Path) -> Decoder:
        """Return the decoder of the Hugging Face model in `model_directory`."""

    def unavailable(self, device: str) -> str | None:
        if self._precision == "int8":
            return "int8 runs on the CPU only." if device == "cuda" else None
        reason = get_torch_unavailable_reason(device)
        if not reason and self._precision != "fp32" and not has_precision(self._precision, device):
            return f"This {'CPU' if device == 'cpu' else 'GPU'} has no {self._precision} instructions."
        return reason

    def train(self, train: TaggedSentences, dev: TaggedSentences, context: Context) -> None:
        from nlpbench_adapters.ner.encoder.learner import EncoderLearner
        from nlpbench_adapters.training.torch_learner import seed_everything

        seed_everything(context.seed)
        learner = EncoderLearner(train, dev, context, config=self._config, head=self._create_head(train))
        lengths = learner.count_subword_tokens()
        fit_learner(
            learner,
            train,
            dev,
            schedule=self._schedule,
            context=context,
            lengths=lengths,
            in_tokens=self._is_batch_size_in_tokens,
        )

    def _get_prepared_directory(self, context: Context) -> Path:
        return context.model_dir / ("for-onnx" if self._precision == "int8" else "for-torch")

    def prepare(self, context: Context) -> None:
        """Download the model and convert it and its tokenizer, so that neither counts as load time."""
        from importlib.metadata import version

        name = self._model or str(context.model_dir / MODEL_SUBDIRECTORY)
        source = Path(name) if Path(name).is_dir() else _download_model(name)
        tool_versions = {package: version(package) for package in (*self.packages, "tokenizers")}
        conversion_key = [compute_source_digest(Path(__file__).parent), can_int8_overflow()]
        metadata = {
            "folder": str(source.resolve()),  # stored models have this key
            "state": compute_digest(
                [conversion_key, [get_file_state(path) for path in sorted(source.iterdir())]]
            ),
            "tools": tool_versions,
            "revision": None if Path(name).is_dir() else source.name,
        }
        directory = self._get_prepared_directory(context)
        if (directory / _SOURCE_METADATA_FILE).exists() and _read_source_metadata(directory) == metadata:
            return
        from nlpbench_adapters.ner.encoder.subword_tokenizer import SubwordTokenizer

        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        tokenizer = SubwordTokenizer.from_pretrained(str(source))
        tokenizer.save(directory)
        if self._precision == "int8":
            from nlpbench_adapters.ner.encoder.onnx_export import export_int8

            export_int8(str(source), tokenizer.layout, directory / _ONNX_FILE)
        write_atomically(directory / _SOURCE_METADATA_FILE, json.dumps(metadata))

    def load(self, context: Context) -> None:
        directory = self._get_prepared_directory(context)
        self._source_metadata = _read_source_metadata(directory)
        source = Path(self._source_metadata["folder"])
        self._decode = self._load_decoder(source)  # first, since it may configure NumPy before its import

        from nlpbench_adapters.ner.encoder.subword_tokenizer import SubwordTokenizer
        from nlpbench_adapters.ner.encoder.word_vectors import encode_words

        if self._precision == "int8":
            encode = _load_onnx_encoder(directory / _ONNX_FILE, context.threads)
        else:
            encode = _load_torch_encoder(source, self._precision, context.device)
        tokenizer = SubwordTokenizer.load(directory)
        self._encode_words = partial(encode_words, tokenizer, device=context.device, encode=encode)

    def predict(self, batch: list[list[str]]) -> list[list[Span]]:
        return self._decode(self._encode_words(batch), list(map(len, batch)))

    def facts(self) -> dict[str, Any]:
        facts = {"prepared_with": self._source_metadata["tools"]}
        if self._model:
            revision = self._source_metadata["revision"]
            return facts | {"revision": revision} | build_embedding_facts(tuned=[self._model])
        config = self._config
        name = f"{Path(config.encoder).name}, {config.layers} layers" if config.layers else config.encoder
        return facts | {"encoder": config.encoder} | build_embedding_facts(tuned=[name])


def _read_source_metadata(directory: Path) -> Any:
    return json.loads((directory / _SOURCE_METADATA_FILE).read_text(encoding="utf-8"))


def _download_model(name: str) -> Path:
    """Download the files of the hub model `name` that transformers loads, and return their directory."""
    from transformers import AutoTokenizer
    from transformers.utils.hub import cached_file

    from nlpbench_adapters.ner.encoder.torch_backend import load_classifier

    load_classifier(name)
    AutoTokenizer.from_pretrained(name)
    return Path(str(cached_file(name, "config.json", local_files_only=True))).parent


def _load_torch_encoder(source: Path, precision: str, device: str) -> Callable[["Ids", "Ids"], "Vectors"]:
    from nlpbench_adapters.ner.encoder.torch_backend import DTYPES, encode_windows, load_classifier

    model = load_classifier(str(source), dtype=DTYPES[precision]).to(device)
    require_on_device(model, device)
    return partial(encode_windows, model)


def _load_onnx_encoder(path: Path, threads: int) -> Callable[["Ids", "Ids"], "Vectors"]:
    """Imports neither torch nor transformers, which accounts for most of the memory that int8 saves."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda ids, mask: session.run(None, {"input_ids": ids, "attention_mask": mask})[0]
