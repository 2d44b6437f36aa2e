import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import jaxcollapse as jc


def result(t, values):
    return xr.Dataset({"m": ("t", values)}, {"t": t}, {"metrics": '["m"]'})


@given(power=st.floats(-3, 3), scale=st.floats(1e-9, 1e9))
def test_a_power_law_gives_its_exponent(power, scale):
    t = np.array([0, 1, 3, 20, 50, 1000])
    assert jc.fit_slope(result(t, scale * t.clip(0.5) ** power)) == pytest.approx(power, abs=1e-9)


def test_the_density_of_the_record_does_not_matter():
    dense, sparse = np.arange(1.0, 1001), np.geomspace(1, 1000, 301)
    first, second = (jc.fit_slope(result(t, 1 / (100 + t))).item() for t in (dense, sparse))
    assert first == pytest.approx(second, abs=0.01)


def test_zeros_and_short_ranges():
    assert jc.fit_slope(result([1, 10, 100], [1, 0.1, 0])) == -np.inf
    assert np.isnan(jc.fit_slope(result([1, 10, 100], [1, 0, 0.1])))
    with pytest.raises(ValueError, match="Record more"):
        jc.fit_slope(result([1, 10, 100], [1, 1, 1]), (2, 50))
