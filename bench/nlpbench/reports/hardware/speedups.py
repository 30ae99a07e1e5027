"""Compares the records of several machines, devices and thread counts with a baseline."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from nlpbench.records.schema import Mode, Record
from nlpbench.records.store import read_records
from nlpbench.reports.formatting import format_count
from nlpbench.reports.hardware.ratios import Ratio, compute_geometric_mean, compute_ratio
from nlpbench.reports.rankings import Entry
from nlpbench.reports.rows import build_row
from nlpbench_corpora.errors import InputError, format_suggestion

_MS_PER_HOUR = 3.6e6


class Setup(NamedTuple):
    """The hardware and swept settings that a record was measured with."""

    machine: str
    """The name of the directory of records."""
    device: str
    threads: int
    """0 unless the suite sweeps it."""
    batch_size: int
    """0 unless the suite sweeps it."""

    def __str__(self) -> str:
        return "/".join(map(str, filter(None, self)))

    @property
    def sweep(self) -> tuple[bool, bool]:
        """Whether `threads` and `batch_size` are swept. Setups with equal values share a baseline."""
        return bool(self.threads), bool(self.batch_size)

    @property
    def label(self) -> str:
        parts = [self.device]
        if self.threads:
            parts.append(format_count(self.threads, "thread"))
        if self.batch_size:
            parts.append(f"batch {self.batch_size}")
        return f"{self.machine}: {', '.join(parts)}"


@dataclass(frozen=True, kw_only=True)
class Measurement:
    setup: Setup
    entry: Entry
    ms_per_document: float
    gpu_joules: float | None
    """Per document. Energy is measured in the batched mode only."""
    cost_per_million: float | None
    speedup: Ratio | None
    agreement: float | None
    """The percentage of test documents whose output equals the baseline's."""
    confounds: list[str]
    """The differences from the baseline other than the hardware."""


@dataclass(frozen=True, kw_only=True)
class HardwareComparison:
    mode: Mode
    baselines: list[Setup]
    """One for each value of `Setup.sweep`."""
    setups: list[Setup]
    cells: dict[tuple[str, str], list[Measurement]]
    """Keyed by (system, corpus)."""

    def list_shared_measurements(self, setup: Setup) -> list[Measurement]:
        """Return the measurements of `setup` in the cells that all setups with the same `sweep` have."""
        comparable_setups = {candidate for candidate in self.setups if candidate.sweep == setup.sweep}
        return [
            measurement
            for measurements in self.cells.values()
            if comparable_setups <= {measurement.setup for measurement in measurements}
            for measurement in measurements
            if measurement.setup == setup
        ]

    def compute_mean_speedup(self, setup: Setup) -> Ratio | None:
        measurements = self.list_shared_measurements(setup)
        speedups = [measurement.speedup for measurement in measurements if measurement.speedup]
        return compute_geometric_mean(speedups) if speedups else None


def _list_run_times(record: Record, mode: Mode) -> list[float]:
    assert record.timing
    return [run.passes[mode].ns_per_document for run in record.timing.runs]


def _compute_speedup(baseline: Record, record: Record, mode: Mode) -> Ratio:
    if record is baseline:
        return Ratio(0.0, None)
    return compute_ratio(_list_run_times(baseline, mode), _list_run_times(record, mode))


def _list_fingerprints(record: Record, splits: Sequence[str]) -> list[str | None]:
    return [info.fingerprint if (info := record.corpus.splits.get(split)) else None for split in splits]


def _list_checksums(record: Record, splits: Sequence[str]) -> list[int]:
    return [checksum for split in splits for checksum in record.quality[split].output_checksums]


def _compute_agreement(baseline: Record, record: Record) -> float | None:
    splits = baseline.corpus.test_splits
    if _list_fingerprints(baseline, splits) != _list_fingerprints(record, splits):
        return None
    if all(
        baseline.quality[split].outputs_digest == record.quality[split].outputs_digest for split in splits
    ):
        return 100.0
    baseline_checksums, checksums = _list_checksums(baseline, splits), _list_checksums(record, splits)
    if not baseline_checksums or not checksums:
        return None
    return 100 * fmean(
        expected == actual for expected, actual in zip(baseline_checksums, checksums, strict=True)
    )


def _get_conditions(record: Record, *, include_batch_size: bool) -> dict[str, object]:
    """Return the inputs, other than hardware, that affect the timing of `record`, keyed by description."""
    assert record.timing
    system = record.system
    return {
        "the trained weights": [training.model_digest for training in record.training[:1]],
        "the adapter or its options": (system.adapter, system.options, system.label_map),
        "its artifacts": system.artifacts,
        "the tagger": record.tagger,
        "the model's revision": system.facts.get("revision"),
        "the timed documents": (
            record.settings.timed_documents,
            _list_fingerprints(record, [record.timing.split]),
        ),
        "the batch size": record.settings.batch_size if include_batch_size else None,
    }


def _get_versions(record: Record) -> dict[str, str]:
    return {"Python": record.machine.python, "nlpbench": record.nlpbench, **record.dependencies.packages}


def _find_confounds(baseline: Record, record: Record, mode: Mode) -> Iterator[str]:
    include_batch_size = mode == "batched" and "batch_size" not in baseline.swept + record.swept
    conditions = _get_conditions(record, include_batch_size=include_batch_size)
    for name, baseline_value in _get_conditions(baseline, include_batch_size=include_batch_size).items():
        if conditions[name] != baseline_value:
            yield name
    baseline_files, files = baseline.dependencies.files, record.dependencies.files
    for path in sorted(baseline_files.keys() & files.keys()):
        if files[path] != baseline_files[path]:
            yield path
    versions = _get_versions(record)
    for name, baseline_version in _get_versions(baseline).items():
        if name in versions and versions[name] != baseline_version:
            yield f"{name} ({baseline_version} against {versions[name]})"


def _derive_machine_names(directories: Sequence[Path]) -> list[str]:
    """Name each of `directories` by the fewest trailing path components that make the names unique."""
    paths = [directory.resolve().parts for directory in directories]
    for component_count in range(1, max(map(len, paths)) + 1):
        names = ["-".join(parts[-component_count:]) for parts in paths]
        if len(set(names)) == len(names):
            return names
    raise InputError(f"Duplicate directory in {', '.join(map(str, directories))}. Pass each DIR once.")


def _read_timed_records(directories: Sequence[Path]) -> Iterator[tuple[Setup, Record]]:
    """A directory with several CPUs or core counts yields the machines NAME-1, NAME-2 and so on."""
    for name, directory in zip(_derive_machine_names(directories), directories, strict=True):
        records = [record for record in read_records(directory) if record.timing]
        cpus = sorted({(record.machine.cpu, record.machine.usable_cores) for record in records})
        for record in records:
            cpu_index = cpus.index((record.machine.cpu, record.machine.usable_cores))
            setup = Setup(
                machine=f"{name}-{cpu_index + 1}" if len(cpus) > 1 else name,
                device=record.device,
                threads=record.settings.threads if "threads" in record.swept else 0,
                batch_size=record.settings.batch_size if "batch_size" in record.swept else 0,
            )
            yield setup, record


def _select_setups(prefix: str, setups: Sequence[Setup]) -> list[Setup]:
    if matches := [setup for setup in setups if f"{setup}/".startswith(f"{prefix}/")]:
        return matches
    raise InputError(f"No records match the setup {prefix!r}. {format_suggestion(prefix, map(str, setups))}")


def _build_measurement(
    setup: Setup, record: Record, *, baseline: Record | None, hourly_price: float | None, mode: Mode
) -> Measurement:
    row = build_row(record, "test")
    ms_per_document = getattr(row, f"{mode}_ms")
    return Measurement(
        setup=setup,
        entry=Entry(record, row),
        ms_per_document=ms_per_document,
        gpu_joules=row.gpu_joules if mode == "batched" else None,
        cost_per_million=None
        if hourly_price is None
        else hourly_price * ms_per_document * 1e6 / _MS_PER_HOUR,
        speedup=_compute_speedup(baseline, record, mode) if baseline else None,
        agreement=_compute_agreement(baseline, record) if baseline else None,
        confounds=list(_find_confounds(baseline, record, mode)) if baseline else [],
    )


def compare_hardware(
    directories: Sequence[Path],
    *,
    baseline: str | None = None,
    hourly_prices: Mapping[str, float] | None = None,
    mode: Mode = "batched",
) -> HardwareComparison:
    """`baseline` and the keys of `hourly_prices` are MACHINE/DEVICE/THREADS/BATCH, or a prefix of that."""
    machine_indexes: dict[str, int] = {}
    records_by_cell = defaultdict[tuple[str, str], dict[Setup, Record]](dict)
    for setup, record in _read_timed_records(directories):
        machine_indexes.setdefault(setup.machine, len(machine_indexes))
        records_by_cell[record.system.name, record.corpus.name][setup] = record
    setups = sorted(
        {setup for records in records_by_cell.values() for setup in records},
        key=lambda setup: (machine_indexes[setup.machine], setup.device, setup.threads, setup.batch_size),
    )
    if not setups:
        raise InputError(
            f"No record in {', '.join(map(str, directories))} has a timing. "
            "Pass the output directory of a successful `nlpbench run`."
        )
    requested_setups = _select_setups(baseline, setups) if baseline else setups[:1]
    default_baseline = requested_setups[0]
    same_device_setups = [
        setup
        for setup in setups
        if (setup.machine, setup.device) == (default_baseline.machine, default_baseline.device)
    ]
    baselines_by_sweep = {setup.sweep: setup for setup in reversed(requested_setups + same_device_setups)}
    prices_by_setup = {
        setup: price
        for prefix, price in sorted((hourly_prices or {}).items())  # a longer prefix overrides a shorter
        for setup in _select_setups(prefix, setups)
    }
    cells = {
        cell: [
            _build_measurement(
                setup,
                records[setup],
                baseline=records.get(baselines_by_sweep.get(setup.sweep, default_baseline)),
                hourly_price=prices_by_setup.get(setup),
                mode=mode,
            )
            for setup in setups
            if setup in records
        ]
        for cell, records in sorted(records_by_cell.items())
    }
    return HardwareComparison(
        mode=mode, baselines=sorted(baselines_by_sweep.values()), setups=setups, cells=cells
    )
