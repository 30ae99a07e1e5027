"""Metrics that another package adds through the entry point group `nlpbench.metrics`."""

import csv
import importlib
import json
import shutil
import signal
import sys
import textwrap

import numpy as np
import pytest
from scipy import stats

import nlpbench
from nlpbench import InputError
from nlpbench.analysis.errors.page import explore_errors
from nlpbench.gate.output import format_result_markdown
from nlpbench.metrics.base import MetricContext
from nlpbench.metrics.registry import create_metrics
from nlpbench.records.store import read_records
from nlpbench.reports.leaderboard.differences import compare_systems
from nlpbench.reports.rankings import build_rankings
from tests.bench.reports.factories import create_metric_result, create_record, sample_hit_counts
from tests.support import Repository, run_cli

COMPRESSION = """
class Plugin(MeanMetric):
    name = "compression"
    higher_is_better = False
    minimum = 0

    def score_document(self, input, gold, prediction):
        return 1000 * len(prediction.split()) / len(input.split())
"""
# A ratio of sums, which is not the mean of any per-document value.
POOLED_COMPRESSION = """
class Plugin(Metric):
    name = "compression"
    higher_is_better = False

    def compute_statistics(self, samples):
        lengths = np.array([[len(summary.split()), len(source.split())] for source, _, summary in samples])
        return Statistics({"summary": lengths[:, 0], "source": lengths[:, 1]})

    @classmethod
    def compute_terms(cls, columns, view):
        return columns["summary"], columns["source"]

    @classmethod
    def compute_scores(cls, means):
        return means[..., :1] / means[..., 1:]
"""
# Undefined for a single summary that consists of question marks.
POOLED_PRECISION = """
class Plugin(Metric):
    name = "compression"
    reads_input = False

    def compute_statistics(self, samples):
        return Statistics({
            "correct": [len(set(summary.split()) & set(gold[0].split())) for _, gold, summary in samples],
            "predicted": [len(summary.replace("?", "").split()) for _, _, summary in samples],
        })

    @classmethod
    def compute_terms(cls, columns, view):
        return columns["correct"], columns["predicted"]

    @classmethod
    def compute_scores(cls, means):
        return means[..., :1] / means[..., 1:]
"""
SOURCE_LENGTHS = np.array([10 + index % 7 for index in range(40)])


def define_metric(expression, attributes="reads_input = False"):
    return f"""
    class Plugin(MeanMetric):
        name = "compression"
        {attributes}

        def score_document(self, input, gold, prediction):
            return {expression}
    """


def define_constructor(body):
    return define_metric("1", f"reads_input = False\n        def __init__(self, context): {body}")


@pytest.fixture
def install_plugin(project, monkeypatch):
    """Installs, or replaces, a distribution whose metric `compression` is the class `Plugin` of `source`."""
    (site_directory := project.directory / "site").mkdir()
    monkeypatch.syspath_prepend(site_directory)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def install_plugin(source, version="1.0"):
        header = "import numpy as np\nfrom nlpbench import MeanMetric, Metric, Statistics\n"
        project.write("site/plugin_metrics.py", header + textwrap.dedent(source))
        project.write("site/plugin.dist-info/METADATA", f"Name: plugin\nVersion: {version}")
        project.write(
            "site/plugin.dist-info/entry_points.txt",
            "[nlpbench.metrics]\ncompression = plugin_metrics:Plugin",
        )
        sys.modules.pop("plugin_metrics", None)
        importlib.invalidate_caches()

    yield install_plugin
    for name in [name for name in sys.modules if name.startswith("plugin_")]:
        del sys.modules[name]


def write_suite(project, metrics, word_counts=(2, 4), system_keys=""):
    articles = [" ".join([f"secret{index}"] * length) for index, length in enumerate(SOURCE_LENGTHS)]
    project.write("in.txt", "\n".join(articles) + "\n")
    project.write("out.txt", "".join(f"secret{index} news\n" for index in range(len(articles))))
    tables = [f'runs = 1\n[corpora.news]\ntest = ["in.txt", "out.txt"]\nmetrics = {json.dumps(metrics)}']
    for name, count in zip(("first", "second"), word_counts, strict=False):
        tables.append(
            f'[systems.{name}]\nadapter = "lead"\ncorpora = ["news"]\noptions = {{ words = {count} }}\n'
            f"{system_keys}"
        )
    project.write("nlpbench.toml", "\n".join(tables))


def read_leaderboards(project):
    return {
        suffix: (project.output_directory / f"leaderboard.{suffix}").read_text(encoding="utf-8")
        for suffix in ("html", "md", "tex", "csv")
    }


@pytest.mark.parametrize(
    "metrics", [["compression", "rouge"], ["rouge", "compression"]], ids=["headline", "secondary"]
)
def test_plugin_appears_with_interval_in_all_formats_even_after_uninstall(project, install_plugin, metrics):
    install_plugin(COMPRESSION)
    write_suite(project, metrics)
    project.run()
    leaderboards = read_leaderboards(project)
    rows = {row["system"]: row for row in csv.DictReader(leaderboards["csv"].splitlines())}
    value, low, high = (
        float(rows["first"][f"metric_compression{suffix}"]) for suffix in ("", "_low", "_high")
    )
    values = 2000 / SOURCE_LENGTHS
    assert value == pytest.approx(values.mean())
    assert 100 < low < value < high
    assert high - low == pytest.approx(2 * 1.96 * stats.sem(values), rel=0.15)
    interval = f"[{low:.3f}, {high:.3f}]"
    assert f"{value:.4f} <small>{interval}</small>" in leaderboards["html"]
    for suffix in ("md", "tex"):
        assert f"{value:.4f} {interval}" in leaderboards[suffix].replace("\\", "")
    assert all("compression" in text for text in leaderboards.values())
    if metrics[0] == "compression":
        assert (rows["first"]["metric"], float(rows["first"]["score"])) == ("compression", value)
        assert [(name, row["rank"]) for name, row in rows.items()] == [("first", "1"), ("second", "2")]
        assert f"{value:.4f} points below second" in leaderboards["md"]

    shutil.rmtree(project.directory / "site")
    (project.output_directory / "leaderboard.csv").unlink()
    report = run_cli("report", project.output_directory, "--json")
    assert read_leaderboards(project) == leaderboards
    assert value in [row["metric_compression"] for row in json.loads(report.stdout)]


def test_compare_matches_scipy_bootstrap_for_ratio_metric(project, install_plugin):
    install_plugin(POOLED_COMPRESSION)
    write_suite(project, ["compression"])
    project.run()
    (comparison,) = compare_systems(build_rankings(read_records(project.output_directory)), "first", "second")
    expected = stats.bootstrap([SOURCE_LENGTHS], lambda lengths, axis: -2 / lengths.mean(axis), rng=0)
    assert comparison.difference == pytest.approx(-2 / SOURCE_LENGTHS.mean())
    assert comparison.interval == pytest.approx(expected.confidence_interval, abs=0.001)


def test_run_rescores_after_plugin_changes(project, install_plugin):
    write_suite(project, ["compression"], [2])
    install_plugin(define_metric("1"))
    project.run()
    assert project.run().reused
    install_plugin(define_metric("2"))
    assert project.run().rows[0].score == 2


def test_signature_covers_code_imported_modules_and_version(project, install_plugin):
    def get_signature(source, version="1.0"):
        install_plugin(source, version)
        return create_metrics(["compression"], "summarization", MetricContext())[0].signature

    source = f"{COMPRESSION}\ndef load_helper():\n    import plugin_helper\n"
    project.write("site/plugin_helper.py", "FACTOR = 1")
    signature = get_signature(source)
    assert get_signature(source) == signature
    assert get_signature(source, "1.1") != signature
    assert get_signature(source.replace("1000", "100")) != signature
    project.write("site/plugin_helper.py", "FACTOR = 20")
    assert get_signature(source) != signature


def test_plugin_exception_fails_cell_without_publishing_message(project, install_plugin):
    install_plugin(define_metric("float(input)", attributes=""))
    write_suite(project, ["rouge", "compression"], [2])
    (row,) = project.run().rows
    assert (row.status, row.score) == ("failed", None)
    assert row.reason == "The metric 'compression' raised ValueError for document 1"
    assert "secret" not in project.read_published_text()


def test_ner_corpus_lists_plugin_after_span_f(project, install_plugin):
    install_plugin(define_metric("len(prediction) / len(input)", attributes='tasks = ("ner",)'))
    suite = (project.directory / "nlpbench.toml").read_text()
    project.write(
        "nlpbench.toml", suite.replace("[corpora.tiny]", '[corpora.tiny]\nmetrics = ["compression"]')
    )
    row = project.measure_row()
    assert (row.metric, row.score) == ("span-f", 100)
    expected = np.mean([2 / (4 + index % 9) for index in range(35)])
    assert row.extra_scores["metric_compression"] == pytest.approx(expected)


def test_score_command_accepts_plugin(project, install_plugin, monkeypatch):
    install_plugin(define_metric("-len(prediction)"))
    monkeypatch.setenv("PYTHONPATH", str(project.directory / "site"))
    path = project.write("summaries.txt", "a\nabc\n" * 20)
    output = json.loads(
        run_cli("score", "summaries", path, "--predicted", path, "--metric", "compression", "--json").stdout
    )
    assert output["interval"][0] < output["score"] == -2 < output["interval"][1] < 0


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (COMPRESSION, "needs the source text"),
        (define_metric("1 / 0"), "raised ZeroDivisionError for document 1: division by zero"),
        (define_metric("None"), "returned NoneType for document 1, instead of a number"),
        (define_metric("__import__('sys').exit(0)"), "called sys.exit: 0"),
        ("raise SystemExit", "called sys.exit: None"),
        (define_metric("1", "tasks = 'ner'"), "must set tasks to a tuple .*, not 'ner'"),
        (define_metric("1", "views = 'abc'"), "must set views to a tuple .*, not 'abc'"),
        (define_metric("1", "views = ('documents',)"), "must set views to .* other than .*'documents'"),
        (define_metric("1", "higher_is_better = 'no'"), "must set higher_is_better to True or False"),
        (define_metric("1", "maximum = float('nan')"), "must set maximum to a number or None, not nan"),
        (define_metric("1", "minimum = maximum = 1"), "must have minimum < maximum"),
        (define_metric("1", "decimals = -1"), "must set decimals to a non-negative integer"),
        (define_metric("1", "reads_input = False; measure = 'F'"), "must set measure to one of"),
        (define_constructor("pass"), r"must call super\(\).__init__\(context\)"),
        *(
            (
                define_constructor(f"super().__init__(context); self.{attribute} = {value}"),
                f"must set {attribute} in its class body",
            )
            for attribute, value in [("higher_is_better", False), ("maximum", 1), ("views", ("other",))]
        ),
        (
            POOLED_PRECISION.replace("reads_input = False", "reads_input = False; maximum = 0.5"),
            r"returned 1.0 for the view 'score', outside its range \[-inf, 0.5\]",
        ),
        (define_metric("float('nan')"), "returned nan for document 1"),
        (define_metric("float('inf')"), "returned inf for document 1"),
        (define_metric("2", "reads_input = False; maximum = 1"), "returned 2.0 for document 1, outside"),
        (define_metric("1", "tasks = ('ner',)"), "is for ner, not summarization"),
        (define_metric("1", "name = 'other'"), "must set name = 'compression'"),
        (define_metric("1", "reads_input = False; measure = 'f1'"), "returned scores of shape"),
        (
            define_metric("1", "reads_input = False; compute_scores = lambda self, means: means * np.nan"),
            "returned a NaN or infinite score",
        ),
        (
            define_metric("1", "reads_input = False; compute_statistics = lambda *_: Statistics({'a': [1]})"),
            "must return 2 numbers per statistic",
        ),
        ("class Plugin: pass", "must subclass nlpbench.Metric"),
        ("import missing_dependency", "raised ModuleNotFoundError"),
    ],
)
def test_score_summaries_names_invalid_plugin(install_plugin, source, message):
    install_plugin(source)
    with pytest.raises(InputError, match=f"The metric 'compression' {message}"):
        nlpbench.score_summaries(["a", "b"], ["a", "b"], metric="compression")


def test_unknown_metric_suggests_plugin(install_plugin):
    install_plugin(COMPRESSION)
    with pytest.raises(InputError, match=r"no metric 'compresion'\. Did you mean 'compression'"):
        nlpbench.score_summaries(["a"], ["a"], metric="compresion")


def test_built_in_metric_skips_entry_points(monkeypatch):
    monkeypatch.setattr("importlib.metadata.entry_points", None)
    assert nlpbench.score_summaries(["a"], ["a"]).headline.f1 == 100


def test_report_rejects_unknown_metric_without_description():
    with pytest.raises(InputError, match="unknown metric 'future'"):
        build_rankings(
            [
                create_record(
                    "a", create_metric_result(sample_hit_counts(0.5)).model_copy(update={"metric": "future"})
                )
            ]
        )


def test_check_respects_direction_and_range(project, install_plugin):
    # The change of 0.04 is below the default tolerance of 0.3 points, but above 0.3% of the range.
    install_plugin(
        define_metric("len(prediction.split()) / 50", "higher_is_better = False; minimum = 0; maximum = 1")
    )
    write_suite(project, ["compression"], [4, 4])
    repository = Repository(project)
    repository.commit()
    write_suite(project, ["compression"], [2, 6], system_keys="budget = { max_score = 0.1 }")
    improved, regressed = repository.check().cells
    assert [finding.verdict for finding in improved.findings] == ["improvement", "pass"]
    assert [finding.verdict for finding in regressed.findings] == ["regression", "regression"]
    assert (regressed.findings[0].change, regressed.findings[0].tolerance) == pytest.approx((0.04, 0.003))
    assert regressed.documents


def get_plugin_signature():
    return create_metrics(["compression"], "summarization", MetricContext())[0].signature


def test_check_treats_infinite_bound_as_unbounded(project, install_plugin):
    attributes = "higher_is_better = False; minimum = 0; maximum = float('inf')"
    install_plugin(define_metric("len(prediction.split())", attributes))
    write_suite(project, ["compression"], [2])
    repository = Repository(project)
    repository.commit()
    write_suite(project, ["compression"], [4])
    (finding,) = repository.check().cells[0].findings
    assert (finding.verdict, finding.tolerance) == ("regression", pytest.approx(0.006))


def test_check_rejects_replaced_headline_unless_outputs_are_identical(project, install_plugin):
    install_plugin(define_metric("len(prediction.split())"))
    write_suite(project, ["rouge"], [2, 2])
    repository = Repository(project)
    repository.commit()
    project.run()
    write_suite(project, ["compression", "rouge"], [2, 8])
    result = repository.check()
    unchanged, changed = result.cells
    note = "The change replaces the headline metric rouge with compression."
    assert (unchanged.verdict, unchanged.notes) == ("pass", [note])
    assert (changed.verdict, result.exit_status) == ("not comparable", 3)
    assert changed.findings[0].reason.startswith(note)
    assert "Quality metric: compression" in format_result_markdown(result)
    stored_result = repository.check(base=project.output_directory)
    assert [cell.verdict for cell in stored_result.cells] == ["not comparable"] * 2


def test_check_compares_with_new_metric_option(project):
    write_suite(project, ["rouge"], [4])
    repository = Repository(project)
    repository.commit()
    write_suite(project, ["rouge", "rouge-raw-full"], [2])
    suite = (project.directory / "nlpbench.toml").read_text()
    project.write("nlpbench.toml", suite.replace("[corpora.news]", "[corpora.news]\nstem = true"))
    assert repository.check().verdict == "improvement"


def test_check_fails_if_plugin_exits(project, install_plugin):
    install_plugin(define_metric("__import__('sys').exit(0)"))
    write_suite(project, ["compression"], [2])
    repository = Repository(project)
    repository.commit()
    result = repository.check()
    assert result.exit_status == 1
    assert "called sys.exit" in result.cells[0].findings[0].reason


def test_exit_on_sigterm_propagates_through_plugin(install_plugin):
    install_plugin(define_metric(f"__import__('sys').exit({128 + signal.SIGTERM})"))
    with pytest.raises(SystemExit):
        nlpbench.score_summaries(["a"], ["a"], metric="compression")


def test_check_and_errors_skip_undefined_document_score(project, install_plugin):
    def write_suite_with_undefined_document(word_count):
        write_suite(project, ["compression"], [word_count])
        articles = (project.directory / "in.txt").read_text().splitlines()
        project.write("in.txt", "\n".join(["?", *articles[1:]]) + "\n")

    install_plugin(POOLED_PRECISION)
    write_suite_with_undefined_document(2)
    repository = Repository(project)
    repository.commit()
    write_suite_with_undefined_document(4)
    (cell,) = repository.check().cells
    assert cell.verdict == "regression"
    assert [document.line for document in cell.documents] == [2, 3, 4]
    page = explore_errors(project.directory / "nlpbench.toml", limit=2).read_text(encoding="utf-8")
    assert "first · –<" in page
    assert "first · 0.25<" in page


def test_correlate_counts_undefined_document_scores(project, install_plugin, monkeypatch):
    install_plugin(POOLED_PRECISION)
    monkeypatch.setenv("PYTHONPATH", str(project.directory / "site"))
    path = project.write("ratings.csv", "reference,summary,rating\na,b,0\na,?,9\na,a b,1\na,a,2\n")
    output = run_cli("correlate", path, "--metric", "compression", "--json")
    (result,) = json.loads(output.stdout)
    assert (result["documents"], result["omitted_documents"], result["pearson"]) == (3, 1, pytest.approx(1))
    assert "compression is undefined for 1 of the 4 summaries" in output.stderr


@pytest.mark.parametrize("statement", ["from plugin_helpers import SCALE", "import plugin_helpers.inner"])
@pytest.mark.parametrize("edited_path", ["plugin_helpers/inner.py", "plugin_constants.py"])
def test_signature_covers_imported_package(project, install_plugin, statement, edited_path):
    install_plugin(f"{COMPRESSION}\ndef load_helpers():\n    {statement}\n")
    project.write("site/plugin_helpers/__init__.py", "from .inner import SCALE")
    project.write("site/plugin_helpers/inner.py", "from plugin_constants import SCALE")
    project.write("site/plugin_helpers/template.py", "{% invalid syntax %}")
    project.write("site/plugin_constants.py", "SCALE = 1")
    signature = get_plugin_signature()
    project.write(f"site/{edited_path}", "SCALE = 20")
    assert get_plugin_signature() != signature


def test_signature_ignores_packages_of_other_distributions(project, install_plugin):
    install_plugin(f"{COMPRESSION}\ndef load_packages():\n    import plugin_helpers, plugin_library\n")
    project.write("site/plugin.dist-info/RECORD", "plugin_metrics.py,,\nplugin_helpers/__init__.py,,")
    project.write("site/library.dist-info/METADATA", "Name: library\nVersion: 1.0")
    project.write("site/library.dist-info/RECORD", "plugin_library/__init__.py,,")
    signature = get_plugin_signature()
    project.write("site/plugin_library/__init__.py", "SCALE = 1")
    assert get_plugin_signature() == signature
    project.write("site/plugin_helpers/__init__.py", "SCALE = 1")
    assert get_plugin_signature() != signature


def test_run_stores_imported_code_under_its_own_signature(project, install_plugin):
    write_suite(project, ["compression"], [2])
    install_plugin(define_metric("1"))
    module = importlib.import_module("plugin_metrics")
    path = project.directory / "site/plugin_metrics.py"
    path.write_text(path.read_text().replace("return 1", "return 20"))
    assert project.run().rows[0].score == 1
    importlib.reload(module)
    assert project.run().rows[0].score == 20


def test_signature_changes_only_when_edited_helper_is_reloaded(project, install_plugin):
    def evaluate_plugin():
        evaluation = nlpbench.score_summaries(["a"], ["a"], metric="compression")
        return evaluation.headline.value, evaluation.signature

    project.write("site/plugin_helper.py", "SCALE = 1")
    lazy_import = (
        "reads_input = False\n        def get_scale(self): import plugin_helper; return plugin_helper.SCALE"
    )
    install_plugin(define_metric("self.get_scale()", lazy_import))
    _, old_signature = evaluate_plugin()
    project.write("site/plugin_helper.py", "SCALE = 20")
    importlib.reload(sys.modules["plugin_metrics"])
    assert evaluate_plugin() == (1, old_signature)
    importlib.reload(sys.modules["plugin_helper"])
    score, signature = evaluate_plugin()
    assert score == 20
    assert signature != old_signature


@pytest.mark.parametrize(
    "terms", ["[columns.get('score', 0)]", "[('score' in columns) * columns['score']]", "[*columns.values()]"]
)
def test_compute_terms_receives_mapping(install_plugin, terms):
    attributes = f"reads_input = False; compute_terms = lambda self, columns, view: {terms}"
    install_plugin(define_metric("3", attributes))
    assert nlpbench.score_summaries(["a", "b"], ["a", "b"], metric="compression").headline.value == 3


def test_range_check_tolerates_rounding_error(install_plugin):
    install_plugin(define_metric("0.1", "reads_input = False; maximum = 0.1"))
    assert nlpbench.score_summaries(["a"] * 3, ["a"] * 3, metric="compression").headline.value > 0.1


def test_plugin_mutation_does_not_affect_other_metrics(project, install_plugin):
    install_plugin(define_metric("gold.append(prediction) or len(gold)"))
    write_suite(project, ["rouge", "compression"], [2])
    (expected,) = project.run().rows
    write_suite(project, ["compression", "rouge"], [2])
    (row,) = project.run().rows
    assert row.rouge_1_f1 == expected.rouge_1_f1 == 50


def test_plugin_mutation_does_not_affect_outputs_digest(project, install_plugin):
    install_plugin(define_metric("prediction.clear() or 0", attributes='tasks = ("ner",)'))
    expected = project.run().records[0].quality["test"].outputs_digest
    suite = (project.directory / "nlpbench.toml").read_text()
    project.write(
        "nlpbench.toml", suite.replace("[corpora.tiny]", '[corpora.tiny]\nmetrics = ["compression"]')
    )
    assert project.run().records[0].quality["test"].outputs_digest == expected


def test_score_json_excludes_plugin_output_and_has_all_intervals(project, install_plugin, monkeypatch):
    install_plugin("""
    import os
    print("importing")

    class Plugin(Metric):
        name = "compression"
        reads_input = False
        views = ("first", "second")

        def compute_statistics(self, samples):
            print("scoring")
            os.write(1, b"native output")
            return Statistics({"first": [1] * len(samples), "second": [2] * len(samples)})
    """)
    monkeypatch.setenv("PYTHONPATH", str(project.directory / "site"))
    path = project.write("summaries.txt", "a\n" * 40)
    output = run_cli("score", "summaries", path, "--predicted", path, "--metric", "compression", "--json")
    assert json.loads(output.stdout)["intervals"] == {"first": [1, 1], "second": [2, 2]}
    assert all(text in output.stderr for text in ("importing", "scoring", "native output"))


def test_reports_show_direction_and_signature_of_secondary_plugin(project, install_plugin):
    install_plugin(COMPRESSION)
    write_suite(project, ["rouge", "compression"], [2])
    result = project.run()
    signature = result.records[0].quality["test"].metrics[1].signature
    assert result.rows[0].as_json()["metric_compression_signature"] == signature
    code_digest = signature.partition("code:")[2][:8]
    for suffix, text in read_leaderboards(project).items():
        assert f"code:{code_digest}" in text
        assert suffix == "csv" or "compression (lower is better)" in text.replace("\\", "")


def test_compare_shows_that_lower_is_better(project, install_plugin):
    install_plugin(COMPRESSION)
    write_suite(project, ["compression"])
    project.run()
    assert "Lower is better" in run_cli("compare", project.output_directory, "first", "second").stdout
