"""The statistical gate itself must reject wrecked results."""

import numpy as np
import pytest
from support import LIMIT, Drift, worst_z, worst_z_between

import jaxcollapse as jc


@pytest.mark.parametrize("wrecked", [0.0, np.nan])
def test_the_gate_rejects_rounds_that_are_wrecked(wrecked):
    result = jc.sweep(Drift(0.5), rounds=20, seeds=2000)
    broken = result.copy(deep=True)
    for suffix in ("", "_se", "_low", "_high"):
        broken[f"square{suffix}"][1:] = wrecked
    assert worst_z(result, "square") < LIMIT < worst_z(broken, "square")
    assert worst_z_between(result, result, "square") == 0
    assert worst_z_between(broken, result, "square") > LIMIT
