"""Real processes, ended at random moments."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import xarray as xr
from support import Drift

import jaxcollapse as jc

# It is slowed so as to last, and saves as told: without a pause, a kill often lands in a write.
CHILD = """
import os, signal, sys, time
from support import Drift
import jaxcollapse as jc
from jaxcollapse.engine import run
from jaxcollapse.results import checkpoint
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
checkpoint._POLL_SECONDS, run._BATCH_SECONDS = float(sys.argv[2]), 0
checkpoint._SAVE_SECONDS, checkpoint._SAVE_SHARE = 0, 1
os.fsync, accumulator = lambda _: time.sleep(0.1), run.Runner._accumulate
run.Runner._accumulate = lambda *found: print(flush=True) or time.sleep(0.05) or accumulator(*found)
jc.sweep(Drift(), speed=[0.0, 0.5], rounds=100, seeds=10**6, out=sys.argv[1], device="cpu")
"""


def sweep(seeds, out=None):
    return jc.sweep(Drift(), speed=[0.0, 0.5], rounds=100, seeds=seeds, out=out, device="cpu")


@pytest.mark.slow
def test_no_signal_loses_the_file_and_the_end_is_that_of_a_whole_run(tmp_path, played):
    out, chance, done = tmp_path / "result.nc", random.Random(0), 0
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    for number in signal.SIGTERM, signal.SIGKILL, signal.SIGKILL, signal.SIGINT:
        pause = 0 if number == signal.SIGKILL else 1000
        with subprocess.Popen(
            [sys.executable, "-c", CHILD, out, str(pause)],
            env=os.environ | {"PYTHONPATH": paths},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as child:
            try:
                assert child.stdout.readline() and child.stdout.readline()
                with pytest.raises(OSError, match="in use by another run"):
                    sweep(10**6, out)
                time.sleep(chance.uniform(0.1, 0.6))
                child.send_signal(number)
                assert child.wait(timeout=30) == -number
            finally:
                child.kill()
        stored = jc.load(out)
        assert stored.attrs["seeds"] >= done + bool(pause) and not stored.attrs["complete"]
        done = stored.attrs["seeds"]
    xr.testing.assert_allclose(stored, sweep(done), rtol=1e-5, atol=1e-6)

    (tmp_path / ".result.nc.0123abcd.tmp").touch()  # As a kill in a write leaves.
    played.clear()
    resumed = sweep(10**6, out)
    assert sum(map(len, played)) == 10**6 - done and os.listdir(tmp_path) == [out.name]
    xr.testing.assert_allclose(resumed, sweep(10**6), rtol=1e-11, atol=1e-13)
