"""Renders the leaderboard as a self-contained HTML page."""

import glob
import json
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from nlpbench.records.schema import MODES
from nlpbench.reports.formatting import format_significant
from nlpbench.reports.leaderboard.columns import build_columns
from nlpbench.reports.leaderboard.highlights import build_highlights
from nlpbench.reports.leaderboard.sections import build_corpus_admonitions
from nlpbench.reports.rankings import Entry, Ranking
from nlpbench.reports.render.blocks import Block, Section
from nlpbench.reports.render.html import render_template


def _format_reproduction_command(entry: Entry) -> str:
    row = entry.row
    suite = entry.record.suite or "SUITE"
    cell_glob = glob.escape(f"{row.system}/{row.corpus}")
    return shlex.join(["nlpbench", "run", suite, f"--only={cell_glob}", f"--device={row.device}", "--force"])


def _format_mapping(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in values.items())


def _describe_entry(entry: Entry) -> dict[str, str]:
    """Return the non-empty fields of the panel that opens under the row of `entry`."""
    record = entry.record
    row = entry.row
    system = record.system
    seeds = entry.result.seeds if record.quality else []
    seed_scores = ", ".join(entry.format_score(seed.score) for seed in seeds)
    fields = {
        "Why": row.reason,
        "Adapter": system.adapter,
        "Options": _format_mapping(system.options) or "the defaults",
        "Requirements": ", ".join(system.requirements),
        "Reported": _format_mapping(system.facts),
        "Score by seed": seed_scores if len(seeds) > 1 else None,
        "Median call": row.latency_p50_ms and f"{format_significant(row.latency_p50_ms)} ms",
        "95th percentile": row.latency_p95_ms and f"{format_significant(row.latency_p95_ms)} ms",
        "Training": row.train_seconds and f"{format_significant(row.train_seconds)} s on {row.trained_on}",
        "Machine": row.machine,
        "Measured": f"{record.created[:10]}, by nlpbench {record.nlpbench}",
    }
    return {name: str(text) for name, text in fields.items() if text}


def _build_strip_plots(entry: Entry) -> dict[str, list[tuple[str, float]]]:
    """For each measure, return its runs in ascending order as (formatted value, percent of the maximum)."""
    if not entry.record.timing:
        return {}
    runs = entry.record.timing.runs
    samples = {
        name: [run.passes[mode].ms_per_document for run in runs]
        for name, mode in zip(("Single ms", "Batched ms"), MODES, strict=True)
    }
    samples["RAM MB"] = [run.peak_ram_bytes / 1e6 for run in runs]
    return {
        name: [
            (format_significant(value), round(100 * value / (max(values) or 1), 1))
            for value in sorted(values)
        ]
        for name, values in samples.items()
    }


def render_leaderboard_page(
    rankings: Sequence[Ranking], detail_blocks: Sequence[list[Block]], overview_sections: Sequence[Section]
) -> str:
    """`detail_blocks` has one list of blocks for each of `rankings`."""
    views = [
        {
            "ranking": ranking,
            "highlights": build_highlights(ranking),
            "admonitions": build_corpus_admonitions(ranking),
            "columns": build_columns(ranking),
            "detail_blocks": blocks,
        }
        for ranking, blocks in zip(rankings, detail_blocks, strict=True)
    ]
    return render_template(
        "leaderboard.html",
        title="Leaderboard",
        views=views,
        sections=overview_sections,
        describe_entry=_describe_entry,
        build_strip_plots=_build_strip_plots,
        format_reproduction_command=_format_reproduction_command,
    )
