"""The pytest fixture `measure_adapter`, which reports through pytest-benchmark."""

# pytest before 8.4 evaluates the annotations of fixtures, and it loads this plugin into every run.
from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from nlpbench.records.schema import Mode
    from nlpbench.reports.rows import Row


@pytest.fixture
def measure_adapter(benchmark: Any, request: pytest.FixtureRequest, tmp_path: Path) -> Callable[..., Row]:
    """Measure an adapter with nlpbench. Each run is one pytest-benchmark round, in seconds per document."""

    def run_measurement(
        adapter: str,
        corpus: str | dict[str, Any],
        *,
        mode: Mode = "batched",
        runs: int = 10,
        device: str = "cpu",
        **system_keys: Any,
    ) -> Row:
        """Return the leaderboard row of `adapter` on `corpus`, a corpus name or a [corpora] table.

        `mode` selects the timing that pytest-benchmark reports. `system_keys` are further keys of the
        [systems] table. Paths are relative to pytest's root directory.
        """
        from nlpbench.api import run
        from nlpbench.records.schema import MODES
        from nlpbench.suite.loader import Suite

        if mode not in MODES:
            raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
        corpus_name = corpus if isinstance(corpus, str) else "corpus"
        table = {
            "corpora": {} if isinstance(corpus, str) else {corpus_name: corpus},
            "systems": {"adapter": {"adapter": adapter, "corpora": [corpus_name], **system_keys}},
        }
        suite = Suite(request.config.rootpath / "measure_adapter", table)
        result = run(
            suite,
            out=tmp_path / "nlpbench",
            runs=runs if benchmark.enabled else 1,
            devices=[device],
            progress=False,
        )
        (record,) = result.records
        row = result.rows[0]
        if record.timing is None:
            if record.status == "skipped":
                pytest.skip(record.reason or "")
            pytest.fail(record.reason or "")
        benchmark.extra_info.update(row.as_json(), mode=mode)
        # pytest-benchmark has no public API for timings from another process.
        benchmark._mode = "measure_adapter(...)"
        if benchmark.enabled:
            statistics = benchmark._make_stats(row.timed_documents)
            for timing_run in record.timing.runs:
                statistics.update(timing_run.passes[mode].total_ns / 1e9)
        return row

    return run_measurement
