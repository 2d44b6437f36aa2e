"""A sweep in a log, a notebook and a forked child."""

import subprocess
import sys
import time

import pytest

from jaxcollapse.engine.progress import progress_bar


@pytest.mark.any_jax
def test_a_log_gets_plain_lines(capsys):
    readings = iter([0.0, 0.05, 0.5, *[0.55] * 1000])
    with progress_bar("Walk", lambda: next(readings), wanted=True):
        while readings.__length_hint__() > 998:
            time.sleep(0.01)
    assert capsys.readouterr().err == "Walk: 0%\nWalk: 50%\n"


@pytest.mark.any_jax
def test_a_notebook_keeps_no_frames():
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    code = """
import time
from jaxcollapse.engine.progress import progress_bar
readings = []
with progress_bar("Walk", lambda: readings.append(0.5) or 0.5, wanted=True):
    while len(readings) < 3:
        time.sleep(0.01)
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.NotebookClient(notebook, timeout=60).execute()
    assert [output["data"] for output in notebook.cells[0].outputs] == [{"text/plain": ""}]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_gets_an_error_and_does_not_hang():
    code = """
import os, signal, jax, jaxcollapse as jc
process = jc.RandomWalk(0.5)
jax.numpy.ones(2).sum()
if not os.fork():
    signal.alarm(30)
    try:
        jc.sweep(process, rounds=3, seeds=3)
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'get_context("spawn")' in output.stdout
