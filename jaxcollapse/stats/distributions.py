"""Quantile sketches and histograms: counts of runs in fixed bins, which merge by addition.

A sketch's bins are the floats with six bits of mantissa, and a run counts in the nearest. So a
quantile is right to 2^-7 = 0.8% at any scale and sign, and is exact at zero and at whole numbers up
to 128. Only occupied bins are kept: at most 64 for each factor of two that the runs span.

Counts are sparse arrays with a row for each cell. A row holds the bins of the first recorded
round, then those of the second, and so on.
"""

import zlib
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.stats import binom

_MANTISSA_BITS = 6
_DROPPED_BITS = 52 - _MANTISSA_BITS  # Of a float64.
_ZERO = 2 ** (11 + _MANTISSA_BITS)  # The bin of 0. Others lie on either side, in order.
SKETCH_BINS = 2 * _ZERO
_NAN = SKETCH_BINS - 1
_TAIL = 0.025


def sketch(ordered: np.ndarray) -> csr_array:
    """The sketch of floats over (cells, rounds, seeds), which are sorted along their seeds."""
    cells, rounds, seeds = ordered.shape
    bins = _rounded_bits(ordered).reshape(-1)
    changes = np.empty(bins.size, bool)
    np.not_equal(bins[1:], bins[:-1], out=changes[1:])
    changes[::seeds] = True
    starts = np.flatnonzero(changes)
    values = ordered.reshape(-1)[starts].astype(float)
    steps = _rounded_bits(np.abs(values)).astype(np.int64)
    bins = np.where(np.isnan(values), _NAN, _ZERO + np.where(values < 0, -steps, steps))
    counts = csr_array(
        (
            np.diff(starts, append=ordered.size),
            starts // seeds % rounds * SKETCH_BINS + bins,
            np.searchsorted(starts, np.arange(cells + 1) * rounds * seeds),
        ),
        shape=(cells, rounds * SKETCH_BINS),
    )
    counts.sum_duplicates()  # 0.0 and -0.0 differ in their bits.
    return counts


def quantiles(counts: csr_array, runs: int, levels: np.ndarray) -> np.ndarray:
    """Estimates, lower limits and upper limits, each over (cells, rounds, levels).

    The quantile at level q is the run of rank ``ceil(q * runs)``. The number of runs below the
    true quantile is binomial, which gives two ranks that enclose it with probability 95% or more,
    for any law. The limits are the outer edges of their bins, and infinite if there is no such run.
    """
    cells, rounds = counts.shape[0], counts.shape[1] // SKETCH_BINS
    rows = np.repeat(np.arange(cells) * rounds, np.diff(counts.indptr))
    rows = rows + counts.indices // SKETCH_BINS
    bins = np.append(counts.indices % SKETCH_BINS, _NAN)
    ends = np.searchsorted(rows, np.arange(cells * rounds + 1))
    before = np.append(0, np.cumsum(counts.data))

    def at(ranks: np.ndarray, side: int) -> np.ndarray:
        places = np.searchsorted(before, before[ends[:-1], None] + ranks.clip(1, runs).astype(int))
        steps = bins[places - 1] - _ZERO
        bits = (np.abs(steps) << _DROPPED_BITS) + side * np.sign(steps) * 2 ** (_DROPPED_BITS - 1)
        values = np.copysign(np.minimum(bits, np.array(np.inf).view(np.int64)).view(float), steps)
        return np.where((ranks < 1) | (ranks > runs), np.copysign(np.inf, side), values)

    found = np.stack(
        [
            at(np.ceil(levels * runs * (1 - 1e-15)).clip(1), 0),
            at(binom.ppf(_TAIL, runs, levels), -1),
            at(binom.ppf(1 - _TAIL, runs, levels) + 1, 1),
        ]
    )
    found[:, (ends[1:] == ends[:-1]) | (bins[ends[1:] - 1] == _NAN)] = np.nan
    return found.reshape(3, cells, rounds, -1)


def histogram(ordered: np.ndarray, edges: np.ndarray) -> csr_array:
    """As ``numpy.histogram`` bins them, with a last bin for the runs that are in no other."""
    cells, _, seeds = ordered.shape
    with np.errstate(over="ignore"):  # So that a run of float32(0.7) is on the edge 0.7.
        edges = edges.astype(ordered.dtype)
    below = np.array(
        [
            [*row.searchsorted(edges[:-1]), row.searchsorted(edges[-1], "right")]
            for row in ordered.reshape(-1, seeds)
        ]
    )
    outside = seeds - (below[:, -1] - below[:, 0])
    return csr_array(np.column_stack([np.diff(below), outside]).reshape(cells, -1))


@np.errstate(invalid="ignore")
def shares(counts: csr_array, rounds: int) -> np.ndarray:
    """A histogram's share of the runs, over (cells, rounds, bins); NaN where there are none."""
    dense = counts.toarray().reshape(counts.shape[0], rounds, -1)
    return dense[..., :-1] / dense.sum(-1, keepdims=True)


def place(pieces: list[tuple[Any, csr_array]], shape: tuple[int, int]) -> csr_array:
    """Counts for all cells, from lists of some cells with their rows."""
    empty = csr_array((1, shape[1]), dtype=np.int64)
    cells = np.array([cell for own, _ in pieces for cell in own], int)
    rows = np.full(shape[0], len(cells))
    rows[cells] = np.arange(len(cells))
    return vstack([*(counts for _, counts in pieces), empty], "csr")[rows]


def pack(counts: csr_array) -> np.ndarray:
    """As compressed bytes: the shape, the row offsets, the steps between columns, the counts."""
    parts = counts.shape, counts.indptr, np.diff(counts.indices, prepend=0), counts.data
    return np.frombuffer(zlib.compress(np.concatenate(parts).astype("<i8").tobytes(), 1), np.int8)


def unpack(packed: np.ndarray) -> csr_array:
    numbers = np.frombuffer(zlib.decompress(packed.tobytes()), "<i8").copy()
    shape, offsets, rest = np.split(numbers, [2, numbers[0] + 3])
    steps, data = np.split(rest, 2)
    return csr_array((data, np.cumsum(steps), offsets), shape=tuple(shape))


def _rounded_bits(values: np.ndarray) -> np.ndarray:
    dropped = np.finfo(values.dtype).nmant - _MANTISSA_BITS
    bits = values.view(f"u{values.itemsize}") + (1 << (dropped - 1))
    bits >>= dropped
    return bits
