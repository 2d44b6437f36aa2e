"""Comparisons of estimates with claims, and the verdicts that follow from them."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import ndtri

from jaxcollapse.stats.intervals import distance

FALSE_ALARM = 1e-3
"""The chance, at most, that noise alone upsets any comparison in a report."""


class Check(NamedTuple):
    """``z`` is in standard errors. It must pass the limit if ``shows``, and else stay within it."""

    text: str
    z: float
    comparisons: int
    shows: bool = False

    def passes(self, limit: float) -> bool:
        return self.z > limit if self.shows else self.z <= limit


class Finding(NamedTuple):
    """What a run says about a claim.

    Attributes:
        checks: Of the claim as it should read.
        errata: Checks that refute it as it was printed.
        still_open: What the answer to an open question leaves unanswered.
    """

    checks: list[Check]
    errata: tuple[Check, ...] = ()
    still_open: str = ""

    def verdict(self, limit: float) -> str:
        if not all(check.passes(limit) for check in (*self.checks, *self.errata)):
            return "failed"
        return "corrected" if self.errata else "partial" if self.still_open else "holds"


class Claim(NamedTuple):
    """``examine(axes, *results)`` draws a figure and makes the checks. Its docstring is shown.

    In that, in the statement and in the checks' texts, ``$...$`` is typeset.
    """

    title: str
    statement: str
    experiments: tuple[str, ...]
    examine: Callable[..., Finding]

    @property
    def name(self) -> str:
        return self.examine.__name__.replace("_", "-")


def claim(title: str, statement: str, *experiments: str) -> Callable[[Callable], Claim]:
    return lambda examine: Claim(title, statement, experiments, examine)


def limit(findings: Iterable[Finding]) -> tuple[float, int]:
    """Bonferroni's limit on z, and the number of comparisons that it allows for."""
    total = sum(check.comparisons for f in findings for check in (*f.checks, *f.errata))
    return float(-ndtri(FALSE_ALARM / (2 * max(total, 1)))), total


def agrees(text: str, result: xr.Dataset, metric: str, values: Any) -> Check:
    z = _z(result, metric, values)
    return Check(text, np.abs(z).max(), z.size)


def at_least(text: str, result: xr.Dataset, metric: str, bound: Any) -> Check:
    z = _z(result, metric, bound)
    return Check(text, (-z).max(), z.size)


def at_most(text: str, result: xr.Dataset, metric: str, bound: Any) -> Check:
    z = _z(result, metric, bound)
    return Check(text, z.max(), z.size)


def exceeds(text: str, result: xr.Dataset, metric: str, bound: Any) -> Check:
    """Every estimate is clearly above the bound."""
    z = _z(result, metric, bound)
    return Check(text, z.min(), z.size, shows=True)


def beats(text: str, a: xr.Dataset, b: xr.Dataset, metric: str, factor: float = 1) -> Check:
    """``a`` is clearly below ``factor * b``. Adding the errors allows for any correlation."""
    gap = factor * b[metric].values - a[metric].values
    z = gap / (factor * b[f"{metric}_se"].values + a[f"{metric}_se"].values)
    return Check(text, z.min(), z.size, shows=True)


def fact(text: str, true: Any) -> Check:
    """Something that involves no sampling error."""
    return Check(text, 0 if np.all(true) else np.inf, 0)


def _z(result: xr.Dataset, metric: str, values: Any) -> np.ndarray:
    estimate, low, high = (result[metric + suffix] for suffix in ("", "_low", "_high"))
    return np.asarray(xr.apply_ufunc(distance, estimate, low, high, 0 * estimate + values))
