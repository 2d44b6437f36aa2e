"""Exact values and bounds for recursive learning, in float64, and where each of them holds."""
