"""Makes Flair 0.15 work with transformers 4 and 5, and load the models that it saved with either."""

from functools import cache, wraps
from importlib import import_module
from types import ModuleType
from typing import Any


class _StubClass:
    """Replaces LayoutLM classes that Flair only passes to `isinstance`."""


@cache
def import_flair() -> ModuleType:
    """Import and return `flair`. Call this before any other import of it."""
    transformers: Any = import_module("transformers")
    if transformers.__version__.startswith("4."):
        _patch_transformers_4(transformers)
    else:
        _patch_transformers_5(transformers)
    return import_module("flair")


def _patch_transformers_4(transformers: Any) -> None:
    original_method = transformers.PreTrainedTokenizerBase.__init__

    @wraps(original_method)
    def initialize_tokenizer(*arguments: Any, **options: Any) -> None:
        if isinstance(options.get("extra_special_tokens"), list):  # saved by transformers 5
            options["additional_special_tokens"] = options.pop("extra_special_tokens")
        original_method(*arguments, **options)

    transformers.PreTrainedTokenizerBase.__init__ = initialize_tokenizer


def _patch_transformers_5(transformers: Any) -> None:
    transformers.LayoutLMv2FeatureExtractor = _StubClass  # removed in transformers 5
    embeddings: Any = import_module("flair.embeddings.transformer")
    # These are now aliases of BertTokenizer, so Flair would require bounding boxes for every BERT.
    embeddings.LayoutLMTokenizer = embeddings.LayoutLMTokenizerFast = _StubClass
    original_method = transformers.PreTrainedTokenizerBase.add_special_tokens

    @wraps(original_method)
    def add_special_tokens(*arguments: Any, **options: Any) -> Any:
        if "replace_additional_special_tokens" in options:
            options["replace_extra_special_tokens"] = options.pop("replace_additional_special_tokens")
        return original_method(*arguments, **options)

    transformers.PreTrainedTokenizerBase.add_special_tokens = add_special_tokens
