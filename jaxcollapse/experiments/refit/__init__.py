"""Models that are refitted on their own samples: the experiments of the neighbouring papers."""
