"""Fine-tunes a pretrained encoder together with a head."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForTokenClassification, AutoTokenizer

from nlpbench_adapters.common.hardware import has_any_instruction_set, has_precision
from nlpbench_adapters.common.legacy_checkpoints import accept_legacy_checkpoints
from nlpbench_adapters.ner.dev_score import compute_dev_f_score
from nlpbench_adapters.ner.encoder.config import EncoderConfig
from nlpbench_adapters.ner.encoder.heads import Head
from nlpbench_adapters.ner.encoder.lora import LoraLayers
from nlpbench_adapters.ner.encoder.subword_tokenizer import SubwordTokenizer
from nlpbench_adapters.ner.encoder.torch_backend import compute_logits, encode_windows
from nlpbench_adapters.ner.encoder.word_vectors import WindowBatches, encode_words
from nlpbench_adapters.protocol import Context, TaggedSentences
from nlpbench_adapters.training.torch_learner import TorchLearner, create_autocast
from nlpbench_corpora.documents import Span

# Learning rate multipliers. Newly initialized weights need a higher rate than pretrained ones.
_HEAD_RATE_SCALE = 20
_LORA_RATE_SCALE = 10
_CALIBRATION_SENTENCE_COUNT = 32


@accept_legacy_checkpoints()
def _load_pretrained_model(config: EncoderConfig, output_names: list[str]) -> Any:
    labels = dict(enumerate(output_names))
    model_config = AutoConfig.from_pretrained(
        config.encoder, id2label=labels, label2id={label: index for index, label in labels.items()}
    )
    if config.layers:
        if config.layers > model_config.num_hidden_layers:
            raise ValueError(
                f"layers is {config.layers}, but {config.encoder} has {model_config.num_hidden_layers} layers"
            )
        model_config.num_hidden_layers = config.layers
    if config.frozen_layers > model_config.num_hidden_layers:
        raise ValueError(
            f"frozen_layers is {config.frozen_layers}, "
            f"but the encoder has {model_config.num_hidden_layers} layers"
        )
    model = AutoModelForTokenClassification.from_pretrained(
        config.encoder, config=model_config, ignore_mismatched_sizes=True, dtype=torch.float32
    )
    model.get_input_embeddings().requires_grad_(not config.freeze_embeddings)
    return model


def _freeze_lowest_layers(encoder: Any, config: EncoderConfig) -> None:
    """With `freeze_embeddings`, freezes the whole input layer too, so that backpropagation stops early."""
    for name, parameter in encoder.named_parameters():
        if layer_match := re.search(r"\.(\d+)\.", f".{name}"):
            is_frozen = int(layer_match[1]) < config.frozen_layers
        else:
            is_frozen = config.freeze_embeddings and name.startswith("embeddings.")
        if is_frozen:
            parameter.requires_grad_(False)


class EncoderLearner(TorchLearner):
    def __init__(
        self,
        train: TaggedSentences,
        dev: TaggedSentences,
        context: Context,
        *,
        config: EncoderConfig,
        head: Head,
    ) -> None:
        self._config = config
        self._head = head
        self._tokenizer = SubwordTokenizer.from_pretrained(config.encoder)
        self._train = list(train)
        self._dev = dev
        self._device = context.device
        self._autocast = create_autocast(context.device)
        self._model = _load_pretrained_model(config, head.output_names)
        pretrained_parameters = set(self._model.base_model.parameters())
        # torch has a fast int8 matrix multiplication only with AVX-512 VNNI.
        use_int8 = (
            context.device == "cpu"
            and has_any_instruction_set("avx512_vnni")
            and not has_precision("bf16", "cpu")
        )
        self._lora = LoraLayers(self._model.base_model, config.rank, use_int8)
        if config.frozen_layers:
            _freeze_lowest_layers(self._model.base_model, config)
        module = torch.nn.ModuleList([self._model, head]).to(context.device)
        scales = dict.fromkeys(pretrained_parameters, 1)
        scales |= dict.fromkeys(self._lora.get_parameters(), _LORA_RATE_SCALE)
        groups: dict[int, list[torch.Tensor]] = {1: [], _LORA_RATE_SCALE: [], _HEAD_RATE_SCALE: []}
        for parameter in module.parameters():
            if parameter.requires_grad:
                groups[scales.get(parameter, _HEAD_RATE_SCALE)].append(parameter)
        optimizer = torch.optim.AdamW(
            [{"params": group, "scale": scale} for scale, group in groups.items()], fused=True
        )
        super().__init__(module, optimizer)
        if use_int8 and config.rank:
            # Calibrate on fixed sentences, so that a resumed training uses the same quantization.
            self._compute_word_vectors([tokens for tokens, _ in self._train[:_CALIBRATION_SENTENCE_COUNT]])

    def count_subword_tokens(self) -> list[int]:
        """Return the length of each training sentence in subword tokens, the unit of padding."""
        return [
            sum(len(window.ids) for window in self._tokenizer.split_into_windows(tokens))
            for tokens, _ in self._train
        ]

    def _compute_word_vectors(self, sentences: list[list[str]]) -> torch.Tensor:
        batches = WindowBatches(self._tokenizer, sentences, device=self._device, training=True)
        with self._autocast:
            return torch.cat(batches.run_encoder(partial(compute_logits, self._model)))

    def train_batch(self, examples: list[int]) -> None:
        batch = [self._train[index] for index in examples]
        # Disable dropout with LoRA, which overfits little. On a CPU, dropout takes a fifth of its time.
        self._model.base_model.train(not self._config.rank)
        vectors = self._compute_word_vectors([tokens for tokens, _ in batch])
        self.backward_and_step(self._head.compute_loss(vectors, batch), max_norm=1)

    def compute_dev_score(self) -> float:
        self.module.eval()
        decode = self._head.create_decoder()
        encode = partial(encode_windows, self._model)

        def predict_spans(batch: list[list[str]]) -> list[list[Span]]:
            vectors = encode_words(self._tokenizer, batch, device=self._device, encode=encode)
            return decode(vectors, list(map(len, batch)))

        with self._autocast:
            return compute_dev_f_score(predict_spans, self._dev)

    def save_model(self, directory: Path) -> None:
        with self._lora.merge_temporarily():
            self._model.save_pretrained(directory)
        AutoTokenizer.from_pretrained(self._config.encoder).save_pretrained(directory)
        self._head.save(directory)
