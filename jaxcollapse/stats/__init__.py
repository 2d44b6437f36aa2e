"""Summaries of runs that merge, and the intervals and stopping rules built on them."""
