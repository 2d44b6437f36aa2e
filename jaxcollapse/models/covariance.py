"""A covariance, checked and reduced to variances along principal axes."""

import numpy as np

from jaxcollapse import checks
from jaxcollapse.cache import by_contents

MAX_DIMENSION = 100_000
MAX_FULL_DIMENSION = 4096
_RANGE = 1e-24, 1e24  # For the largest variance: squared errors must fit float32 in every round.
_ROUNDING = 1e-6  # Passes a matrix that was computed in float32.


def dimension(claims: dict[str, int | None]) -> int:
    """The one dimension that the arguments which imply one agree on; 1 if none does."""
    sizes = {name: size for name, size in claims.items() if size is not None}
    if len(set(sizes.values())) > 1:
        found = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        raise ValueError(f"d must be the same throughout, but {found}. Make them agree.")
    return checks.integer("d", next(iter(sizes.values()), 1), 1, MAX_DIMENSION)


@by_contents
def principal(covariance: np.ndarray, d: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The variances, and the axes as columns unless they are the coordinate axes."""
    if covariance.shape not in ((), (d,), (d, d)):
        raise ValueError(
            f"covariance must be a number, a diagonal or a square matrix; "
            f"got shape {covariance.shape}."
        )
    if covariance.ndim == 2 and d > 1:
        checks.integer("d", d, 1, MAX_FULL_DIMENSION)
        variances, axes = _decompose(covariance.astype(float))
    else:
        variances, axes = np.broadcast_to(covariance.ravel(), d).astype(float), None
    if variances.min() < 0:
        raise ValueError(f"covariance must not be negative, got {variances.min():g}.")
    if variances.any() and not _RANGE[0] <= variances.max() <= _RANGE[1]:
        raise ValueError(
            f"covariance must be between {_RANGE[0]:g} and {_RANGE[1]:g} at its largest, got "
            f"{variances.max():g}. Change the units: variances scale with it."
        )
    return variances, axes


def _decompose(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if (skew := np.abs(matrix - matrix.T)).max() > _ROUNDING * np.abs(matrix).max():
        i, j = np.unravel_index(skew.argmax(), skew.shape)
        raise ValueError(
            f"covariance must be symmetric, but has {matrix[i, j]:g} at [{i}, {j}] and "
            f"{matrix[j, i]:g} at [{j}, {i}]."
        )
    variances, axes = np.linalg.eigh(matrix)
    if variances[0] < -_ROUNDING * variances[-1] or variances[-1] < 0:
        raise ValueError(
            f"covariance must be positive semi-definite, but has the eigenvalue {variances[0]:g}."
        )
    rounding = len(matrix) * np.finfo(float).eps * variances[-1]
    return np.where(variances > rounding, variances, 0), axes


@by_contents
def of_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of a row that is drawn from a data set."""
    return rows.mean(0, dtype=float), np.atleast_2d(np.cov(rows.T, bias=True, dtype=float))
