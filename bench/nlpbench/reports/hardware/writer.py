"""Formats a hardware comparison as report sections or JSON, and writes it as Markdown and HTML."""

from pathlib import Path
from typing import Any

from nlpbench.records.schema import Mode
from nlpbench.reports.formatting import MISSING_VALUE, format_megabytes, format_significant
from nlpbench.reports.generated_files import validate_report_paths
from nlpbench.reports.hardware.ratios import Ratio
from nlpbench.reports.hardware.scaling import build_scaling_blocks
from nlpbench.reports.hardware.speedups import HardwareComparison, Measurement
from nlpbench.reports.render.blocks import Block, BulletList, Footnote, Section, Table
from nlpbench.reports.render.html import render_template
from nlpbench.reports.render.markdown import write_markdown
from nlpbench_corpora.util.atomic_writes import write_atomically

_TITLE = "Hardware comparison"


def _format_speedup(speedup: Ratio | None) -> str:
    if speedup is None:
        return MISSING_VALUE
    interval = " [{:.2f}, {:.2f}]".format(*speedup.interval) if speedup.interval else ""
    return f"{speedup.value:.2f}×{interval}"


def _format_measurement(measurement: Measurement, document_unit: str | None) -> dict[str, str]:
    """Return the table cells of `measurement`, keyed by heading."""
    row = measurement.entry.row
    agreement = measurement.agreement
    return {
        "Set-up": measurement.setup.label,
        "Threads": MISSING_VALUE if measurement.setup.threads else str(row.threads),
        f"ms/{document_unit}": format_significant(measurement.ms_per_document),
        "Speed-up": _format_speedup(measurement.speedup),
        "RAM MB": format_megabytes(row.peak_ram_bytes),
        "GPU MB": format_megabytes(row.peak_gpu_bytes),
        "J per document": format_significant(measurement.gpu_joules),
        "Cost per million": format_significant(measurement.cost_per_million),
        "Same output": MISSING_VALUE if agreement is None else f"{int(agreement * 100) / 100:g}%",
    }


def _build_cell_section(title: str, measurements: list[Measurement], mode: Mode) -> Section:
    document_unit = measurements[0].entry.row.document
    rows = [_format_measurement(measurement, document_unit) for measurement in measurements]
    headings = [heading for heading in rows[0] if any(row[heading] != MISSING_VALUE for row in rows)]
    blocks: list[Block] = [
        Table(headings=headings, rows=[[row[heading] for heading in headings] for row in rows])
    ]
    notes = [
        f"{measurement.setup.label} also differs from the baseline in {', '.join(measurement.confounds)}, "
        "so its speed-up is not the hardware's alone."
        for measurement in measurements
        if measurement.confounds
    ]
    if measurements[0].speedup is None:
        notes.append("The baseline has no measurement of this system.")
    if notes:
        blocks.append(BulletList(notes))
    for machine in dict.fromkeys(measurement.setup.machine for measurement in measurements):
        entries = [measurement.entry for measurement in measurements if measurement.setup.machine == machine]
        blocks += build_scaling_blocks(entries, name_suffix=f" on {machine}", mode=mode)
    return Section(title, blocks)


def _build_summary_section(comparison: HardwareComparison) -> Section:
    machines = {
        measurement.setup: measurement.entry.row.machine
        for measurements in comparison.cells.values()
        for measurement in measurements
    }
    rows = []
    has_confounds = False
    for setup in comparison.setups:
        shared_measurements = comparison.list_shared_measurements(setup)
        speedup = _format_speedup(comparison.compute_mean_speedup(setup))
        rows.append([setup.label, machines[setup], str(len(shared_measurements)), speedup])
        has_confounds |= any(measurement.confounds for measurement in shared_measurements)
    baseline_labels = " and ".join(setup.label for setup in comparison.baselines)
    blocks: list[Block] = [
        f"Speed-ups are over {baseline_labels}, in the {comparison.mode} mode.",
        Table(
            headings=["Set-up", "Machine", "Cells", "Speed-up"],
            rows=rows,
            caption="Geometric means over the cells that all share.",
            text_column_count=2,
        ),
    ]
    if has_confounds:
        blocks.append(BulletList(["In some of them more than the hardware differs. See their notes."]))
    blocks.append(
        Footnote(
            "Times are medians of the runs. A speed-up is the ratio of their geometric means, with "
            "Welch's 95% interval."
        )
    )
    return Section("All systems", blocks)


def build_hardware_sections(comparison: HardwareComparison) -> list[Section]:
    cell_sections = [
        _build_cell_section(f"{system} on {corpus}", measurements, comparison.mode)
        for (system, corpus), measurements in comparison.cells.items()
    ]
    return [_build_summary_section(comparison), *cell_sections]


def _serialize_speedup(speedup: Ratio | None) -> dict[str, Any]:
    return {"speedup": speedup and speedup.value, "interval": speedup and speedup.interval}


def build_hardware_json(comparison: HardwareComparison) -> dict[str, Any]:
    rows = [
        {
            "system": system,
            "corpus": corpus,
            "setup": str(measurement.setup),
            "threads": measurement.entry.row.threads,
            "ms": measurement.ms_per_document,
            **_serialize_speedup(measurement.speedup),
            "peak_ram_bytes": measurement.entry.row.peak_ram_bytes,
            "peak_gpu_bytes": measurement.entry.row.peak_gpu_bytes,
            "gpu_joules": measurement.gpu_joules,
            "cost_per_million": measurement.cost_per_million,
            "agreement": measurement.agreement,
            "confounds": measurement.confounds,
        }
        for (system, corpus), measurements in comparison.cells.items()
        for measurement in measurements
    ]
    mean_speedups = {
        str(setup): _serialize_speedup(comparison.compute_mean_speedup(setup)) for setup in comparison.setups
    }
    return {
        "baselines": list(map(str, comparison.baselines)),
        "mode": comparison.mode,
        "geometric_mean": mean_speedups,
        "rows": rows,
    }


def write_hardware_report(directory: Path, comparison: HardwareComparison) -> None:
    validate_report_paths(directory, "hardware")
    sections = build_hardware_sections(comparison)
    write_markdown(directory / "hardware.md", _TITLE, sections)
    page = render_template("sections.html", title=_TITLE, sections=sections)
    write_atomically(directory / "hardware.html", page)
