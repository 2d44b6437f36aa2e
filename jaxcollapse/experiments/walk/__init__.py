"""The biased random walk behind the stall of repeated ERM (Lemma 2)."""
