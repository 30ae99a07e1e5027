"""Detects CPU instruction sets, supported precisions and the device that a torch model is on."""

import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

_INSTRUCTION_SETS_BY_PRECISION = {
    "bf16": ("avx512_bf16", "amx_bf16", "bf16"),
    "fp16": ("avx512_fp16", "asimdhp"),
}


def read_cpuinfo(key_pattern: str) -> str:
    """Return the first value in /proc/cpuinfo whose key matches the regex `key_pattern`, or ""."""
    with suppress(OSError):
        content = Path("/proc/cpuinfo").read_text(encoding="utf-8")
        match = re.search(rf"(?m)^(?:{key_pattern})\s*: (.*)$", content)
        return match[1] if match else ""
    return ""


def read_instruction_sets() -> set[str]:
    return set(read_cpuinfo("flags|Features").split())


def has_any_instruction_set(*names: str) -> bool:
    return not read_instruction_sets().isdisjoint(names)


def can_int8_overflow() -> bool:
    """Without VNNI, x86 adds pairs of int8 products in 16 bits, which full-range weights overflow."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return is_x86 and not has_any_instruction_set("avx512_vnni", "avx_vnni")


def has_precision(precision: str, device: str) -> bool:
    """Return whether `device` natively supports "bf16" or "fp16". Emulating either is slower than fp32."""
    if device == "cuda":
        import torch

        return precision == "fp16" or torch.cuda.is_bf16_supported(including_emulation=False)
    return has_any_instruction_set(*_INSTRUCTION_SETS_BY_PRECISION[precision])


def get_torch_unavailable_reason(device: str) -> str | None:
    if device == "cpu":
        return None
    import torch

    if torch.cuda.is_available():
        return None
    return "The installed torch cannot use the GPU. Install a CUDA build that is compatible with the driver."


def require_on_device(module: Any, device: str) -> None:
    """Raise if no parameter of `module` is on `device`. Frameworks fall back to the CPU without an error."""
    actual_devices = {parameter.device.type for parameter in module.parameters()}
    if device not in actual_devices:
        raise RuntimeError(f"the model was asked to run on {device}, but is on {', '.join(actual_devices)}")
