"""The page of `nlpbench errors`, in Chromium."""

from tests.support import run_cli


def test_error_page_counts_marks_and_filters_errors(project, open_page):
    project.write(
        "test.conll", "<b>Ann\tB-PER\nSuba\tI-PER\nleft\tO\nBrno\tB-LOC\n\nBob\tB-PER\nin\tO\nAš\tB-LOC\n"
    )
    project.write_adapter("""
        def predict(self, batch):
            return [[(0, 1, "PER"), (3, 4, "PER") if len(tokens) == 4 else (1, 2, "LOC")] for tokens in batch]
    """)
    project.write_suite('[systems.first]\nadapter = "first"\ncorpora = ["sample-news"]')
    process = run_cli("errors", "--limit=2")
    page = open_page(process.stdout.removeprefix("Wrote ").strip())
    kinds = ["correct", "wrong label", "wrong boundary", "missed", "spurious"]
    assert page.locator(".kinds mark").all_text_contents() == [f"{kind}: 1" for kind in kinds]
    assert page.locator(".confusion td").all_text_contents() == ["", "1", "1", "", "1", "1", "1", "1", ""]
    assert page.locator("dl.document dd").first.text_content().split() == [
        "[<b>Ann",
        "Suba]PER",
        "left",
        "[Brno]LOC",
    ]
    assert page.locator(".side-by-side").count() == 2
    for kind in ("missed", "spurious"):
        page.get_by_label(kind).uncheck()
    assert page.locator("dl.document:visible").count() == 1

    project.run(only=["first"])
    assert "holds corpus text" in run_cli("errors", "--out", project.output_directory / "errors.html").stderr
