from nlpbench.reports.hardware.speedups import compare_hardware
from nlpbench.reports.hardware.writer import build_hardware_sections
from nlpbench.reports.render.plots import Plot
from tests.bench.reports.factories import create_metric_result, create_record, sample_hit_counts, save_records


def test_latency_mode_ranks_and_plots_latencies(tmp_path):
    records = []
    for threads, batched_ms, latency_ms in ((1, 8, 10), (2, 4, 20)):
        records.append(
            create_record(
                "a",
                create_metric_result(sample_hit_counts(0.8)),
                batched_ms=batched_ms,
                run_factors=[1],
                threads=threads,
                swept=["threads"],
            )
        )
        records[-1].timing.runs[0].passes["latency"].call_ns[:] = [latency_ms * 10**6] * 20
    comparison = compare_hardware([save_records(tmp_path / "laptop", *records)], mode="latency")
    blocks = build_hardware_sections(comparison)[1].blocks
    (text,) = (block for block in blocks if isinstance(block, str))
    (plot,) = (block for block in blocks if isinstance(block, Plot))
    assert "fastest with 1 thread: 10.0 ms per sentence, against 20.0 with 2 threads." in text
    assert [(point.x, point.y) for point in plot.points] == [(1, 100), (2, 50)]
