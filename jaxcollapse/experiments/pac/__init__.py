"""Recursive PAC learning (section 3 of the paper)."""
