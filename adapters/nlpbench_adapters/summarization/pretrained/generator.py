"""Loads a Hugging Face model, encodes its prompts and generates summaries."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer
from transformers.utils.hub import cached_file, extract_commit_hash

from nlpbench_adapters.common.batching import build_padded_batches
from nlpbench_adapters.common.legacy_checkpoints import accept_legacy_checkpoints
from nlpbench_adapters.summarization.example_store import Example
from nlpbench_adapters.summarization.pretrained.answer_decoder import AnswerDecoder, is_reasoning_tokenizer
from nlpbench_adapters.summarization.pretrained.config import GeneratorConfig
from nlpbench_adapters.summarization.pretrained.generation_settings import GenerationSettings

_DEFAULT_CONTEXT_LENGTH = 1024
# `call_cost` and `max_tokens` of `build_padded_batches`, in prompt tokens.
_BATCH_LIMITS = {"cpu": (256, 4096), "cuda": (8192, 32_768)}


def _count_common_prefix(left: Iterable[int], right: Iterable[int]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(left, right, strict=False))))


class Generator:
    @accept_legacy_checkpoints()
    def __init__(self, source: str, config: GeneratorConfig) -> None:
        """`source` is the model's hub name or directory."""
        model_config = AutoConfig.from_pretrained(source)
        self.is_causal = not model_config.is_encoder_decoder
        model_class = AutoModelForCausalLM if self.is_causal else AutoModelForSeq2SeqLM
        self.model, loading_info = model_class.from_pretrained(
            source, output_loading_info=True, dtype=torch.float32
        )
        is_masked_model = any("MaskedLM" in name for name in model_config.architectures or ())
        if loading_info["missing_keys"] or is_masked_model:
            raise ValueError(
                f"{source} is not a model that generates text. Use an encoder-decoder or a causal model"
            )
        self.tokenizer: Any = AutoTokenizer.from_pretrained(source, **config.tokenizer)
        pad_candidates = (self.tokenizer.pad_token_id, self.tokenizer.eos_token_id, 0)
        self._pad_id: int = next(token_id for token_id in pad_candidates if token_id is not None)
        self._config = config
        self.truncated_input_count = self.truncated_output_count = 0
        self._settings = GenerationSettings(
            source,
            config,
            model_config=model_config,
            generation_config=self.model.generation_config,
            pad_id=self._pad_id,
            is_reasoning_model=is_reasoning_tokenizer(self.tokenizer),
        )
        default_template = "{text}" if config.chat else self._settings.prompt_prefix + "{text}"
        self._template = config.prompt or default_template
        self._empty_prompt_ids = self._tokenize_prompt("")
        self._decoder = AnswerDecoder(self.tokenizer, self._empty_prompt_ids)
        self.max_new_tokens = self._settings.max_new_tokens
        self.max_input_tokens = self._resolve_input_limit(model_config)
        eos_setting = self._settings.get_value("eos_token_id")
        if eos_setting is None:
            eos_setting = self.tokenizer.eos_token_id
        self._eos_ids = eos_setting if isinstance(eos_setting, list) else [eos_setting]

    def find_revision(self) -> str | None:
        """Return the hub commit of the loaded model, or None for a directory outside the hub cache."""
        config_file = cached_file(self.model.name_or_path, "config.json", local_files_only=True)
        revision: str | None = extract_commit_hash(config_file, None)
        return revision

    def _resolve_input_limit(self, model_config: Any) -> int:
        position_count = getattr(model_config, "max_position_embeddings", None)
        tokenizer_limit = self.tokenizer.model_max_length if self.tokenizer.model_max_length < 10**9 else None
        context_length = position_count or tokenizer_limit or _DEFAULT_CONTEXT_LENGTH
        # A causal model's summary shares the positions with its prompt.
        reserved_count = self.max_new_tokens if self.is_causal else 0
        limit = self._config.max_input_tokens or context_length - reserved_count
        if position_count and limit + reserved_count > position_count:
            max_limit = position_count - reserved_count
            raise ValueError(f"max_input_tokens must be at most {max_limit} for this model, not {limit}")
        if limit <= len(self._empty_prompt_ids):
            raise ValueError(
                f"the input limit of {limit} tokens must exceed the {len(self._empty_prompt_ids)} tokens "
                "of the prompt template. Raise max_input_tokens, lower max_new_tokens or shorten prompt"
            )
        return int(limit)

    def _tokenize_prompt(self, text: str) -> list[int]:
        prompt = self._template.replace("{text}", text)
        if self._config.chat:
            messages = [{"role": "user", "content": prompt}]
            return list(
                self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
            )
        return list(self.tokenizer(prompt, verbose=False)["input_ids"])

    def encode_prompt(self, text: str) -> list[int]:
        """Truncate the end of `text` to fit `max_input_tokens`, and keep the template's suffix."""
        ids = self._tokenize_prompt(text)
        if len(ids) <= self.max_input_tokens:
            return ids or [self._pad_id]
        self.truncated_input_count += 1
        suffix_length = _count_common_prefix(reversed(ids), reversed(self._empty_prompt_ids))
        return ids[: self.max_input_tokens - suffix_length] + ids[len(ids) - suffix_length :]

    def encode_examples(self, pairs: Iterable[tuple[str, str]]) -> Iterator[Example]:
        for text, summary in pairs:
            if self.is_causal:
                separator = "" if self._config.chat or self._template[-1].isspace() else " "
                summary_ids = self.tokenizer(separator + summary, add_special_tokens=False)["input_ids"]
                target = [*summary_ids, self._eos_ids[0]]
            else:
                target = self.tokenizer(text_target=summary, verbose=False)["input_ids"]
            yield Example(self.encode_prompt(text), target[: self.max_new_tokens])

    def pad_rows(self, rows: list[list[int]], value: int, *, pad_left: bool = False) -> torch.Tensor:
        width = max(map(len, rows))
        paddings = ([value] * (width - len(row)) for row in rows)
        padded_rows = [
            padding + row if pad_left else row + padding for row, padding in zip(rows, paddings, strict=True)
        ]
        return torch.tensor(padded_rows, device=self.model.device)

    def build_inputs(self, rows: list[list[int]], *, pad_left: bool = False) -> dict[str, torch.Tensor]:
        mask = self.pad_rows([[1] * len(row) for row in rows], 0, pad_left=pad_left)
        return {"input_ids": self.pad_rows(rows, self._pad_id, pad_left=pad_left), "attention_mask": mask}

    @torch.inference_mode()
    def generate_summaries(self, texts: list[str]) -> list[str]:
        prompts = list(map(self.encode_prompt, texts))
        stops_at_newline = self.is_causal and self._config.stop_at_newline
        summaries: dict[int, str] = {}
        for indices in build_padded_batches(list(map(len, prompts)), *_BATCH_LIMITS[self.model.device.type]):
            inputs = self.build_inputs([prompts[index] for index in indices], pad_left=self.is_causal)
            # An encoder-decoder's output begins with the decoder's start token.
            answer_start = inputs["input_ids"].shape[1] if self.is_causal else 1
            criteria = [_NewlineStoppingCriterion(self._decoder, answer_start)] if stops_at_newline else []
            outputs = self.model.generate(**inputs, **self._settings.arguments, stopping_criteria=criteria)
            for index, ids in zip(indices, outputs[:, answer_start:].tolist(), strict=True):
                answer = self._decoder.decode_answer(ids)
                if stops_at_newline and "\n" in answer:
                    answer = answer.partition("\n")[0]
                elif self._is_truncated(ids):
                    self.truncated_output_count += 1
                summaries[index] = answer.rstrip()
        return [summaries[index] for index in range(len(texts))]

    def _is_truncated(self, ids: list[int]) -> bool:
        """Return whether generation reached `max_new_tokens` before the model emitted an EOS token."""
        if len(ids) < self.max_new_tokens:
            return False
        # BART and others force an EOS token at the limit.
        unforced_ids = ids if self._settings.get_value("forced_eos_token_id") is None else ids[:-1]
        return set(self._eos_ids).isdisjoint(unforced_ids)


class _NewlineStoppingCriterion:
    """Stops generation after the answer's first line, because later lines are discarded."""

    def __init__(self, decoder: AnswerDecoder, answer_start: int) -> None:
        self._decoder = decoder
        self._answer_start = answer_start

    def __call__(self, ids: torch.Tensor, scores: object, **_: object) -> torch.Tensor:
        answers = map(self._decoder.decode_answer, ids[:, self._answer_start :].tolist())
        return torch.tensor(["\n" in answer for answer in answers], device=ids.device)
