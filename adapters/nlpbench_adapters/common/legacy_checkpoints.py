"""Loads checkpoints in torch's legacy format without running code from the file.

`torch.load(weights_only=True)` rejects that format since torch 2.16. Stanza still writes it, and InferSent's
weights and many older models on the Hugging Face hub are stored in it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import IO, Any
from unittest.mock import patch

import torch
from torch._weights_only_unpickler import Unpickler

_MAGIC = b"\x80\x02\x8a\x0a" + 0x1950A86A20F9469CFC6C.to_bytes(10, "little") + b"."
"""The format's magic number, pickled."""


@contextmanager
def accept_legacy_checkpoints() -> Iterator[None]:
    """A context manager or decorator, in which `torch.load` reads legacy files into CPU tensors."""
    torch_load = torch.load

    def load_checkpoint(file: Any, *arguments: Any, **options: Any) -> Any:
        if options.get("weights_only") and isinstance(file, str | os.PathLike):
            with Path(file).open("rb") as stream:
                if stream.read(len(_MAGIC)) == _MAGIC:
                    return _read_checkpoint(stream, file)
        return torch_load(file, *arguments, **options)

    with patch.object(torch, "load", load_checkpoint):
        yield


def _read_checkpoint(stream: IO[bytes], path: object) -> Any:
    """Read what follows the magic number: four pickles, then each storage's element count and bytes."""
    buffers: dict[str, torch.Tensor] = {}
    unallocated_bytes = os.fstat(stream.fileno()).st_size

    def allocate_storage(reference: tuple[Any, ...]) -> Any:
        nonlocal unallocated_bytes
        _, storage_type, key, _, element_count, view = reference
        if view is not None:
            raise UnpicklingError(f"{path} has storage views, which torch 0.4 and earlier wrote")
        if key not in buffers:
            size = element_count * storage_type.dtype.itemsize
            unallocated_bytes -= size
            if unallocated_bytes < 0:
                raise UnpicklingError(f"{path} is truncated")
            buffers[key] = torch.zeros(size, dtype=torch.uint8, device="cpu")
        typed_storage: Any = torch.storage.TypedStorage
        return typed_storage(
            wrap_storage=buffers[key].untyped_storage(), dtype=storage_type.dtype, _internal=True
        )

    def read_pickle() -> Any:
        unpickler: Any = Unpickler(stream, encoding="utf-8")  # the allowlist of `weights_only=True`
        unpickler.persistent_load = allocate_storage
        return unpickler.load()

    _version, _system_info, checkpoint, keys = (read_pickle() for _ in range(4))
    if set(keys) != set(buffers):
        raise UnpicklingError(f"{path} is corrupt: its tensors and its storages do not match")
    for key in keys:
        stream.read(8)
        if stream.readinto(buffers[key].numpy()) < len(buffers[key]):  # type: ignore[attr-defined]
            raise UnpicklingError(f"{path} is truncated")
    return checkpoint
