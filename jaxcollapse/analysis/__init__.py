"""Plots, tables and figures derived from a result."""
