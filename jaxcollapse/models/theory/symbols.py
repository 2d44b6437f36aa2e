"""Which symbols a categorical fit has, and how far it is from the truth."""

from typing import Any

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from jaxcollapse.loop.retraining import Retraining

from .moments import natural_sample

_CHAIN_WORK = 3e8  # The most multiplications that one jump of a symbol's chain may take.


@np.errstate(invalid="ignore")
def coverage(
    loop: Retraining, t: np.ndarray, probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How many symbols the fit has, its total variation from the truth, and the mass it lacks."""
    p, copies = np.unique(probabilities[probabilities > 0], return_counts=True)

    def summed(log_missing: np.ndarray) -> tuple[Any, Any]:
        return copies @ -np.expm1(log_missing), (copies * p) @ np.exp(log_missing)

    a, n = loop.alpha, loop.sizes.first
    work = max(len(p), (n + 1) * (1 if a == 1 else len(p))) * (n + 1) ** 2
    if loop.only() and loop.kind == "replace" and a > 0 and work <= _CHAIN_WORK:
        return _chain(a, n, t, p, copies)
    support, distance, unseen = np.full((3, len(t)), np.nan)
    sizes = natural_sample(loop, t)
    for size in np.unique(sizes[np.isfinite(sizes)]):
        k = np.minimum(np.floor(size * p) + 1, size)  # De Moivre's mean absolute deviation.
        distance[sizes == size] = copies @ (k * (1 - p) * _binomial(k, size, p)) / size
        support[sizes == size], unseen[sizes == size] = summed(xlog1py(size, -p))
    # While old rounds keep some weight, the fit has each symbol that was ever drawn naturally.
    keeps = loop.kind in ("accumulate", "fading")
    if loop.only("n", "keep_first", "source") and (keeps or (loop.keep_first and a == 1)):
        later = loop.sizes.before(t) + loop.sizes.at(t) - n
        counts, place = np.unique(later * (a < 1), return_inverse=True)
        found = [summed(xlog1py(n, -p) + xlog1py(count, (a - 1) * p)) for count in counts]
        support, unseen = np.array(found)[place].T
    return support, distance, unseen


def _binomial(k: Any, n: Any, p: Any) -> np.ndarray:
    if n > 1e5:  # Logarithms of such factorials have too few digits left.
        from scipy.stats import binom  # Slow to import.

        return binom.pmf(k, n, p)
    ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return np.exp(ways + xlogy(k, p) + xlog1py(n - k, -p))


def _chain(
    a: float, n: int, t: np.ndarray, p: np.ndarray, copies: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Under ``replace``, each symbol's count is a Markov chain of its own."""
    k, p = np.arange(n + 1), p[:, None, None]
    natural = (1 - a) * p if a < 1 else 0
    powers = [_binomial(k, n, np.minimum(a * k[:, None] / n + natural, 1))]
    law, support, distance, unseen = _binomial(k, n, p), [], [], []
    for jump in np.diff(t, prepend=1).tolist():
        for bit in range(jump.bit_length()):
            if bit == len(powers):
                powers.append(powers[-1] @ powers[-1])
            powers[bit][powers[bit] < 1e-150] = 0  # Subnormal numbers are slow.
            if jump >> bit & 1:
                law = (law if a < 1 else law[:, 0]) @ powers[bit]
                law = law.reshape(len(p), 1, -1) / law.sum(-1).reshape(-1, 1, 1)
        support.append(copies @ law[:, 0, 1:].sum(1))
        distance.append(copies @ (law * np.abs(k / n - p)).sum((1, 2)) / 2)
        unseen.append(copies @ (law * p)[:, 0, 0])
    return np.array(support), np.array(distance), np.array(unseen)
