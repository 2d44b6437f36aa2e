import numpy as np
import pytest
from support import reference


@pytest.fixture
def distance():
    """The largest z between an error and a Monte Carlo row of the reference."""

    def worst(cell, group, first=0, **which):
        (row,) = (r for r in reference(group) if all(r.get(k) == v for k, v in which.items()))
        t = [int(k) for k in row["EL"] if int(k) >= first and int(k) in cell["t"]]
        claimed, se = (np.array([row[name][str(k)] for k in t]) for name in ("EL", "se"))
        cell = cell.sel(t=t)
        rounding = 0.003 * claimed * (group == "finite_singletons")  # It has three digits.
        return float(
            (abs(cell["error"] - claimed) / np.hypot(cell["error_se"], se + rounding)).max()
        )

    return worst
