"""All that is particular to the XLA compiler or to a platform."""
