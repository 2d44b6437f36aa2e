"""``out``: what the file holds, when it is resumed, and when it is refused."""

import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from support import Drift

import jaxcollapse as jc
from jaxcollapse.analysis import tables as table
from jaxcollapse.engine import compiling
from jaxcollapse.results import FORMAT_VERSION, files

FORMATS = Path(__file__).parent / "formats"
TABLE = np.arange(9.0)


class Tabled(Drift):
    """``Drift``, with fields that its labels do not tell apart."""

    table: np.ndarray = None
    note: object = None


def sweep(out, process=None, **changes):
    arguments = {"speed": [0.0, 0.5], "rounds": 100, "seeds": 10_007, "out": out} | changes
    return jc.sweep(process or Drift(), **arguments)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "result [1].nc"


def refused(out, message, process=None, **changes):
    before = out.read_bytes()
    with pytest.raises(ValueError, match=message):
        sweep(out, process, **changes)
    assert out.read_bytes() == before and os.listdir(out.parent) == [out.name]


def test_the_file_is_the_result_and_plain_xarray_reads_it(out):
    arguments = {"speed": {"né, 速い": 0.0, "=a/b\n": 0.5}, "key": 2**64 - 1}
    arguments["seeds"] = range(2**64 - 10_007, 2**64)
    result = sweep(out, **arguments)
    xr.testing.assert_equal(result, sweep(None, **arguments))
    xr.testing.assert_identical(jc.load(out), result)
    xr.testing.assert_identical(xr.load_dataset(out), result)
    written = out.stat().st_ino
    xr.testing.assert_identical(sweep(out, **arguments), result)
    assert out.stat().st_ino == written and os.listdir(out.parent) == [out.name]


def test_more_seeds_compute_only_the_new_ones_and_gaps_are_filled(out, played):
    parts = [sweep(None, seeds=range(start, start + 10_007)) for start in (5000, 20_000)]
    jc.merge(parts, out=out)
    played.clear()
    resumed = sweep(out, seeds=40_000)
    assert sum(map(len, played)) == 40_000 - 2 * 10_007
    assert json.loads(resumed.attrs["seed_ranges"]) == [[0, 40_000]]
    xr.testing.assert_allclose(resumed, sweep(None, seeds=40_000), rtol=1e-5, atol=1e-6)
    refused(out, r"holds the seeds 0:40000.*range\(0, 50000\)", seeds=range(10, 50_000))
    refused(out, "holds the seeds 0:40000")


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"key": 1}, "its key is 0, not 1"),
        ({"rounds": 99}, "its rounds is 100, not 99"),
        ({"record": [1, 100]}, r"its record is \[1, 2, .*not \[1, 100\]"),
        ({"speed": [0.5, 1.0]}, r"its speed is \[0.0, 0.5\], not \[0.5, 1.0\]"),
        ({"speed": {0.0: 0.0, 0.5: 0.6}}, "its speed has other contents"),
        ({"speed": 0.5}, r"its speed is \[0.0, 0.5\], not 0.5"),
        ({"dtype": "float64"}, "its dtype is 'float32', not 'float64'"),
        ({"process": Tabled()}, "its process is 'Drift', not 'Tabled'"),
    ],
)
def test_another_experiment_is_named_before_anything_compiles(out, changes, message):
    sweep(out)
    before = compiling.compile_for.cache_info()
    refused(out, message + ".*--overwrite", **changes)
    assert compiling.compile_for.cache_info() == before


def test_fields_count_by_their_contents_and_not_their_labels(out):
    def tabled(table=TABLE, gain=0.1):
        return Tabled(table=table, note=jc.weightings.Ema(gain))

    first = sweep(out, tabled())
    refused(out, "its table has other contents", tabled(table=TABLE[::-1]))
    refused(out, "its note has other contents", tabled(gain=0.1 + 1e-15))
    xr.testing.assert_identical(sweep(out, tabled(TABLE.astype(np.float32))), first)


@pytest.mark.slow
def test_changed_code_is_refused_unless_the_user_vouches_for_it(out):
    functions = {cap: lambda position, cap=cap: position > cap for cap in (1, 80, 90)}

    def capped(cap, **changes):  # No short replay can tell 80 from 90.
        return {"metrics": {"big": functions[cap]}} | changes

    sweep(out, **capped(90))
    refused(out, "other code or constants.*same_code=True", **capped(80, seeds=20_000))
    refused(out, "stored runs do not replay", **capped(1, seeds=20_000, same_code=True))
    refused(out, "played again, gave other estimates of big", **capped(80, rounds=101))
    other = sweep(None, **capped(80, seeds=range(10_007, 20_014)))
    for parts in [out, other], [out, sweep(None, **capped(80, speed=[1.0, 2.0]))]:
        with pytest.raises(ValueError, match=r"other code.*same_code=True"):
            jc.merge(parts)
    assert jc.merge([out, other], same_code=True).attrs["seeds"] == 20_014
    sweep(out, **capped(80, seeds=15_000, same_code=True))
    assert sweep(out, **capped(80, seeds=20_000)).attrs["seeds"] == 20_000


def test_resuming_keeps_what_the_user_added_and_the_exact_values(out):
    first = sweep(out)
    edited = first.assign(mine=2 * first["position"], remark="text").assign_attrs(author="me")
    edited = edited.assign_coords(colour=("speed", ["red", "blue"]))
    edited["position"].attrs["units"] = edited["t"].attrs["comment"] = "m"
    edited.to_netcdf(out, engine="h5netcdf")
    for changes in {"seeds": 20_000}, {"seeds": 20_000, "speed": [0.0, 0.25, 0.5], "rounds": 120}:
        sweep(out, exact=False, **changes)
        kept = jc.load(out).sel(speed=first["speed"], t=first["t"])
        for name in "mine", "remark", "colour", "position_exact":
            np.testing.assert_array_equal(kept[name], edited[name])
        assert kept.attrs["author"] == "me" and kept.attrs["seeds"] == 20_000
        assert kept["position"].attrs["units"] == kept["t"].attrs["comment"] == "m"


def test_foreign_and_damaged_files_are_left_alone(out):
    result, whole = sweep(out), out.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(result["square"].values.tobytes()) + 40] ^= 1
    foreign = xr.Dataset({"x": 1}).to_netcdf(engine="h5netcdf")
    newer = result.assign_attrs(format_version=FORMAT_VERSION + 1).to_netcdf(engine="h5netcdf")
    for contents, message in [
        (b"", "not a jaxcollapse result"),
        (b"my thesis", "not a jaxcollapse result"),
        (foreign, "not a jaxcollapse result"),
        (whole[:-1], "cut short"),
        (whole[:99], "cut short"),
        (flipped, "damaged"),
        (newer, "Upgrade"),
        ((FORMATS / "1.nc").read_bytes(), "format version 1"),
        (result.isel(t=[0]).to_netcdf(engine="h5netcdf"), "a selection"),
        (result.assign(square=2 * result["square"]).to_netcdf(engine="h5netcdf"), "was changed"),
    ]:
        out.write_bytes(contents)
        refused(out, message)
    xr.testing.assert_equal(sweep(out, overwrite=True), result)


def test_a_full_disk_destroys_nothing(out, monkeypatch, played):
    def fsync(_):
        if (room := next(writes)) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return room

    sweep(out)
    played.clear()
    monkeypatch.setattr(os, "fsync", fsync)
    writes = iter([None])
    refused(out, "No space left", seeds=20_000)
    assert not played  # It was full from the start.
    writes = iter([1, None])
    refused(out, "No space left.*as it was last saved", seeds=10**12)


def test_two_runs_cannot_share_a_path_even_through_a_link(out):
    (link := out.with_name("link.nc")).symlink_to(out)
    with files.Destination(out):
        with pytest.raises(OSError, match="in use by another run"):
            sweep(link, overwrite=True)
        with pytest.raises(FileNotFoundError, match="once some seeds finish"):
            jc.load(out)
    with ThreadPoolExecutor(1) as pool:  # Where no signal handler can be set.
        pool.submit(sweep, link).result()
    out.chmod(0o640)
    sweep(link, seeds=20_000)
    assert link.is_symlink() and out.stat().st_mode & 0o777 == 0o640
    assert jc.load(out).attrs["seeds"] == 20_000


def test_finished_seeds_survive_a_fault_and_so_does_word_of_a_nan(out):
    class Fragile(Drift):
        def observe(self, position, t):
            return {"value": jnp.where((t == 1) & (position > 3), jnp.nan, position)}

        def faults(self, position):
            return {"It went too far.": position > 5.2}

    arguments = {"speed": 0.0, "rounds": 1, "exact": False, "device": "cpu"}  # For small batches.
    with pytest.raises(ValueError, match=r"too far\. Seed \d+ has this fault at t=1"):
        sweep(out, Fragile(), seeds=10**9, **arguments)
    stored = jc.load(out)
    assert table.status(stored) == f"Unfinished: {stored.attrs['seeds']:,} of 1,000,000,000 seeds."
    with pytest.warns(RuntimeWarning, match="value is nan for seed"):
        again = sweep(out, Fragile(), seeds=stored.attrs["seeds"], **arguments)
    assert again.attrs["complete"] and again.attrs["non_finite"] == stored.attrs["non_finite"]
