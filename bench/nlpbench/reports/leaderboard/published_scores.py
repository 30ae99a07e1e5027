"""Tabulates published scores for the built-in corpora. They have a separate table and are never ranked."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from nlpbench.reports.rankings import Ranking
from nlpbench.reports.render.blocks import Table


@cache
def _load_published_scores() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("published_scores.toml").read_text(encoding="utf-8"))


def build_published_table(ranking: Ranking) -> Table | None:
    if not ranking.measured:
        return None
    best = ranking.measured[0]
    published = _load_published_scores().get(best.row.corpus, {}).get(best.row.split)
    if not published or published["metric"] != best.result.metric:
        return None
    note = published.get("note", "")
    return Table(
        headings=["System", "Source", *published["headings"]],
        rows=[[system, source, *scores] for system, *scores, source in published["rows"]],
        caption=f"Published elsewhere: not measured here, and not ranked. {note}".strip(),
        text_column_count=2,
        is_collapsed=True,
    )
