"""The units of work that the pipeline hands to an executor. A job can be pickled, and runs on any host."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from nlpbench.console.progress import ProgressCallback
from nlpbench.records.schema import Dependencies, Run
from nlpbench.runner.cell import Cell
from nlpbench.runner.inference import Predictions, predict_range, prepare_model
from nlpbench.runner.models.model import Manifest, Model
from nlpbench.runner.models.training import train_model
from nlpbench.runner.timing.sampling import get_timed_sample
from nlpbench.runner.timing.timed_run import measure_run, measure_run_with_cache_probe


@dataclass(frozen=True, kw_only=True)
class Job[Result]:
    seed: int | None
    """The seed of the cell's model, or None for the cell's tagger."""

    def get_model(self, cell: Cell) -> Model:
        model = cell.tagger if self.seed is None else cell.models[self.seed]
        assert model
        return model

    def execute(
        self, cell: Cell, *, on_result: Callable[[Result], None], on_progress: ProgressCallback
    ) -> None:
        """Do the work on this host, and pass each result to `on_result`."""
        raise NotImplementedError


class TrainJob(Job[Manifest]):
    def execute(
        self, cell: Cell, *, on_result: Callable[[Manifest], None], on_progress: ProgressCallback
    ) -> None:
        model = self.get_model(cell)
        gpu = model.select_gpu(cell.spec.gpu) if model is cell.tagger else cell.spec.gpu
        on_result(train_model(model, gpu, on_progress))


class PrepareJob(Job[Dependencies]):
    def execute(
        self, cell: Cell, *, on_result: Callable[[Dependencies], None], on_progress: ProgressCallback
    ) -> None:
        on_result(prepare_model(cell, self.get_model(cell)))


@dataclass(frozen=True, kw_only=True)
class PredictJob(Job[Predictions]):
    """Predicts the test documents `indices`, and reports the outputs of each request as one result."""

    seed: int
    indices: range

    def execute(
        self, cell: Cell, *, on_result: Callable[[Predictions], None], on_progress: ProgressCallback
    ) -> None:
        def report_chunk(chunk: Predictions) -> None:
            on_result(chunk)
            on_progress(chunk.indices.stop - self.indices.start, len(self.indices))

        predict_range(cell, self.get_model(cell), indices=self.indices, on_chunk=report_chunk)


class TimingResult(NamedTuple):
    split_name: str
    run: Run | None
    """None if the adapter has a persistent cache."""


@dataclass(frozen=True, kw_only=True)
class TimingJob(Job[TimingResult]):
    """One timed run, which needs exclusive use of its host."""

    probes_cache: bool

    def execute(
        self, cell: Cell, *, on_result: Callable[[TimingResult], None], on_progress: ProgressCallback
    ) -> None:
        sample = get_timed_sample(cell)
        run = measure_run_with_cache_probe(cell, sample) if self.probes_cache else measure_run(cell, sample)
        on_result(TimingResult(sample.split, run))
