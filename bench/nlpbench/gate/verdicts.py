"""The gate's result types, and the rules that derive verdicts and the exit status."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, asdict, dataclass, field
from typing import Any, Literal

Verdict = Literal["regression", "undecided", "not comparable", "improvement", "pass", "skipped"]
Aspect = Literal["quality", "time", "memory"]
ASPECTS: tuple[Aspect, ...] = ("quality", "time", "memory")

_VERDICTS_BY_SEVERITY: tuple[Verdict, ...] = (
    "regression",
    "undecided",
    "not comparable",
    "improvement",
    "pass",
)
_EXIT_STATUSES = {"regression": 1, "skipped": 2, "undecided": 3, "not comparable": 3}


def get_worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    verdict_set = set(verdicts)
    return next((verdict for verdict in _VERDICTS_BY_SEVERITY if verdict in verdict_set), "skipped")


def classify_change(degradation: float, interval: tuple[float, float], tolerance: float) -> Verdict:
    """`degradation` is positive if the head is worse, and `interval` has its confidence bounds."""
    lower, upper = interval
    if lower > 0 and degradation > tolerance:
        return "regression"
    if upper < 0 and degradation < -tolerance:
        return "improvement"
    return "pass" if upper <= tolerance else "undecided"


def format_tolerance(tolerance: float) -> str:
    """Return `tolerance` with at most two decimals above 1, and never in exponent notation."""
    return f"{round(tolerance, 2 if tolerance >= 1 else 4):g}"


@dataclass(frozen=True)
class Finding:
    """The verdict on one measure of one cell."""

    measure: str
    verdict: Verdict
    _: KW_ONLY
    unit: str = ""
    """The unit of `base`, `head` and `budget`: points, ms or MB."""
    base: float | None = None
    head: float | None = None
    change: float | None = None
    """From base to head. Like `interval` and `tolerance`, in points for a score and otherwise in percent."""
    interval: tuple[float, float] | None = None
    tolerance: float | None = None
    budget: float | None = None
    reason: str | None = None
    higher_is_better: bool = False
    decimals: int = 2
    """The number of decimals with which tables show a score."""


@dataclass(frozen=True, kw_only=True)
class LabelLoss:
    label: str
    base_f1: float
    head_f1: float
    gold: int


@dataclass(frozen=True, kw_only=True)
class ChangedDocument:
    split: str
    line: int
    text: str
    gold: str
    base: str | None
    """None if the base is a record, which holds no outputs."""
    head: str


@dataclass
class CellResult:
    system: str
    corpus: str
    device: str
    _: KW_ONLY
    findings: list[Finding] = field(default_factory=list)
    metric: str | None = None
    """The headline score that the quality findings refer to. None if quality was not checked."""
    rounds: int = 0
    artifacts: dict[str, dict[str, str]] = field(default_factory=dict)
    """Maps "base" and "head" to the digest of each of that side's artifacts."""
    notes: list[str] = field(default_factory=list)
    labels: list[LabelLoss] = field(default_factory=list)
    documents: list[ChangedDocument] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return get_worst_verdict(finding.verdict for finding in self.findings)

    @property
    def title(self) -> str:
        return f"{self.system} on {self.corpus}" + (" (cuda)" if self.device == "cuda" else "")


@dataclass(frozen=True)
class CheckResult:
    base: str
    cells: list[CellResult]
    notes: list[str]

    @property
    def verdict(self) -> Verdict:
        """The worst verdict of `cells`, or "skipped" if nothing was compared."""
        return get_worst_verdict(cell.verdict for cell in self.cells)

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUSES.get(self.verdict, 0)

    def as_json(self) -> dict[str, Any]:
        cells = [{"verdict": cell.verdict, **asdict(cell)} for cell in self.cells]
        return {"verdict": self.verdict, "exit_status": self.exit_status, **vars(self), "cells": cells}
