"""The arguments of a sweep other than its fields, checked and in one form."""

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxcollapse import checks, forks
from jaxcollapse.xla import hardware

from . import fingerprint
from .metric_set import MetricSet

MAX_ROUNDS = 10**9
MAX_SEEDS = 10**13
MAX_RESULT_BYTES = 4 * 2**30
DEFAULT_RECORDS = 50


@dataclass(frozen=True)
class Request:
    """``devices`` are this host's, and ``hosts`` counts the processes that share the seeds."""

    rounds: int
    record: np.ndarray
    seeds: range
    key: int
    dtype: str
    devices: tuple[Any, ...]
    hosts: int
    metric_set: MetricSet
    device_named: bool

    @classmethod
    def parse(
        cls,
        first_round: int,
        *,
        rounds: Any,
        seeds: Any,
        key: Any = 0,
        record: Any = None,
        epsilon: Any = None,
        metrics: Any = None,
        first_passage: Any = None,
        device: Any = None,
        dtype: Any = None,
    ) -> "Request":
        forks.refuse_in_child()
        first_round = checks.integer("first_round", first_round, 0, 1)
        rounds = checks.integer("rounds", rounds, first_round, MAX_ROUNDS)
        record = _record(record, first_round, rounds)
        devices, distributed = hardware.choose(device)
        return cls(
            rounds,
            record,
            _seeds(seeds),
            checks.integer("key", key, -(2**63), 2**64 - 1) % 2**64,
            _dtype(dtype, False, devices[0].platform),
            devices,
            jax.process_count(devices[0].platform) if distributed else 1,
            MetricSet.parse(epsilon, metrics, first_passage),
            device is not None,
        )

    def check_cells(self, bytes_each: int, remedy: str, cells: int) -> None:
        """Refuse a result that is too large even if each of its metrics is a single number."""
        added, rounds = self.metric_set, len(self.record)
        levels = 0 if added.levels is None else len(added.levels)
        curves = cells * (1 + levels + len(added.extras) + len(added.events))
        check_size(
            curves * rounds * bytes_each,
            f"A result with {curves:,} curves of {rounds:,} recorded rounds",
            remedy,
        )

    def for_cells(self, cells: Iterable[Any], dtype: Any) -> "Request":
        """In float64 if a cell needs that, unless the user's ``dtype`` says otherwise."""
        needed = any(cell.needs_float64(self.rounds) for cell in cells)
        return replace(self, dtype=_dtype(dtype, needed, self.devices[0].platform))

    @contextmanager
    def precision(self) -> Iterator[None]:
        """A context for all tracing and running. It is local to the thread."""
        with jax.enable_x64(self.dtype == "float64"), fingerprint.traces():
            yield


def check_size(size: int, what: str, remedy: str) -> None:
    if size > MAX_RESULT_BYTES:
        raise ValueError(
            f"{what} needs {size / 2**30:,.1f} GiB; the limit is {MAX_RESULT_BYTES / 2**30:g} GiB. "
            f"{remedy}"
        )


BYTES_PER_ESTIMATE = 128
"""An estimate with its error, interval and exact value, and the temporaries that make them."""


def _dtype(dtype: Any, needs_float64: bool, platform: str) -> str:
    if dtype is None and needs_float64 and platform == "tpu":
        raise ValueError(
            'These settings need float64, which does not run on a TPU. Pass device="cpu".'
        )
    if dtype is None:
        return "float64" if needs_float64 else "float32"
    dtype = checks.choice("dtype", getattr(dtype, "__name__", str(dtype)), ("float32", "float64"))
    if dtype == "float64" and platform == "tpu":
        raise ValueError('dtype float64 does not run on a TPU. Use float32, or device="cpu".')
    if dtype == "float32" and needs_float64:
        warnings.warn(
            "dtype float32 is too coarse for these settings, and its rounding may bias the "
            "estimates. Leave dtype out, and float64 is chosen.",
            RuntimeWarning,
            stacklevel=7,
        )
    return dtype


def _record(record: Any, first: int, last: int) -> np.ndarray:
    if record is None:
        return _log_spaced(first, last)
    if isinstance(record, str):
        if record != "all":
            raise ValueError(f'record must be "all" or a list of rounds, got {record!r}.')
        record = range(first, last + 1)
    record = record if np.iterable(record) else [record]
    if isinstance(record, range):  # Its ends first, since a huge range has no length.
        for end in (*record[:1], *record[-1:]):
            checks.integer("record", end, first, last)
    elif not hasattr(record, "__len__"):
        rounds = (checks.integer("record", round, first, last) for round in record)
        record = checks.listed("record", rounds, MAX_RESULT_BYTES // BYTES_PER_ESTIMATE)
    if not len(record):
        raise ValueError("record is empty. Give at least one round, or leave it out.")
    check_size(
        len(record) * BYTES_PER_ESTIMATE,
        f"record with {len(record):,} rounds",
        "Record fewer: the default is about 50 log-spaced ones.",
    )
    if isinstance(record, range):
        start, end = sorted([record[0], record[-1]])
        return np.arange(start, end + 1, abs(record.step))
    listed = record.tolist() if hasattr(record, "tolist") else record
    return np.unique([checks.integer("record", round, first, last) for round in listed])


def _log_spaced(first: int, last: int) -> np.ndarray:
    """About 50 rounds, with each power of ten, so that ``sel(t=100)`` works."""
    if last <= DEFAULT_RECORDS:
        return np.arange(first, last + 1)
    per_decade = math.ceil(DEFAULT_RECORDS / math.log10(last))
    rounds = np.rint(10 ** np.arange(0, math.log10(last), 1 / per_decade)).astype(np.int64)
    return np.unique([first, *rounds, last])


def _seeds(seeds: Any) -> range:
    if not isinstance(seeds, range):
        if np.iterable(seeds) and not isinstance(seeds, str):
            raise TypeError(f"seeds must be a count or a range, got {checks.show(seeds)}.")
        return range(checks.integer("seeds", seeds, 1, MAX_SEEDS))
    if seeds.step != 1 or not 0 <= seeds.start < seeds.stop <= 2**64:
        raise ValueError(
            f"seeds must be a non-empty range of consecutive integers from 0 to 2^64, got {seeds}."
        )
    checks.integer("seeds", seeds.stop - seeds.start, 1, MAX_SEEDS)
    return seeds
