"""Measures the gate's false-positive rate, and its detection rate for injected faults."""

import json
import time
from collections import Counter
from statistics import fmean

import pytest

import nlpbench
from nlpbench.gate.calibration import estimate_verdict_rates
from nlpbench.gate.costs import CostEvaluator
from nlpbench.gate.interleaving import InterleavedTimer
from nlpbench.gate.statistics import SequentialTest
from nlpbench.suite.schema import CheckConfig
from tests.benchmarks.gate.fault_injection import (
    LOAD_PROCESS_COUNTS,
    CrfRepository,
    run_background_load,
    train_crf,
)
from tests.support import Repository, run_cli

IDENTICAL_TRIAL_COUNT = 50
FAULTY_TRIAL_COUNT = 5
RESAMPLED_TRIAL_COUNT = 1000


@pytest.fixture(params=list(LOAD_PROCESS_COUNTS))
def background_load(request):
    with run_background_load(LOAD_PROCESS_COUNTS[request.param]):
        yield


@pytest.fixture(scope="session")
def crf_directories():
    """Maps a corpus name to the directory of the CRF that was trained on it."""
    return {}


@pytest.fixture
def create_crf_repository(shared, project, crf_directories, tmp_path_factory):
    def create_repository(corpus_name):
        if corpus_name not in crf_directories:
            crf_directories[corpus_name] = tmp_path_factory.mktemp("crf")
            train_crf(corpus_name, crf_directories[corpus_name])
        return CrfRepository(project.directory, corpus_name, crf_directories[corpus_name])

    return create_repository


@pytest.fixture
def created_timers(monkeypatch):
    """Every `InterleavedTimer` that the test creates."""
    timers = []
    initialize = InterleavedTimer.__init__

    def record_timer(timer, base, head):
        timers.append(timer)
        initialize(timer, base, head)

    monkeypatch.setattr(InterleavedTimer, "__init__", record_timer)
    return timers


@pytest.mark.usefixtures("background_load")
def test_check_meets_error_rate_targets(create_crf_repository, created_timers, benchmark, report_metrics):
    repository = create_crf_repository("conll2003")
    evaluator = CostEvaluator(
        config=CheckConfig(),
        sequential_test=SequentialTest(4, CheckConfig().max_rounds),
        compared_costs=["latency", "batched", "ram"],
    )
    outcomes = {}

    def run_trials():
        for scenario, faults in repository.faults_by_scenario.items():
            repository.inject_faults(faults)
            created_timers.clear()
            trial_count = FAULTY_TRIAL_COUNT if faults else IDENTICAL_TRIAL_COUNT
            start_time = time.monotonic()
            results = [repository.check_faults() for _ in range(trial_count)]
            verdict_counts = Counter(result.verdict for result in results)
            findings = [finding for result in results for finding in result.cells[0].findings]
            base = [round_ for timer in created_timers for round_ in timer.base_rounds]
            head = [round_ for timer in created_timers for round_ in timer.head_rounds]
            rates = estimate_verdict_rates(base, head, evaluator, trial_count=RESAMPLED_TRIAL_COUNT)
            outcomes[scenario] = verdict_counts, rates
            report_metrics(
                **{f"{scenario}_live_trials": trial_count},
                live_regression=verdict_counts["regression"],
                live_undecided=verdict_counts["undecided"],
                mean_change=fmean(finding.change for finding in findings if finding.unit == "ms"),
                seconds_per_trial=(time.monotonic() - start_time) / trial_count,
                recorded_rounds=len(head),
                resampled_regression_percent=rates.regression,
                resampled_undecided_percent=rates.undecided,
            )

    benchmark.pedantic(run_trials)
    verdict_counts, rates = outcomes.pop("identical")
    assert verdict_counts["regression"] == 0
    assert verdict_counts["undecided"] <= 0.05 * IDENTICAL_TRIAL_COUNT
    assert rates.regression <= 0.5
    assert rates.undecided <= 5
    assert all(rates.regression >= 90 for _, rates in outcomes.values())


@pytest.mark.usefixtures("background_load")
def test_check_detects_memory_and_quality_faults(create_crf_repository, benchmark, report_metrics):
    repository = create_crf_repository("cnec2.0")
    (record,) = nlpbench.run("nlpbench.toml", runs=1, progress=False).records
    labels = record.quality["test"].metrics[0].labels
    correct_count = sum(counts.correct for counts in labels.values())
    span_count = sum(counts.predicted + counts.gold for counts in labels.values())

    def compute_f1_loss(label):
        """Return the F1 points that are lost if `label` is never predicted."""
        counts = labels[label]
        remaining_ratio = (correct_count - counts.correct) / (span_count - counts.predicted)
        return 200 * (correct_count / span_count - remaining_ratio)

    peak_bytes = record.timing.runs[0].passes["batched"].peak_ram_bytes
    # The fault applies to half of the sentences, and should cost about one point.
    dropped_label = min(labels, key=lambda label: abs(compute_f1_loss(label) / 2 - 1))
    repository.inject_faults({"bytes": peak_bytes // 10, "dropped_label": dropped_label})
    result = benchmark.pedantic(repository.check_faults)
    findings = {finding.measure: finding for finding in result.cells[0].findings}
    report_metrics(ram_percent=findings["ram"].change, f_points=findings["quality"].change)
    assert findings["ram"].verdict == findings["quality"].verdict == "regression"
    assert findings["quality"].change == pytest.approx(-1, abs=0.25)


def test_check_reaches_verdict_for_spacy_within_90_seconds(shared, project, benchmark, report_metrics):
    """A short training gives a model of the default size, and so of the default speed."""
    project.write(
        "nlpbench.toml", '[systems.it]\nadapter = "spacy"\ncorpora = ["cnec2.0"]\noptions = { steps = 60 }'
    )
    Repository(project).commit()
    assert project.run(runs=1).exit_status == 0
    start_time = time.monotonic()
    result = json.loads(benchmark.pedantic(run_cli, ("check", "--base=HEAD", "--json")).stdout)
    seconds = time.monotonic() - start_time
    report_metrics(seconds=seconds, rounds=result["cells"][0]["rounds"])
    assert result["verdict"] == "pass"
    assert seconds < 90
