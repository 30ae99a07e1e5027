"""Sets the floating-point precision of Flair and Stanza models."""

from typing import Any


def cast_to_float32(module: Any) -> Any:
    """Cast `module` in place and return it.

    transformers 5 loads an encoder in its checkpoint's dtype, but the layers above it expect float32.
    """
    return module.float()
