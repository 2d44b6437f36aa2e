"""Results as xarray datasets, as files and as text."""

FORMAT_VERSION = 2
"""Version 1 lacks what resuming and merging need: `identity`, and the attributes of `m_se`."""
