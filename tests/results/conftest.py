import pytest

from jaxcollapse.engine.run import Runner


@pytest.fixture
def played(monkeypatch):
    """The ranges of seeds that sweeps have tallied."""
    ranges, accumulator = [], Runner._accumulate
    monkeypatch.setattr(
        Runner, "_accumulate", lambda s, r, x: ranges.append(r) or accumulator(s, r, x)
    )
    return ranges
