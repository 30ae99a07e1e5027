"""The base class of the `seq2seq` and `transformer` adapters: their shared options, training and loading."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal, cast

from nlpbench_adapters.common.hardware import get_torch_unavailable_reason, require_on_device
from nlpbench_adapters.common.option_validation import filter_local_paths, require_files, require_positive
from nlpbench_adapters.common.sentences import SentenceSplitter
from nlpbench_adapters.protocol import Context, Summaries
from nlpbench_adapters.summarization.neural.text_codec import TextCodec
from nlpbench_adapters.summarization.neural.tokenization import WordNormalizer, count_words
from nlpbench_adapters.summarization.neural.vocabulary import Vocabulary
from nlpbench_adapters.training.loop import MODEL_SUBDIRECTORY, Schedule

if TYPE_CHECKING:
    from nlpbench_adapters.summarization.neural.network import Network

_DECODING_OPTIONS = ("beam_size", "length_penalty", "max_words")
_MIN_VOCABULARY_SIZE = 100


@dataclass(kw_only=True, eq=False)
class NeuralSummarizer(ABC):
    """The options of both adapters.

    tokens: "words", or "pieces" for BPE subword tokens.
    vocabulary_size: The number of words or subword tokens to learn from the training texts and summaries.
    pieces_model: The path of a SentencePiece model, such as BPEmb's, to use instead of learning subwords.
    lowercase: Lowercase all text. Always enabled if the training text has no uppercase letters.
    max_input_tokens: Longer inputs are truncated, and counted in the record. 0 for no limit.
    copy: Enable the copy mechanism, which can output out-of-vocabulary words of the input.
    dropout: The dropout probability in training.
    batch_tokens: The number of source, target and padding tokens per forward pass in training.
    accumulate: The number of forward passes whose gradients are accumulated into one optimizer step.
    patience: Stop early after this many consecutive checkpoints, of ten, without the lowest dev loss.
    beam_size: The beam width; 1 is greedy search. It does not affect training.
    length_penalty: Above 0, beam search favors longer summaries. It does not affect training.
    max_words: The maximum number of words in a summary, or 0 for no limit. It does not affect training.
    """

    task = "summarization"
    devices = ("cpu", "cuda")
    packages = cast("tuple[str, ...]", ("torch", "sentencepiece", "ufal.morphodita"))
    extra = "neural"
    public_options = ("tokens", "pieces_model", "vectors", "attention")
    resumes = True
    recipe_version = "1"

    tokens: Literal["words", "pieces"] = "words"
    vocabulary_size: int = 25_000
    pieces_model: str | None = None
    lowercase: bool = True
    max_input_tokens: int = 0
    copy: bool = False
    dropout: float = 0.1
    steps: int = 200_000
    max_epochs: int = 10
    batch_tokens: int = 4096
    accumulate: int = 1
    learning_rate: float = 0.002
    patience: int = 2
    beam_size: int = 1
    length_penalty: float = 0.0
    max_words: int = 0

    def __post_init__(self) -> None:
        names = ("batch_tokens", "accumulate", "patience", "beam_size")
        require_positive(**{name: getattr(self, name) for name in names})
        for name in ("max_input_tokens", "length_penalty", "max_words"):
            if (value := getattr(self, name)) < 0:
                raise ValueError(f"{name} must be at least 0, not {value}")
        if not 0 <= self.dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {self.dropout}")
        if self.vocabulary_size < _MIN_VOCABULARY_SIZE:
            raise ValueError(
                f"vocabulary_size must be at least {_MIN_VOCABULARY_SIZE}, not {self.vocabulary_size}"
            )
        if self.pieces_model and self.tokens != "pieces":
            raise ValueError(f'pieces_model requires tokens = "pieces", not "{self.tokens}"')
        require_files(pieces_model=self.pieces_model)
        self._schedule = Schedule(
            steps=self.steps,
            max_epochs=self.max_epochs,
            batch_size=self.batch_tokens,
            learning_rate=self.learning_rate,
        )
        self.training_options = [field.name for field in fields(self) if field.name not in _DECODING_OPTIONS]
        self.artifacts = filter_local_paths(self.pieces_model)

    @abstractmethod
    def _build_network(self, codec: TextCodec) -> "Network":
        """Return a randomly initialized network for the vocabulary and the entity tags of `codec`."""

    def _initialize_embeddings(self, network: "Network", vocabulary: Vocabulary) -> None:  # noqa: B027
        """Override to set pretrained embeddings of `vocabulary` in `network` before training."""

    def unavailable(self, device: str) -> str | None:
        return get_torch_unavailable_reason(device)

    def _build_codec(self, train: Summaries, context: Context) -> TextCodec:
        splitter = SentenceSplitter(context.language)
        counts = count_words((text for pair in train for text in pair), splitter)
        normalizer = WordNormalizer.from_counts(counts, lowercase=self.lowercase)
        if self.tokens == "words":
            vocabulary = Vocabulary.build_from_words(counts, normalizer, self.vocabulary_size)
        else:
            vocabulary = Vocabulary.build_from_subwords(
                counts, normalizer, self.vocabulary_size, model_path=self.pieces_model
            )
        return TextCodec(
            vocabulary, splitter, max_tokens=self.max_input_tokens or None, tagger=context.tagger, labels=[]
        )

    def train(self, train: Summaries, dev: Summaries, context: Context) -> None:
        from nlpbench_adapters.summarization.learner import EncodedSplits
        from nlpbench_adapters.summarization.neural.learner import NetworkLearner
        from nlpbench_adapters.summarization.neural.model_files import TrainingMetadata
        from nlpbench_adapters.training.torch_learner import seed_everything

        codec = self._build_codec(train, context)
        splits = EncodedSplits(
            codec.encode_examples(train, extend_labels=True), codec.encode_examples(dev), context
        )
        metadata = TrainingMetadata(
            labels=codec.labels,
            summary_tokens=splits.train.compute_target_length_quantile(0.99),
            cut_inputs=codec.truncated_input_count,
        )
        seed_everything(context.seed)
        network = self._build_network(codec)
        self._initialize_embeddings(network, codec.vocabulary)
        network.initialize_output_bias(splits.train.count_target_symbols())
        network.to(context.device)
        learner = NetworkLearner(
            network,
            splits,
            vocabulary=codec.vocabulary,
            metadata=metadata,
            schedule=self._schedule,
            accumulation_steps=self.accumulate,
        )
        learner.fit(context, self.patience)

    def load(self, context: Context) -> None:
        import torch

        from nlpbench_adapters.summarization.neural.beam_search import BeamSearch
        from nlpbench_adapters.summarization.neural.model_files import TrainingMetadata, load_weights

        directory = context.model_dir / MODEL_SUBDIRECTORY
        self._metadata = TrainingMetadata.load(directory)
        vocabulary = Vocabulary.load(directory)
        self.codec = TextCodec(
            vocabulary,
            SentenceSplitter(context.language),
            max_tokens=self.max_input_tokens or None,
            tagger=context.tagger,
            labels=self._metadata.labels,
        )
        network = self._build_network(self.codec)
        load_weights(network, directory, context.device)
        require_on_device(network, context.device)
        self.search = BeamSearch(
            network=network,
            beam_size=self.beam_size,
            length_penalty=self.length_penalty,
            max_tokens=self._metadata.summary_tokens,
            max_words=self.max_words or float("inf"),
            word_starts=torch.tensor(vocabulary.compute_word_starts(), device=context.device),
        )

    def predict(self, batch: list[str]) -> list[str]:
        sources = self.codec.encode_sources(batch)
        return list(map(self.codec.decode_summary, sources, self.search.generate_summaries(sources)))

    def facts(self) -> dict[str, Any]:
        return {
            "parameters": sum(weights.numel() for weights in self.search.network.state_dict().values()),
            "symbols": len(self.codec.vocabulary.symbols),
            "entity_features": self.codec.tag_count,
            "cut_inputs": self.codec.truncated_input_count,
            "cut_training_inputs": self._metadata.cut_inputs,
        }
