"""The options of the `pretrained` adapter that control prompting and generation."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class GeneratorConfig:
    """Each field is the option of the same name, which `Pretrained` documents."""

    prompt: str | None
    chat: bool
    max_input_tokens: int | None
    max_new_tokens: int | None
    stop_at_newline: bool
    decoding: dict[str, Any]
    tokenizer: dict[str, Any]
    fine_tune: bool
