import os

import hypothesis
import matplotlib

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Tests start child processes.
matplotlib.use("agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
