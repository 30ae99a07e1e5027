"""Synchronizes the GPU libraries that the adapter has imported, and reads their memory statistics."""

import sys
from collections.abc import Callable
from typing import Any


def _get_torch_cuda() -> Any:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda if cuda and cuda.is_initialized() else None


def synchronize_libraries() -> None:
    if cuda := _get_torch_cuda():
        cuda.synchronize()
    if cupy := sys.modules.get("cupy"):
        cupy.cuda.runtime.deviceSynchronize()


def get_synchronizer(adapter: Any, device: str) -> Callable[[], object] | None:
    adapter_synchronize: Callable[[], object] | None = getattr(adapter, "synchronize", None)
    return adapter_synchronize or (synchronize_libraries if device == "cuda" else None)


def get_allocator_peak_bytes() -> int | None:
    """Return the peak GPU memory that torch and CuPy reserved, or None if the adapter uses neither."""
    sizes = []
    if cuda := _get_torch_cuda():
        sizes.append(cuda.max_memory_reserved())
    if cupy := sys.modules.get("cupy"):
        sizes.append(cupy.get_default_memory_pool().total_bytes())
    return sum(sizes) if sizes else None
