"""The leaderboard's output formats: HTML in Chromium, LaTeX in pdflatex, and escaping in each format."""

import csv
import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.bench.reports.factories import (
    MACHINE,
    create_metric_result,
    create_record,
    sample_hit_counts,
    save_records,
)
from tests.support import run_cli

NAMES = ["<script>alert(1)</script>", "=1+1", "a|b", "50%_&", "[x]\\input{no} ~^ řůž 語"]
COSTS = [(9.0, 900), (2.0, 50), (0.1, 300), (5.0, 200), (3.0, 400)]


@pytest.fixture
def report_directory(tmp_path):
    records = [
        create_record(
            name,
            create_metric_result(sample_hit_counts(0.9 - 0.1 * index), labels=[name]),
            batched_ms=batched_ms,
            ram_mb=ram_mb,
            corpus="<b>&_",
        )
        for index, (name, (batched_ms, ram_mb)) in enumerate(zip(NAMES, COSTS, strict=True))
    ]
    broken_system = records[0].system.model_copy(update={"name": "broken"})
    failed = records[0].model_copy(
        update={"system": broken_system, "status": "failed", "reason": "<i>no", "timing": None, "quality": {}}
    )
    assert run_cli("report", save_records(tmp_path, *records, failed)).returncode == 0
    return tmp_path


def test_report_escapes_names_in_markdown_csv_and_plots(report_directory):
    tokens = MarkdownIt("commonmark").enable("table").parse((report_directory / "leaderboard.md").read_text())
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} <= {
        "text",
        "image",
        "strong_open",
        "strong_close",
    }
    assert {children[0].content for children in inline if children} >= set(NAMES)
    with (report_directory / "leaderboard.csv").open() as file:
        assert [row["system"].removeprefix("'") for row in csv.DictReader(file)] == [*NAMES, "broken"]
    images = [child.attrs["src"] for children in inline for child in children if child.type == "image"]
    pareto_fronts = [
        ElementTree.parse(report_directory / image).findall(".//{*}g[@class='highlighted']/{*}title")
        for image in images
    ]
    assert [[title.text.rpartition(": ")[0] for title in front] for front in pareto_fronts] == [
        NAMES[:3],
        NAMES[:2],
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_escaped_names(report_directory):
    process = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "-draftmode", "leaderboard.tex"],
        cwd=report_directory,
        capture_output=True,
    )
    assert process.returncode == 0, process.stdout[-1000:]
    text = (report_directory / "leaderboard.tex").read_text()
    assert all(
        part in text
        for part in (r"& 50\%\_\& &", r"\textless{}script", r"\textbackslash{}input\{no\}", "řůž [U+8A9E]")
    )


def test_report_filters_rows_by_limits(report_directory):
    def list_systems(*limits):
        return [
            row["system"] for row in json.loads(run_cli("report", report_directory, *limits, "--json").stdout)
        ]

    assert list_systems("--max-batched-ms=4", "--max-ram-mb=350") == NAMES[1:3]
    assert list_systems("--max-p50-ms=4.5") == NAMES[1:3]
    assert list_systems("--max-p95-ms=4.5") == NAMES[2:3]
    assert "No system is within the limits." in run_cli("report", report_directory, "--max-ram-mb=1").stdout


def test_html_page_sorts_filters_and_expands_rows(report_directory, open_page):
    page = open_page(report_directory / "leaderboard.html")

    def list_visible_systems():
        return page.locator(".ranking td.system:visible").all_text_contents()

    assert page.locator(".highlight b").all_text_contents() == [NAMES[0], NAMES[2], NAMES[1]]
    assert list_visible_systems() == [*NAMES, "broken"]
    names_by_time = [NAMES[index] for index in (2, 1, 4, 3, 0)]
    page.get_by_role("button", name="Batched ms").click()
    assert list_visible_systems() == [*names_by_time, "broken"]
    page.get_by_role("button", name="Batched ms").click()
    assert list_visible_systems() == [*names_by_time[::-1], "broken"]

    page.get_by_label("At most ms").fill("4.5")
    assert page.locator(".best").text_content() == "Best within your limits: =1+1"
    page.get_by_label("Measured as").select_option("p95")
    assert list_visible_systems() == ["a|b"]
    page.get_by_label("At most MB").fill("10")
    assert (list_visible_systems(), page.locator(".best").text_content()) == (
        [],
        "No system is within your limits.",
    )
    for label in ("At most ms", "At most MB"):
        page.get_by_label(label).fill("")
    page.locator("[name=name]").fill("SCRIPT")
    page.get_by_role("button", name="<script>").click()
    details = page.locator(".details:visible")
    assert "'--only=<script>alert(1)</script>/<b>&_'" in details.locator("code").text_content()
    assert details.locator(".labels td").first.text_content() == NAMES[0]

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("cpu", ["Z80", "6502"])
def test_overview_names_machines_only_if_they_differ(tmp_path, cpu):
    first = create_record("tagger", create_metric_result(sample_hit_counts(0.9)), corpus="first")
    second = create_record(
        "tagger",
        create_metric_result(sample_hit_counts(0.8)),
        corpus="second",
        fingerprint="g",
        machine=MACHINE | {"cpu": cpu},
    )
    assert run_cli("report", save_records(tmp_path, first, second)).returncode == 0
    overview = (tmp_path / "leaderboard.md").read_text().partition("across corpora")[2]
    assert "Batched ms" in overview
    assert ("first: Z80" in overview and f"second: {cpu}" in overview) == (cpu != "Z80")
