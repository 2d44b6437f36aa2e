"""Promises about the whole program, which need a process of their own."""

import signal
import subprocess
import sys
import time

import pytest


def python(code):
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    return child


@pytest.mark.slow
def test_importing_changes_no_setting_and_seeds_spread_over_four_devices():
    python("""
import sys, threading, jaxcollapse as jc, jaxcollapse.cli
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
for name in jc.__all__:
    getattr(jc, name)
assert dict(jax.config.values) == before
jax.config.update("jax_num_cpu_devices", 4)  # Raises once a device has started.
from jaxcollapse.engine import workers
call = workers.Workers._call
def mse(device, expected):
    used, all_busy = set(), threading.Event()
    def call_together(self, *rest):  # Or the first device to compile could take every task.
        used.add(self._local.device.id)
        if used >= expected:
            all_busy.set()
        assert all_busy.wait(120), used
        return call(self, *rest)
    workers.Workers._call = call_together
    result = jc.sweep(jc.MeanEstimation(0.5), rounds=9, seeds=10**6 + 1, device=device)
    assert used == expected
    return result["mse"]
assert abs(mse("cpu", {0, 1, 2, 3}) / mse(jax.devices("cpu")[2], {2}) - 1).max() < 1e-6
""")


@pytest.mark.slow
def test_memory_does_not_grow_with_seeds_or_unrecorded_rounds():
    output = python("""
import resource, jaxcollapse as jc
for seeds, rounds in (10**6, 10), (3 * 10**7, 10), (32, 10**4), (32, 3 * 10**6):
    jc.sweep(jc.MeanEstimation(0.5), rounds=rounds, seeds=seeds, device="cpu")
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
""")
    few_seeds, many_seeds, few_rounds, many_rounds = map(int, output.stdout.split())
    assert many_seeds < 1.1 * few_seeds and many_rounds < 1.1 * few_rounds


@pytest.mark.slow
def test_ctrl_c_ends_a_long_run_with_few_seeds():
    code = """
import signal, jaxcollapse as jc
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
jc.sweep(jc.MeanEstimation(0.5), rounds=10, seeds=8)
print(flush=True)
jc.sweep(jc.MeanEstimation(0.5), rounds=10**9, seeds=8, record=[10**9], progress=True)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as child:
        try:
            child.stdout.readline()
            assert any("%" in line for line in child.stderr)
            time.sleep(2)
            child.send_signal(signal.SIGINT)
            errors = child.communicate(timeout=10)[1]  # The run itself would take minutes.
        finally:
            child.kill()
    assert "KeyboardInterrupt" in errors
