"""Counter-based random numbers: each is a function of key, seed, round and draw alone."""
