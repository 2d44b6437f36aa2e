"""Faster ways through many rounds, each equal to the plain step in distribution."""
