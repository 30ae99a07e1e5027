"""The exceptions that skip or fail one cell without stopping the run."""

from pathlib import Path

OUT_OF_MEMORY = "ran out of memory"
"""The start of the reason of such a failure."""


class CellError(Exception):
    """A cell cannot be measured."""


class CellFailedError(CellError):
    """The cell is recorded as failed, and the run continues."""

    def __init__(self, reason: str, log: Path | None = None, detail: str = "") -> None:
        """`reason` is published. `detail`, which may contain secrets or corpus text, is only printed."""
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason = reason
        self.log = log
        self.detail = detail


class AdapterRaisedError(CellFailedError):
    def __init__(self, *, phase: str, error_type: str, log: Path, detail: str, is_public: bool) -> None:
        """`detail` is the exception's message. It is published only if `is_public`: nlpbench wrote it."""
        is_out_of_memory = "MemoryError" in error_type or "OutOfMemoryError" in detail
        detail = detail.removeprefix(f"{error_type}: ")  # Java's messages begin with it
        reason = f"{OUT_OF_MEMORY if is_out_of_memory else 'failed'} in {phase} with {error_type}"
        if is_public:
            super().__init__(f"{reason}: {detail}", log)
        else:
            super().__init__(reason, log, detail)
        self.error_type = error_type
        self.message = detail


class CellSkippedError(CellError):
    """A requirement of the cell is missing on this machine. The message says how to install it."""


class MissingExtraError(CellSkippedError):
    """The framework of a built-in adapter is not installed."""
