"""Fixtures that time implementations against each other and report the measurements."""

import time
from statistics import median

import pytest

_BATCH_SIZE = 64
_WARM_UP_INPUT_COUNT = 16


@pytest.fixture
def report_metrics(benchmark, request):
    """Return a function that prints its keyword arguments and saves them in pytest-benchmark's JSON."""

    def report_metrics(**metrics):
        benchmark.extra_info.update(metrics)
        formatted_metrics = ", ".join(f"{key} = {value:.4g}" for key, value in metrics.items())
        with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
            print(f"\n{request.node.name}: {formatted_metrics}")

    return report_metrics


@pytest.fixture
def time_interleaved(benchmark):
    """Return a function that measures the milliseconds per input of each of `predictors`, by name.

    The predictors run on each batch in alternating order. A batch's time is its median over `rounds`.
    """

    def measure_milliseconds(predictors, inputs, rounds):
        batches = [inputs[start : start + _BATCH_SIZE] for start in range(0, len(inputs), _BATCH_SIZE)]
        seconds = {name: [[] for _ in batches] for name in predictors}
        for predict in predictors.values():
            predict(batches[0][:_WARM_UP_INPUT_COUNT])
        for round_index in range(rounds):
            for batch_index, batch in enumerate(batches):
                is_reversed = (round_index + batch_index) % 2 == 1
                for name in reversed(predictors) if is_reversed else predictors:
                    start = time.perf_counter()
                    predictors[name](batch)
                    seconds[name][batch_index].append(time.perf_counter() - start)
        return {
            name: 1000 * sum(map(median, seconds_by_batch)) / len(inputs)
            for name, seconds_by_batch in seconds.items()
        }

    def time_interleaved(predictors, inputs, *, rounds):
        return benchmark.pedantic(measure_milliseconds, (predictors, inputs, rounds))

    return time_interleaved
