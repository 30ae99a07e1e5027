"""Times an adapter's `predict` calls."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

Predict = Callable[[list[Any]], list[Any]]

_COLLECTIONS = (list, tuple, set, frozenset)


def materialize_outputs(outputs: Any) -> list[Any]:
    """Exhaust the generators in `outputs`, so that their work is timed."""
    if outputs is None or isinstance(outputs, str | dict):
        raise TypeError(f"predict must return one output per input, as a list, not {type(outputs).__name__}")
    return [
        list(output) if isinstance(output, _COLLECTIONS) or hasattr(output, "__next__") else output
        for output in outputs
    ]


def read_run_queue_wait_ns() -> int:
    """Return how long this thread has waited for a free core. Only Linux reports it; elsewhere it is 0."""
    with suppress(OSError):
        return int(Path("/proc/thread-self/schedstat").read_bytes().split()[1])
    return 0


def time_batches(
    predict: Predict,
    batches: Iterable[list[Any]],
    *,
    synchronize: Callable[[], object] | None,
    between_calls: Callable[[], None],
    clock: Callable[[], int] = time.perf_counter_ns,
) -> tuple[list[list[Any]], list[int]]:
    """Return each batch's outputs, and the nanoseconds from its inputs to its materialized outputs."""
    outputs = []
    durations = []
    if synchronize:
        synchronize()
    for batch in batches:
        start = clock()
        result = predict(batch)
        if synchronize:
            synchronize()
        durations.append(clock() - start)
        outputs.append(result)
        between_calls()
    return outputs, durations
