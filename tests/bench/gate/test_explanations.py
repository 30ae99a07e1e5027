"""The false-positive rate covers every measure, and the output describes the statistics correctly."""

import pytest

from nlpbench.gate import api
from nlpbench.gate.costs import CostEvaluator
from nlpbench.gate.interleaving import Round
from nlpbench.gate.output import format_result_markdown
from nlpbench.gate.statistics import SequentialTest
from nlpbench.gate.verdicts import CellResult, CheckResult
from nlpbench.suite.schema import CheckConfig


def test_false_positive_rate_is_split_over_oodtest(project, repository, monkeypatch):
    measure_counts = []

    def create_sequential_test(measure_count, max_rounds):
        measure_counts.append(measure_count)
        return SequentialTest(measure_count, max_rounds)

    monkeypatch.setattr(api, "SequentialTest", create_sequential_test)
    suite = (project.directory / "nlpbench.toml").read_text()
    project.write("nlpbench.toml", suite.replace("[corpora.tiny]", '[corpora.tiny]\noodtest = "dev.conll"'))
    repository.commit()
    findings = repository.check().cells[0].findings
    assert [finding.measure for finding in findings] == ["quality", "quality on oodtest"]
    assert measure_counts == [len(["test", "oodtest", "latency", "batched", "ram"])]


@pytest.mark.parametrize(
    ("miss_count", "expected"),
    [
        ("20", "The scores agree across the seeds of each side: 3 of the base, 3 of the head."),
        (
            "20 + context.seed",
            "The scores vary between seeds, so the interval uses their variance: "
            "3 of the base, 3 of the head.",
        ),
    ],
)
def test_reason_states_whether_seeds_agree(project, repository, miss_count, expected):
    adapter = """
        seeded = True
        def load(self, context): self.miss_count = {}
        def predict(self, batch):
            return [[(0, 1, "PER")] * (index >= self.miss_count) for index in range(len(batch))]
    """
    project.write_adapter(adapter.format(0))
    repository.commit()
    project.write_adapter(adapter.format(miss_count))
    (finding,) = repository.check(max_seeds=3).cells[0].findings
    assert (finding.verdict, finding.reason) == ("regression", expected)


@pytest.mark.parametrize(("call_ns", "limit"), [(80, "1250"), (4_000, "25"), (1_000_000, "3")])
def test_output_explains_limit_that_differs_from_tolerance(call_ns, limit):
    rounds = [Round(slice_ns={"latency": [call_ns] * 8}, document_counts={"latency": 8})] * 6
    evaluator = CostEvaluator(
        config=CheckConfig(), sequential_test=SequentialTest(1, 6), compared_costs=["latency"]
    )
    findings = evaluator.evaluate_rounds(iter([(rounds, rounds)]))
    output = format_result_markdown(
        CheckResult("main", [CellResult("mine", "tiny", "cpu", findings=findings)], [])
    )
    assert f"+{limit}%" in output
    explanation = f"The limit of latency is {limit}%, not the tolerance of 3%: that is 1 µs per document"
    assert (explanation in output) == (limit != "3")


def test_time_served_from_persistent_cache_is_not_comparable(project, repository):
    adapter = """
        def predict(self, batch):
            for tokens in batch:
                if not (path := Path("-".join(tokens) + ".bin")).exists():
                    time.sleep({})
                    path.touch()
            return [[] for _ in batch]
    """
    project.write_adapter(adapter.format(0.005))
    project.write_suite(top="timed_documents = 4\nwarm_up_documents = 1")
    repository.commit()
    project.write_adapter(adapter.format(0.02))
    result = repository.check(["quality", "time"], max_rounds=6)
    findings = {finding.measure: finding for finding in result.cells[0].findings}
    assert [finding.verdict for finding in findings.values()] == ["pass", "not comparable", "not comparable"]
    assert "persistent cache" in findings["latency"].reason
