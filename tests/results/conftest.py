import pytest

from jaxcollapse.engine.run import Runner


@pytest.fixture
def played(monkeypatch):
    """The ranges of seeds that sweeps have tallied."""
    ranges, tally = [], Runner._tally
    monkeypatch.setattr(Runner, "_tally", lambda s, r, x: ranges.append(r) or tally(s, r, x))
    return ranges
