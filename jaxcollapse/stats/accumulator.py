"""What some seeds gave. Batches, hosts, resumed runs and files all add up in this one way."""

import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .moments import Moments, group_sizes

PROVENANCE = ("device", "jaxcollapse_version", "jax_version")
_SEPARATOR = "; "


@dataclass(frozen=True)
class Accumulator:
    """The summaries of finished seeds, for cells that have all played the same ones.

    Attributes:
        ranges: The seeds, in order, with neighbours joined.
        moments: Each metric's, over (cells, recorded rounds, ...).
        non_finite: For a metric that was not finite in some run, a sentence that says where.
        provenance: The devices and versions that ran the seeds.
        counts: Quantile sketches and histograms, as sparse arrays with a row for each cell.
        ungrouped: The seeds that the moments' groups leave out: those from a file of format 2.
    """

    ranges: tuple[range, ...] = ()
    moments: dict[str, Moments] = field(default_factory=dict)
    non_finite: dict[str, str] = field(default_factory=dict)
    provenance: dict[str, str] = field(default_factory=dict)
    counts: dict[str, Any] = field(default_factory=dict)
    ungrouped: tuple[range, ...] = ()

    @property
    def runs(self) -> int:
        return sum(map(len, self.ranges))

    @property
    def group_sizes(self) -> np.ndarray:
        kept = all(moments.groups.size for moments in self.moments.values())
        return (group_sizes(self.ranges) - group_sizes(self.ungrouped)) * kept

    def __add__(self, other: "Accumulator") -> "Accumulator":
        """The two must have the same cells, and no seed in common."""
        if not (self.ranges and other.ranges):
            return self if self.ranges else other
        return Accumulator(
            join_ranges([*self.ranges, *other.ranges]),
            {name: moments.merge(other.moments[name]) for name, moments in self.moments.items()},
            other.non_finite | self.non_finite,
            join_provenance([self, other]),
            {name: counts + other.counts[name] for name, counts in self.counts.items()},
            join_ranges([*self.ungrouped, *other.ungrouped]),
        )

    def take(self, cells: np.ndarray) -> "Accumulator":
        moments = {name: moments.take(cells) for name, moments in self.moments.items()}
        return replace(self, moments=moments, counts={k: x[cells] for k, x in self.counts.items()})

    def missing(self, wanted: range) -> Iterator[range]:
        """The gaps in ``wanted``, which must cover all of the accumulator's seeds."""
        starts = [wanted.start, *(done.stop for done in self.ranges)]
        stops = [*(done.start for done in self.ranges), wanted.stop]
        return filter(None, map(range, starts, stops))

    def to_bytes(self) -> bytes:
        """For sending to another host. Only arrays and text, so that reading it runs no code."""
        seeds = to_pairs(self.ranges), to_pairs(self.ungrouped)
        shapes = {name: counts.shape for name, counts in self.counts.items()}
        header = json.dumps([*seeds, list(self.moments), shapes, self.non_finite, self.provenance])
        arrays = [array for moments in self.moments.values() for array in moments[1:]]
        arrays += [array for x in self.counts.values() for array in (x.data, x.indices, x.indptr)]
        file = io.BytesIO()
        for array in np.array(header), *arrays:
            np.save(file, array, allow_pickle=False)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, message: bytes) -> "Accumulator":
        from scipy.sparse import csr_array  # A sweep on one host need not wait for this.

        def read(count: int) -> tuple[np.ndarray, ...]:
            return tuple(np.load(file) for _ in range(count))

        file = io.BytesIO(message)
        pairs, ungrouped, names, shapes, non_finite, provenance = json.loads(np.load(file).item())
        ranges = from_pairs(pairs)
        moments = {name: Moments(sum(map(len, ranges)), *read(5)) for name in names}
        counts = {name: csr_array(read(3), shape=shape) for name, shape in shapes.items()}
        return cls(ranges, moments, non_finite, provenance, counts, from_pairs(ungrouped))


def to_pairs(ranges: Iterable[range]) -> list[list[int]]:
    return [[seeds.start, seeds.stop] for seeds in ranges]


def from_pairs(pairs: Iterable[list[int]]) -> tuple[range, ...]:
    return tuple(range(*pair) for pair in pairs)


def show_ranges(ranges: Iterable[range]) -> str:
    texts = [f"{seeds.start}:{seeds.stop}" for seeds in ranges]
    return ", ".join(texts if len(texts) <= 5 else [*texts[:3], "...", texts[-1]])


def join_ranges(ranges: Iterable[range]) -> tuple[range, ...]:
    """Their union, in order."""
    joined: list[range] = []
    for seeds in sorted(ranges, key=lambda seeds: seeds.start):
        if joined and joined[-1].stop >= seeds.start:
            last = joined.pop()
            seeds = range(last.start, max(last.stop, seeds.stop))
        joined.append(seeds)
    return tuple(joined)


def join_provenance(accumulators: Iterable[Accumulator]) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for accumulator in accumulators:
        for name, text in accumulator.provenance.items():
            found.setdefault(name, []).extend(text.split(_SEPARATOR))
    return {name: _SEPARATOR.join(dict.fromkeys(texts)) for name, texts in found.items()}
