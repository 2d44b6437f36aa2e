"""Results as xarray datasets, and as text."""
