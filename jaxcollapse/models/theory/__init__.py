"""Expected values in float64, for a prepared loop at sorted rounds ``t``. NaN where unknown."""
