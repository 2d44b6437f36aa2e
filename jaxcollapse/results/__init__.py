"""Results as xarray datasets and as files. Nothing here runs a simulation."""

import json
from typing import Any

FORMAT_VERSION = 3
"""Format 1 lacks what resuming and merging need. Format 2 lacks the groups and extremes of its
seeds, and has one digest of each field for all cells."""


def metrics_of(result: Any) -> list[str]:
    """The metrics in a result, the main one first."""
    if "metrics" not in getattr(result, "attrs", ()):
        raise TypeError(
            f"result must be a dataset from jc.sweep, or a selection of one; got a "
            f"{type(result).__name__} without its attributes."
        )
    return [name for name in json.loads(result.attrs["metrics"]) if name in result]
