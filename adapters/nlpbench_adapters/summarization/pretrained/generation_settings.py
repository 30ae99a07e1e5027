"""Resolves the arguments of `generate` from the adapter's options and the model's configuration files."""

import json
from pathlib import Path
from typing import Any

from transformers.utils.hub import cached_file

from nlpbench_adapters.summarization.pretrained.config import GeneratorConfig

_DEFAULT_NEW_TOKENS = 256
_DEFAULT_REASONING_NEW_TOKENS = 4096
_LIBRARY_MAX_LENGTH = 20  # what transformers 4 reports for a model that sets no max_length
_LENGTH_KEY_PAIRS = ({"max_length", "max_new_tokens"}, {"min_length", "min_new_tokens"})


def _read_explicit_keys(source: str) -> set[str]:
    """Return the keys that the model's generation_config.json sets. A length key implies its whole pair."""
    try:
        path = cached_file(source, "generation_config.json", local_files_only=True)
    except OSError:
        return set()
    settings = json.loads(Path(path).read_text(encoding="utf-8")) if path else {}
    keys = {key for key, value in settings.items() if value is not None}
    return keys.union(*(pair for pair in _LENGTH_KEY_PAIRS if pair & keys))


class GenerationSettings:
    """The precedence is: the options, generation_config.json, then the summarization task of config.json."""

    def __init__(
        self,
        source: str,
        config: GeneratorConfig,
        *,
        model_config: Any,
        generation_config: Any,
        pad_id: int,
        is_reasoning_model: bool,
    ) -> None:
        self._config = config
        self._generation_config = generation_config
        self._is_causal = not model_config.is_encoder_decoder
        # Fine-tuning replaces the task that the base model's prefix and lengths were chosen for.
        tasks = {} if config.fine_tune else getattr(model_config, "task_specific_params", None) or {}
        # A checkpoint inherits its base model's tasks, so its generation_config.json takes precedence.
        self._explicit_keys = _read_explicit_keys(source)
        task_settings = {
            key: value
            for key, value in tasks.get("summarization", {}).items()
            if key not in self._explicit_keys
        }
        self.prompt_prefix: str = task_settings.pop("prefix", None) or ""
        default_limit = _DEFAULT_REASONING_NEW_TOKENS if is_reasoning_model else _DEFAULT_NEW_TOKENS
        self.max_new_tokens = self._get_requested_limit() or self._resolve_model_limit(
            model_config, task_settings, default_limit
        )
        # Some models sample by default, which would make every score depend on the seed.
        self.arguments = {**task_settings, "do_sample": False, "pad_token_id": pad_id, **config.decoding}
        self.arguments |= {"max_new_tokens": self.max_new_tokens, "max_length": None}
        self._drop_unreachable_minimums(task_settings)

    def get_value(self, name: str) -> Any:
        """Return the value that `generate` uses for the setting `name`."""
        return self.arguments.get(name, getattr(self._generation_config, name, None))

    def _get_requested_limit(self) -> int | None:
        decoding = self._config.decoding
        limit = decoding.get("max_new_tokens") or self._config.max_new_tokens or self._read_limit(decoding)
        return int(limit) if limit else None

    def _drop_unreachable_minimums(self, task_settings: dict[str, Any]) -> None:
        """Unset an inherited minimum length that would force every output to `max_new_tokens`."""
        # `min_length` counts the decoder's start token.
        for key, start_token_count in (("min_length", 1), ("min_new_tokens", 0)):
            is_inherited = key in task_settings or self._get_requested_limit()
            is_unreachable = (self.get_value(key) or 0) - start_token_count >= self.max_new_tokens
            if is_inherited and is_unreachable and key not in self._config.decoding:
                self.arguments[key] = 0

    def _resolve_model_limit(self, model_config: Any, task_settings: dict[str, Any], default: int) -> int:
        """Return the output limit of `task_settings`, of the generation config, or else `default`."""
        position_count = getattr(model_config, "max_position_embeddings", None)
        # A causal model's output shares the positions with its prompt, which must keep most of them.
        ceiling = position_count and (position_count // 4 if self._is_causal else position_count - 1)
        model_defaults = self._generation_config.to_dict()
        if (
            model_defaults.get("max_length") == _LIBRARY_MAX_LENGTH
            and "max_length" not in self._explicit_keys
        ):
            del model_defaults["max_length"]
        limit = self._read_limit(task_settings) or self._read_limit(model_defaults) or default
        return min(limit, ceiling or limit)

    def _read_limit(self, settings: dict[str, Any]) -> int | None:
        """Return the maximum number of new tokens that `settings` specify, or None.

        `max_length` counts the decoder's start token. It is ignored for a causal model, where it includes
        the prompt.
        """
        if settings.get("max_new_tokens"):
            return int(settings["max_new_tokens"])
        return settings["max_length"] - 1 if settings.get("max_length") and not self._is_causal else None
