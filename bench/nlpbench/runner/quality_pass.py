"""Collects one cell's predictions from the cache and from jobs, and scores them once they are complete."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Literal

from nlpbench.records.schema import Dependencies
from nlpbench.runner.cache_keys import compute_prediction_key
from nlpbench.runner.cell import Cell
from nlpbench.runner.dependency_tracking import merge_dependencies
from nlpbench.runner.inference import (
    Predictions,
    add_containers,
    can_split_pass,
    concatenate_chunks,
    count_test_documents,
    intersect_splits,
)
from nlpbench.runner.jobs import PredictJob
from nlpbench.runner.models.model import Manifest
from nlpbench.runner.prediction_cache import ChunkWriter, PredictionCache
from nlpbench.runner.quality import QualityResult, score_predictions
from nlpbench_corpora.util.hashing import compute_digest

CacheMode = Literal["reuse", "resume", "overwrite", "off"]
"""`resume` continues an interrupted pass, but repeats a complete one."""

_SHARD_DOCUMENT_COUNT = 2000


class QualityPass:
    def __init__(self, cell: Cell, cache_mode: CacheMode) -> None:
        self._cell = cell
        self._cache_mode = "overwrite" if cache_mode != "off" and cell.needs_verification else cache_mode
        self._preparations = {model.seed: Dependencies() for model in cell.models}
        self._chunks: dict[PredictJob, list[Predictions]] = {}
        """A cached shard is listed under the job that would have produced it."""
        self._caches: dict[int, PredictionCache] = {}
        self._writers: dict[PredictJob, ChunkWriter] = {}

    def add_preparation(self, seed: int, dependencies: Dependencies) -> None:
        self._preparations[seed] = dependencies

    def create_jobs(self, manifests: Mapping[Path, Manifest], *, is_sharded: bool) -> list[PredictJob]:
        """Return the jobs for the documents that the cache lacks. The models must be trained and prepared."""
        jobs = []
        for model in self._cell.models:
            shards = []
            if self._cache_mode != "off":
                key = compute_prediction_key(self._cell, model, manifests)
                cache = self._caches[model.seed] = PredictionCache(self._cell, model.seed, key)
                if self._cache_mode == "overwrite":
                    cache.clear_entry()
                shards = cache.load_shards(
                    self._preparations[model.seed], keeps_complete_pass=self._cache_mode == "reuse"
                )
            for shard in shards:
                self._chunks[PredictJob(seed=model.seed, indices=shard.indices)] = [shard]
            for gap in self._find_gaps(shards):
                for indices in self._split_into_shards(gap) if is_sharded else [gap]:
                    job = PredictJob(seed=model.seed, indices=indices)
                    jobs.append(job)
                    self._chunks[job] = []
                    if model.seed in self._caches:
                        self._writers[job] = self._caches[model.seed].create_writer()
        return jobs

    def _find_gaps(self, shards: list[Predictions]) -> Iterator[range]:
        end = count_test_documents(self._cell)
        for previous, following in pairwise(
            [range(0), *(shard.indices for shard in shards), range(end, end)]
        ):
            if gap := range(previous.stop, following.start):
                yield gap

    def _split_into_shards(self, indices: range) -> list[range]:
        """Shards hold whole batches, so that each document is in the same batch as in a single process."""
        batch_size = self._cell.settings.batch_size
        size = batch_size * math.ceil(_SHARD_DOCUMENT_COUNT / batch_size)
        if len(indices) <= size or not can_split_pass(self._cell):
            return [indices]
        return [
            overlap[start : start + size]
            for _, overlap in intersect_splits(self._cell, indices)
            for start in range(0, len(overlap), size)
        ]

    def add_chunk(self, job: PredictJob, chunk: Predictions) -> None:
        chunk = replace(
            chunk, dependencies=merge_dependencies([self._preparations[job.seed], chunk.dependencies])
        )
        if writer := self._writers.get(job):
            writer.append_chunk(chunk)
        self._chunks[job].append(chunk)

    def clear_cache(self) -> None:
        for cache in self._caches.values():
            cache.clear_entry()

    @property
    def is_complete(self) -> bool:
        return all(
            chunks and chunks[-1].indices.stop == job.indices.stop for job, chunks in self._chunks.items()
        )

    def score_outputs(self) -> tuple[QualityResult, str]:
        """Return the scores and a digest of the outputs before the label map. This releases the outputs."""
        shards_by_seed: list[list[Predictions]] = [[] for _ in self._cell.models]
        for job in sorted(self._chunks, key=lambda job: job.indices.start):
            shards_by_seed[job.seed].append(concatenate_chunks(self._chunks.pop(job)))
        predictions_digest = compute_digest([concatenate_chunks(shards).outputs for shards in shards_by_seed])
        nested_shards = [[add_containers(self._cell, shard) for shard in shards] for shards in shards_by_seed]
        return score_predictions(self._cell, nested_shards), predictions_digest
