"""Bootstrap confidence intervals for any function of the column means of a matrix."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RESAMPLE_COUNT = 1000
SEED = 12345
MIN_DOCUMENTS = 30
SIGNATURE = f"bs:{RESAMPLE_COUNT}|seed:{SEED}"

_DRAW_CHUNK_SIZE = 1 << 21


def sort_rows(terms: Floats) -> Floats:
    """Sort the rows of `terms`, so that resampling does not depend on the order of the documents."""
    return terms[np.lexsort(terms.T)]


def resample_means(terms: Floats) -> Floats:
    """Return the column means of each of `RESAMPLE_COUNT` resamples of the rows of `terms`."""
    generator = np.random.default_rng(SEED)
    row_count = len(terms)
    run_starts = np.flatnonzero(np.r_[True, (terms[1:] != terms[:-1]).any(axis=1)])
    # Span counts have few distinct rows. Drawing the frequency of each distinct row is then much faster.
    if len(run_starts) * 10 < row_count:
        probabilities = np.diff(np.r_[run_starts, row_count]) / row_count
        frequencies = generator.multinomial(row_count, probabilities, RESAMPLE_COUNT)
        return np.asarray(frequencies @ terms[run_starts] / row_count)
    chunk_size = max(1, _DRAW_CHUNK_SIZE // row_count)
    sums: list[Floats] = []
    for start in range(0, RESAMPLE_COUNT, chunk_size):
        shape = min(chunk_size, RESAMPLE_COUNT - start), row_count
        draws = generator.integers(row_count, size=shape, dtype=np.int32)
        weights = np.array([np.bincount(row, minlength=row_count) for row in draws], dtype=np.float64)
        sums.append(weights @ terms)
    return np.concatenate(sums) / row_count


def compute_interval(
    resampled: Floats, seed_scores: Floats, *, minimum: float | None, maximum: float | None
) -> tuple[float, float]:
    """Return the 95% confidence interval of a score, clipped to the bounds that are not None.

    `resampled` has the score of each resample, and `seed_scores` the score under each training seed.
    """
    if (seed_count := len(seed_scores)) > 1:
        # Student's t, because resampling a few seeds would underestimate their variance.
        noise = np.random.default_rng(SEED + 1).standard_t(seed_count - 1, size=(20, len(resampled)))
        resampled = resampled + noise * seed_scores.std(ddof=1) / np.sqrt(seed_count)
    low, high = np.clip(np.percentile(resampled, [2.5, 97.5]), minimum, maximum)
    return float(low), float(high)
