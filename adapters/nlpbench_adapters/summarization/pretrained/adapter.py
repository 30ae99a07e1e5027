"""The `pretrained` adapter: its options, fine-tuning and loading."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from nlpbench_adapters.common.hardware import get_torch_unavailable_reason, require_on_device
from nlpbench_adapters.common.option_validation import require_positive
from nlpbench_adapters.protocol import Context, Summaries
from nlpbench_adapters.summarization.pretrained.config import GeneratorConfig
from nlpbench_adapters.training.loop import MODEL_SUBDIRECTORY, Schedule

if TYPE_CHECKING:
    from nlpbench_adapters.summarization.pretrained.generator import Generator

_FINE_TUNING_OPTIONS = ("steps", "max_epochs", "batch_tokens", "accumulate", "learning_rate", "patience")


@dataclass(eq=False)
class Pretrained:
    """Any Hugging Face encoder-decoder or causal model, optionally fine-tuned on the corpus.

    model: The model's hub name or directory.
    prompt: The prompt template. {text} is the placeholder for the article, as in "summarize: {text}".
        The default is the model's summarization prefix and the article, or the article if fine-tuning.
    chat: Apply the model's chat template to the prompt, as a user message.
    max_input_tokens: The maximum prompt length. Longer articles are truncated, and counted in the record.
        The default is the model's limit.
    max_new_tokens: The maximum output length in tokens. Truncated outputs are counted in the record.
        The default is the model's limit, or else 256 (4096 for a reasoning model).
    stop_at_newline: End a causal model's summary after its first line.
    decoding: Keyword arguments of `generate`, as in { num_beams = 4 }. They override the model's defaults.
    tokenizer: Keyword arguments of the tokenizer, as in { src_lang = "cs_CZ", tgt_lang = "cs_CZ" } for mBART.
    fine_tune: Fine-tune the model on the corpus. The options below require it.
    batch_tokens: The number of prompt, summary and padding tokens per forward pass.
    accumulate: The number of forward passes whose gradients are accumulated into one optimizer step.
    patience: Stop early after this many consecutive checkpoints, of ten, without the lowest dev loss.
    """

    task = "summarization"
    devices = ("cpu", "cuda")
    packages = ("transformers", "torch")
    extra = "transformers"
    public_options = ("model", "prompt", "decoding", "tokenizer.src_lang", "tokenizer.tgt_lang")
    resumes = True
    recipe_version = "1"
    tagger_use = "unused"
    training_options = (
        *("model", "prompt", "chat", "max_input_tokens", "max_new_tokens", "tokenizer", "fine_tune"),
        *_FINE_TUNING_OPTIONS,
    )
    options_with_model = (*training_options, "stop_at_newline", "decoding")

    model: str
    prompt: str | None = None
    chat: bool = False
    max_input_tokens: int | None = None
    max_new_tokens: int | None = None
    stop_at_newline: bool = True
    decoding: dict[str, Any] = field(default_factory=dict)
    tokenizer: dict[str, Any] = field(default_factory=dict)
    fine_tune: bool = False
    steps: int = 2000
    max_epochs: int = 3
    batch_tokens: int = 2048
    accumulate: int = 1
    learning_rate: float = 0.0003
    patience: int = 2

    def __post_init__(self) -> None:
        if self.prompt is not None and self.prompt.count("{text}") != 1:
            raise ValueError(
                f"prompt must contain the placeholder {{text}} exactly once, but is {self.prompt!r}"
            )
        names = ("max_input_tokens", "max_new_tokens", "batch_tokens", "accumulate", "patience")
        require_positive(**{name: getattr(self, name) for name in names})
        for option in fields(self):
            if (
                not self.fine_tune
                and option.name in _FINE_TUNING_OPTIONS
                and getattr(self, option.name) != option.default
            ):
                raise ValueError(f"{option.name} is a training option. Set fine_tune = true, or remove it")
        if (sequence_count := self.decoding.get("num_return_sequences", 1)) != 1:
            raise ValueError(
                f"num_return_sequences must be 1 (one summary per article), not {sequence_count}"
            )
        self._schedule = Schedule(
            steps=self.steps,
            max_epochs=self.max_epochs,
            batch_size=self.batch_tokens,
            learning_rate=self.learning_rate,
        )
        self.trains = self.fine_tune
        self.seeded = bool(self.decoding.get("do_sample"))

    def unavailable(self, device: str) -> str | None:
        return get_torch_unavailable_reason(device)

    def _load_generator(self, source: str, device: str) -> "Generator":
        from nlpbench_adapters.summarization.pretrained.generator import Generator

        config = GeneratorConfig(
            **{option.name: getattr(self, option.name) for option in fields(GeneratorConfig)}
        )
        generator = Generator(source, config)
        require_on_device(generator.model.to(device), device)
        return generator

    def train(self, train: Summaries, dev: Summaries, context: Context) -> None:
        from nlpbench_adapters.summarization.learner import EncodedSplits
        from nlpbench_adapters.summarization.pretrained.learner import GeneratorLearner

        generator = self._load_generator(self.model, context.device)
        splits = EncodedSplits(generator.encode_examples(train), generator.encode_examples(dev), context)
        learner = GeneratorLearner(
            generator, splits, schedule=self._schedule, accumulation_steps=self.accumulate
        )
        learner.fit(context, self.patience)

    def prepare(self, context: Context) -> None:
        """Download the model, so that the load time excludes the download."""
        if not self.fine_tune:
            self._load_generator(self.model, "cpu")

    def load(self, context: Context) -> None:
        from nlpbench_adapters.training.torch_learner import seed_everything

        source = str(context.model_dir / MODEL_SUBDIRECTORY) if self.fine_tune else self.model
        self._generator = self._load_generator(source, context.device)
        seed_everything(context.seed)

    def predict(self, batch: list[str]) -> list[str]:
        return self._generator.generate_summaries(batch)

    def facts(self) -> dict[str, Any]:
        generator = self._generator
        return {
            "revision": generator.find_revision(),
            "parameters": generator.model.num_parameters(),
            "max_input_tokens": generator.max_input_tokens,
            "cut_inputs": generator.truncated_input_count,
            "max_new_tokens": generator.max_new_tokens,
            "cut_outputs": generator.truncated_output_count,
        }
