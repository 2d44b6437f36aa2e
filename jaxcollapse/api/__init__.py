"""The public entry points: the one layer that joins the engine to results."""
