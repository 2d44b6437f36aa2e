import os

import hypothesis
import matplotlib
import pytest

from jaxcollapse.engine import placement

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Tests start child processes.
matplotlib.use("agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def on_any_accelerator(request, monkeypatch):
    """Tests are small, and by default would stay on the CPU even where there is a GPU."""
    if "default_device" not in request.node.name:
        monkeypatch.setattr(placement, "break_even", lambda *_: 0)
