"""Renders a check's result for the terminal, as Markdown and as JUnit XML, and prints calibrations."""

from collections.abc import Iterator
from xml.etree import ElementTree

from nlpbench.console.output import create_plain_console, print_table, print_text, remove_control_characters
from nlpbench.gate.calibration import MIN_DETECTION_PERCENT, TRIAL_COUNT, Calibration
from nlpbench.gate.verdicts import CellResult, CheckResult, Finding, format_tolerance
from nlpbench.reports.formatting import MISSING_VALUE, format_significant
from nlpbench.reports.render.markdown import escape_markdown, render_markdown_table

_HEADINGS = ["Measure", "Base", "Head", "Change", "Limit", "Verdict"]
_VERDICT_STYLES = {"regression": "bold red", "pass": "bold green", "improvement": "bold green"}
_JUNIT_TAGS_BY_VERDICT = {
    "regression": "failure",
    "undecided": "error",
    "not comparable": "error",
    "skipped": "skipped",
}
_JUNIT_TAGS_BY_COUNTER = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def _format_value(value: float | None, finding: Finding) -> str:
    if value is None:
        return MISSING_VALUE
    if finding.unit == "points":
        return f"{value:.{finding.decimals}f}"
    return f"{format_significant(value)} {finding.unit}"


def _format_row(finding: Finding) -> list[str]:
    """Return a text for each of `_HEADINGS`."""
    is_score = finding.unit == "points"
    suffix = "" if is_score else "%"
    decimals = finding.decimals if is_score else 1
    change = MISSING_VALUE if finding.change is None else f"{finding.change:+.{decimals}f}{suffix}"
    if finding.interval:
        lower, upper = (f"{bound:+.{max(decimals - 1, 1)}f}" for bound in finding.interval)
        change += f" [{lower}, {upper}]"
    if finding.budget is not None:
        limit = f"{'≥' if finding.higher_is_better else '≤'} {_format_value(finding.budget, finding)}"
    elif finding.tolerance is not None:
        limit = f"{'-' if finding.higher_is_better else '+'}{format_tolerance(finding.tolerance)}{suffix}"
    else:
        limit = MISSING_VALUE
    values = (_format_value(value, finding) for value in (finding.base, finding.head))
    return [finding.measure, *values, change, limit, finding.verdict]


def _format_details(cell: CellResult) -> Iterator[str]:
    """Yield the lines that follow the table of `cell`."""
    if cell.metric:
        yield f"Quality metric: {cell.metric}."
    yield from dict.fromkeys(finding.reason for finding in cell.findings if finding.reason)
    yield from cell.notes
    if cell.verdict == "undecided" and any(
        finding.verdict == "undecided" and finding.unit in ("ms", "MB") for finding in cell.findings
    ):
        yield (
            "Timing reached its limit without a verdict. Raise max_rounds and max_seconds, or see what this "
            "machine can detect with --calibrate."
        )
    base_digests = cell.artifacts.get("base", {})
    head_digests = cell.artifacts.get("head", {})
    for name in base_digests | head_digests:
        base_digest = base_digests.get(name, MISSING_VALUE)
        yield f"{name}: base {base_digest}, head {head_digests.get(name, MISSING_VALUE)}"
    if cell.labels:
        losses = (
            f"{loss.label} {loss.base_f1:.1f} → {loss.head_f1:.1f} ({loss.gold} gold)" for loss in cell.labels
        )
        yield f"Labels with the most new errors: {', '.join(losses)}."
    for document in cell.documents:
        base_output = "" if document.base is None else f" Base: {document.base}."
        yield (
            f"{document.split}, line {document.line}: “{document.text}” "
            f"Gold: {document.gold}.{base_output} Head: {document.head}."
        )


def _format_title(cell: CellResult) -> str:
    return f"{cell.title}: {cell.verdict}" + (f", after {cell.rounds} rounds" if cell.rounds else "")


def _format_summary(result: CheckResult) -> str:
    outcome = "nothing was compared" if result.verdict == "skipped" else result.verdict
    return f"Against {result.base}: {outcome}"


def print_result(result: CheckResult) -> None:
    console = create_plain_console()
    for cell in result.cells:
        print_text(console, _format_title(cell), "bold")
        print_table(console, _HEADINGS, map(_format_row, cell.findings))
        for line in _format_details(cell):
            print_text(console, line)
        console.print()
    for note in result.notes:
        print_text(console, note, "yellow")
    print_text(console, _format_summary(result), _VERDICT_STYLES.get(result.verdict, "bold yellow"))


def format_result_markdown(result: CheckResult) -> str:
    blocks = [f"## {escape_markdown(_format_summary(result))}"]
    blocks += [f"> {escape_markdown(note)}" for note in result.notes]
    for cell in result.cells:
        blocks += [
            f"### {escape_markdown(_format_title(cell))}",
            render_markdown_table(_HEADINGS, map(_format_row, cell.findings)),
            "\n".join(f"- {escape_markdown(line)}" for line in _format_details(cell)),
        ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def format_result_junit(result: CheckResult) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="nlpbench check")
    for cell in result.cells:
        for finding in cell.findings:
            case = ElementTree.SubElement(
                suite, "testcase", classname=remove_control_characters(cell.title), name=finding.measure
            )
            row_text = "; ".join(
                f"{heading}: {text}" for heading, text in zip(_HEADINGS, _format_row(finding), strict=True)
            )
            if tag := _JUNIT_TAGS_BY_VERDICT.get(finding.verdict):
                message = remove_control_characters(finding.reason or row_text)
                ElementTree.SubElement(case, tag, message=message, type=finding.verdict)
            lines = [row_text, *_format_details(cell), *result.notes]
            ElementTree.SubElement(case, "system-out").text = "\n".join(map(remove_control_characters, lines))
    for counter, tag in _JUNIT_TAGS_BY_COUNTER.items():
        suite.set(counter, str(len(suite.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def print_calibrations(calibrations: list[Calibration]) -> None:
    console = create_plain_console()
    for calibration in calibrations:
        print_text(console, calibration.cell, "bold")
        rows = (
            [
                f"{slowdown_percent}%" if slowdown_percent else "none",
                f"{rates.regression:.1f}%",
                f"{rates.undecided:.1f}%",
                f"{rates.median_rounds * calibration.seconds_per_round:.0f}",
            ]
            for slowdown_percent, rates in calibration.by_slowdown.items()
        )
        print_table(console, ["Slowdown", "Regression", "Undecided", "Seconds of rounds"], rows)
        if calibration.detectable_percent:
            slowdown = f"a slowdown of {calibration.detectable_percent}%"
        else:
            slowdown = "none of these slowdowns"
        print_text(
            console, f"This machine detects {slowdown} in at least {MIN_DETECTION_PERCENT}% of the trials."
        )
        print_text(
            console,
            f"Each row is {TRIAL_COUNT} trials resampled from {calibration.rounds} rounds of the system "
            "against itself, with the slowdown added to one side's times.",
            "dim",
        )
