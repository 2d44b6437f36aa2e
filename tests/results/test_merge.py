import json
from itertools import pairwise

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Drift

import jaxcollapse as jc

pytestmark = pytest.mark.unoptimised


class Heavy(Drift):
    """Its metrics have each kind of interval, and the tail differs between cells."""

    def describe(self):
        return {"square": jc.Metric(low=0, heavy=True, tail_index=2 + self.speed)}


def sweep(seeds, **changes):
    return jc.sweep(Heavy(), **{"speed": [0.0, 0.5], "rounds": 9, "seeds": seeds} | changes)


@settings(max_examples=8)
@given(st.lists(st.integers(1, 59), min_size=1, max_size=3, unique=True), st.randoms())
def test_parts_in_any_order_give_the_whole_with_its_intervals(cuts, random):
    ends = [0, *sorted(cuts), 60]
    parts = [sweep(range(*pair), exact=pair[0] > 0) for pair in pairwise(ends)]
    random.shuffle(parts)
    merged, whole = jc.merge(parts), sweep(60)
    xr.testing.assert_allclose(merged, whole, rtol=1e-5, atol=1e-6)
    assert merged.attrs == whole.attrs


def test_files_and_merged_results_merge_again(tmp_path):
    first, last = sweep(10), sweep(range(40, 60), out=tmp_path / "last.nc")
    ends = jc.merge([first, tmp_path / "last.nc"])
    assert json.loads(ends.attrs["seed_ranges"]) == [[0, 10], [40, 60]]
    ends.to_netcdf(tmp_path / "ends.nc")
    merged = jc.merge(iter([sweep(range(10, 40)), str(tmp_path / "ends.nc")]))
    xr.testing.assert_allclose(merged, sweep(60), rtol=1e-5, atol=1e-6)
    assert not np.allclose(ends["square"], (first["square"] + last["square"]) / 2, rtol=1e-2)


def test_overlaps_and_mismatches_are_refused():
    first, second = sweep(10), sweep(range(10, 20))
    for results, message in [
        ([first, second, sweep(range(19, 30))], r"results\[1\] and results\[2\] .* 19:20"),
        ([first, first], "overlap in the seeds 0:10"),
        ([first, sweep(range(10, 20), key=5)], "its key is 5, not 0"),
        ([first, second.isel(speed=[1, 0])], "rearrangement"),
        ([first, second.transpose()], "rearrangement"),
        ([first, second[["position"]]], "selection"),
        ([first, second * 2], "was changed after its sweep|without its attributes"),
        ([first, second.assign(square_se=second["square_se"] / 2)], "was changed"),
        ([first, second.assign_attrs(seed_ranges="[[30, 40]]")], "was changed"),
        ([first, second.assign_coords(t=second["t"] + 1)], "rearrangement"),
        ([first, sweep(range(10, 20), record=[1, 9])], "measures less"),
        ([sweep(10, speed=0.0), sweep(10, speed=0.5)], "its speed is 0.5, not 0.0"),
        ([first, second["square"]], "DataArray"),
        ([], "empty"),
        (first, "must be a list"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            jc.merge(results)
