import os
import tempfile

import hypothesis
import matplotlib
import pytest

from jaxcollapse.engine import compiling, placement
from jaxcollapse.xla import compiler

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Tests start child processes.
if "PYTEST_XDIST_WORKER" not in os.environ:  # Workers share this run's cache, and not the user's.
    _cache = tempfile.TemporaryDirectory()
    os.environ |= {"JAXCOLLAPSE_CACHE_DIR": _cache.name, "JAXCOLLAPSE_CACHE_MB": "2048"}
matplotlib.use("agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def on_any_accelerator(request, monkeypatch):
    """Tests are small, and by default would stay on the CPU even where there is a GPU."""
    if "default_device" not in request.node.name:
        monkeypatch.setattr(placement, "break_even", lambda *_: 0)


@pytest.fixture(autouse=True, scope="module")
def unoptimised(request):
    """A module with that marker compiles a third sooner, and runs ten times slower."""
    with pytest.MonkeyPatch.context() as patch:
        if marked := request.node.get_closest_marker("unoptimised"):
            patch.setitem(compiler.OPTIONS["cpu"], "xla_backend_optimization_level", 0)
        yield
    if marked:
        compiling.compile_for.cache_clear()
