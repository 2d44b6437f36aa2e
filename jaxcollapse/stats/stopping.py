"""Stopping once the estimates are precise enough."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxcollapse import checks

from .accumulator import Accumulator
from .intervals import interval

FIRST_TEST = 1024
_LEAST_STEP = 4096
_Z = 1.96


class Target(NamedTuple):
    """Standard errors of a metric, either of which is enough; 0 for one that was not given."""

    metric: str
    rel_se: float = 0
    abs_se: float = 0

    @classmethod
    def parse(cls, metrics: list[str], target: Any, rel_se: Any, abs_se: Any) -> "Target | None":
        given = {k: v for k, v in (("rel_se", rel_se), ("abs_se", abs_se)) if v is not None}
        for name, value in given.items():
            if checks.number(name, value) <= 0:
                raise ValueError(f"{name} must be above 0, got {checks.show(value)}. Try 0.01.")
        metric = metrics[0] if target is None else checks.choice("target", target, metrics)
        if target is not None and not given:
            raise ValueError(f"target {target!r} needs a precision. Give rel_se or abs_se too.")
        return cls(metric, **{k: float(v) for k, v in given.items()}) if given else None

    @np.errstate(all="ignore")
    def shortfall(self, accumulator: Accumulator, limits: np.ndarray) -> float:
        """The worst cell's error in the last round, as a multiple of what is allowed.

        The error is that which the interval's longer side implies. For a regular metric it tends
        to the standard error, and unlike that it allows for rare events that no run has shown.
        Cells that are not finite are left out, since more seeds cannot help them.
        """
        if not accumulator.runs:
            return np.inf
        last = accumulator.moments[self.metric].take(np.s_[:, -1])
        low, high = interval(last, accumulator.group_sizes, limits)
        error = np.fmax(np.maximum(high - last.mean, last.mean - low) / _Z, last.standard_error)
        allowed = np.maximum(self.rel_se * np.abs(last.mean), self.abs_se)
        return float((error / allowed).max(initial=0, where=np.isfinite(last.mean) & (error > 0)))


def next_test(runs: int) -> int:
    """The next seed count at which a target is tested: doubling at first, then by quarters."""
    if runs < FIRST_TEST:
        return FIRST_TEST
    power = 2 ** (runs.bit_length() - 1)
    step = max(min(power, _LEAST_STEP), power // 4)
    return runs - runs % step + step


def is_test(runs: int) -> bool:
    return next_test(runs - 1) == runs


def cut_at_tests(ranges: Iterable[range], runs: int, least: int = 1) -> Iterator[range]:
    """The ranges that follow ``runs`` finished seeds, in pieces that end where a test is due.

    A test that is fewer than ``least`` seeds ahead is passed over.
    """
    for seeds in ranges:
        while seeds:
            yield (piece := seeds[: next_test(runs + least - 1) - runs])
            seeds, runs = seeds[len(piece) :], runs + len(piece)
