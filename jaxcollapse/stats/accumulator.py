"""What some seeds gave. Batches, hosts, resumed runs and files all add up in this one way."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .moments import Moments

ORIGIN = ("device", "jaxcollapse_version", "jax_version")
_SEPARATOR = "; "


@dataclass(frozen=True)
class Accumulator:
    """The moments of finished seeds.

    Attributes:
        ranges: The seeds, in order, with neighbours joined.
        moments: Each metric's, over (cells, recorded rounds, ...).
        non_finite: For a metric that was not finite in some run, a sentence that says where.
        origin: The devices and versions that ran the seeds.
    """

    ranges: tuple[range, ...] = ()
    moments: dict[str, Moments] = field(default_factory=dict)
    non_finite: dict[str, str] = field(default_factory=dict)
    origin: dict[str, str] = field(default_factory=dict)

    @property
    def runs(self) -> int:
        return sum(map(len, self.ranges))

    def __add__(self, other: "Accumulator") -> "Accumulator":
        """The two must have no seed in common."""
        if not (self.ranges and other.ranges):
            return self if self.ranges else other
        return Accumulator(
            _join([*self.ranges, *other.ranges]),
            {name: moments.merge(other.moments[name]) for name, moments in self.moments.items()},
            other.non_finite | self.non_finite,
            {name: _union(text, other.origin[name]) for name, text in self.origin.items()},
        )

    def missing(self, wanted: range) -> Iterator[range]:
        """The gaps in ``wanted``, which must cover all of the accumulator's seeds."""
        starts = [wanted.start, *(done.stop for done in self.ranges)]
        stops = [*(done.start for done in self.ranges), wanted.stop]
        return filter(None, map(range, starts, stops))


def show_ranges(ranges: Iterable[range]) -> str:
    texts = [f"{seeds.start}:{seeds.stop}" for seeds in ranges]
    return ", ".join(texts if len(texts) <= 5 else [*texts[:3], "...", texts[-1]])


def _join(ranges: list[range]) -> tuple[range, ...]:
    joined: list[range] = []
    for seeds in sorted(ranges, key=lambda seeds: seeds.start):
        if joined and joined[-1].stop == seeds.start:
            seeds = range(joined.pop().start, seeds.stop)
        joined.append(seeds)
    return tuple(joined)


def _union(a: str, b: str) -> str:
    return _SEPARATOR.join(dict.fromkeys([*a.split(_SEPARATOR), *b.split(_SEPARATOR)]))
